//go:build unix

package gateway_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// These benchmarks go through real sockets, with the clients in the same process, so each figure includes their work.

// benchPayload has one '@', which no envelope has.
var benchPayload = `{"mark":"@","text":"` + strings.Repeat("x", 106) + `"}`

func repeated(item string, n int) string {
	return "[" + strings.Repeat(item+",", n-1) + item + "]"
}

// An audience is sessions that count the '@' in what they get.
type audience struct{ marks atomic.Int64 }

func (a *audience) join(c *gatewaytest.Client) {
	go func() {
		for {
			_, payload, err := c.ReadFrame()
			if err != nil {
				return
			}
			a.marks.Add(int64(bytes.Count(payload, []byte("@"))))
		}
	}()
}

func newAudience(s *gatewaytest.Server, size int, subscription string, headers ...string) *audience {
	a, token := new(audience), gatewaytest.Backend()
	for range size {
		c := s.Login(token, headers...)
		c.OK(`"type":"subscribe","channel":"a"` + subscription)
		a.join(c)
	}
	return a
}

func (a *audience) await(b *testing.B, marks int) {
	for deadline := time.Now().Add(gatewaytest.Patience); a.marks.Load() < int64(marks); time.Sleep(50 * time.Microsecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%d of %d deliveries arrived", a.marks.Load(), marks)
		}
	}
}

// broadcast publishes in bursts, with two under way, and reports the deliveries.
func broadcast(b *testing.B, a *audience, readers int, burst func()) {
	const burstSize = 128
	sent := 0
	for b.Loop() {
		burst()
		a.await(b, sent*readers)
		sent += burstSize
	}
	a.await(b, sent*readers)
	b.ReportMetric(float64(sent*readers)/b.Elapsed().Seconds(), "deliveries/s")
}

func burstsFrom(s *gatewaytest.Server) func() {
	publisher := s.Login(gatewaytest.Backend())
	frame := gatewaytest.Frame(gatewaytest.Final|gatewaytest.Text, repeated(`{"type":"publish","channel":"a","data":`+benchPayload+`}`, 128))
	return func() { _ = publisher.Write(frame) } // a failure shows as missing deliveries
}

func BenchmarkBroadcast(b *testing.B) {
	for _, c := range []struct {
		name, subscription string
		path               gatewaytest.Path
		headers            []string
	}{
		{name: "frames", path: gatewaytest.Polled},
		{name: "batch", path: gatewaytest.Polled, headers: []string{gatewaytest.Batch}},
		{name: "batch+latest", path: gatewaytest.Polled, headers: []string{gatewaytest.Batch}, subscription: `,"latest":true`},
		{name: "batch+tls", path: gatewaytest.TLS, headers: []string{gatewaytest.Batch}},
	} {
		for _, readers := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/readers=%d", c.name, readers), func(b *testing.B) {
				s := gatewaytest.Start(b, c.path, gatewaytest.Options())
				broadcast(b, newAudience(s, readers, c.subscription, c.headers...), readers, burstsFrom(s))
			})
		}
	}
}

func BenchmarkBroadcastUnderChurn(b *testing.B) {
	for _, readers := range []int{100, 1000} {
		b.Run(fmt.Sprint("readers=", readers), func(b *testing.B) {
			s := gatewaytest.Start(b, gatewaytest.Polled, gatewaytest.Options())
			a, burst := newAudience(s, readers, "", gatewaytest.Batch), burstsFrom(s)
			churner := s.Login(gatewaytest.Backend(), gatewaytest.Batch)
			new(audience).join(churner)
			// For each message, one subscription to the busy channel or to a new pattern comes and goes.
			churn := repeated(`{"type":"subscribe","channel":"a"},{"type":"unsubscribe"},{"type":"psubscribe","pattern":"b*"},{"type":"punsubscribe"}`, 64)
			broadcast(b, a, readers, func() {
				churner.Send("%s", churn)
				burst()
			})
		})
	}
}

func BenchmarkBroadcastInACluster(b *testing.B) {
	for _, readers := range []int{100, 1000} {
		b.Run(fmt.Sprint("readers=", readers), func(b *testing.B) {
			options := gatewaytest.Options()
			options.RedisURL, options.RedisPrefix = redistest.Start(b).URL, "s:"
			s := gatewaytest.Start(b, gatewaytest.Polled, options)
			broadcast(b, newAudience(s, readers, "", gatewaytest.Batch), readers, burstsFrom(s))
		})
	}
}

func BenchmarkHTTPPublish(b *testing.B) {
	for _, items := range []int{1, 100, 1000} {
		b.Run(fmt.Sprint("items=", items), func(b *testing.B) {
			s := gatewaytest.Start(b, gatewaytest.Polled, gatewaytest.Options())
			a, body := newAudience(s, 1, "", gatewaytest.Batch), repeated(`{"channel":"a","data":`+benchPayload+`}`, items)
			request := fmt.Appendf(nil, "POST /api/publish HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", gatewaytest.Backend(), len(body), body)
			for conn := s.Connect(); b.Loop(); {
				if err := conn.Write(request); err != nil || conn.ReadResponse().Status != http.StatusOK {
					b.Fatal("refused: ", err)
				}
			}
			a.await(b, b.N*items)
			b.ReportMetric(float64(b.N*items)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}

// BenchmarkLatestSnapshot is the time until a new viewer has every current value.
func BenchmarkLatestSnapshot(b *testing.B) {
	for _, channels := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("channels=", channels), func(b *testing.B) {
			options := gatewaytest.Options()
			options.Channels = []gateway.Rule{{Match: "m.*", Keep: 1}}
			s := gatewaytest.Start(b, gatewaytest.Polled, options)
			for i := range channels {
				if _, err := s.Publish(fmt.Sprint("m.", i), []byte(benchPayload)); err != nil {
					b.Fatal(err)
				}
			}
			viewer, a := s.Login(gatewaytest.Backend(), gatewaytest.Batch), new(audience)
			a.join(viewer)
			for i := 1; b.Loop(); i++ {
				viewer.Send(`{"type":"psubscribe","pattern":"m.*","latest":true}`)
				a.await(b, i*channels)
			}
		})
	}
}

// BenchmarkPresence is the time until everyone who joins a room at once has seen everyone, and the writes that takes.
func BenchmarkPresence(b *testing.B) {
	for _, people := range []int{500, 5000} {
		b.Run(fmt.Sprint("people=", people), func(b *testing.B) {
			s := gatewaytest.Start(b, gatewaytest.Polled, gatewaytest.Options())
			a, clients, token := new(audience), make([]*gatewaytest.Client, people), gatewaytest.Backend()
			for i := range clients {
				clients[i] = s.Login(token, gatewaytest.Batch)
				a.join(clients[i])
			}
			writes := s.Metric("sluice_writes_total")
			for room := 1; b.Loop(); room++ {
				seen := int(a.marks.Load())
				for _, c := range clients {
					c.Send(`[{"type":"unsubscribe"},{"type":"subscribe","channel":"%[1]d","presence":true},{"type":"track","channel":"%[1]d","state":"@"}]`, room)
				}
				a.await(b, seen+people*people)
			}
			b.ReportMetric((s.Metric("sluice_writes_total")-writes)/float64(b.N), "writes/op")
		})
	}
}

func BenchmarkAdminLists(b *testing.B) {
	for _, sessions := range []int{900, 9000} {
		b.Run(fmt.Sprint("sessions=", sessions), func(b *testing.B) {
			s, token := gatewaytest.Start(b, gatewaytest.Polled, gatewaytest.Options()), gatewaytest.Admin()
			for i := range sessions {
				s.Login(token).OK(`"type":"subscribe","channel":"room.%d"`, i)
			}
			for _, list := range []string{"sessions", "channels"} {
				b.Run(list, func(b *testing.B) {
					for b.Loop() {
						if response := s.Do(http.MethodGet, "/api/"+list, token, ""); response.Status != http.StatusOK {
							b.Fatal(response.Body)
						}
					}
				})
			}
		})
	}
}
