//go:build unix

package gateway_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// BenchmarkAdmin is the time for an operator's request, with 15,000 users on three nodes, each in a channel of their own.
// They come through pipes, since both ends of their sockets would be 30,000 descriptors.
func BenchmarkAdmin(b *testing.B) {
	const each = 5000
	options := gt.Options()
	options.RedisURL, options.RedisPrefix, options.Heartbeat, options.Logger = redistest.Start(b).URL, "app:", 0, slog.New(slog.DiscardHandler)
	var s *gt.Server
	for node := range 3 {
		s = gt.Start(b, gt.Polled, options)
		pipes, server := make(pipeListener), &http.Server{Handler: s.Gateway, ReadHeaderTimeout: gt.Patience}
		go func() { _ = server.Serve(pipes) }()
		defer close(pipes)
		for i := range each {
			user := fmt.Sprint("user", node*each+i)
			conn, _ := pipes.dial()
			defer conn.Close()
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			join := fmt.Sprintf(`[{"type":"auth","token":%q},{"type":"subscribe","channel":%q}]`, gt.User(user, "*"), user)
			if _, err := conn.Write(append(s.Handshake(), gt.Frame(gt.Final|gt.Text, join)...)); err != nil {
				b.Fatal(err)
			}
		}
		s.AwaitMetric("sluice_subscriptions", each)
	}
	admin := gt.Admin()
	elsewhere := gjson.Get(s.Do(http.MethodGet, "/api/sessions?user=user0", admin, "").Body, "items.0.id").Str
	for _, path := range []string{"nodes", "sessions?node=all", "sessions?node=all&limit=1000", "channels?node=all", "channels?node=all&limit=1000",
		"sessions?user=user0", "sessions/" + elsewhere, "why?user=user0&channel=user0", "why?user=nobody&channel=a"} {
		b.Run(path, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got := s.Do(http.MethodGet, "/api/"+path, admin, ""); got.Status != http.StatusOK {
					b.Fatal(got.Status, got.Body)
				}
			}
		})
	}
}
