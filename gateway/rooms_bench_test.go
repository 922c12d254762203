package gateway_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

func startWithRooms(b *testing.B, backend *roomsBackend, redis *redistest.Server) *gt.Server {
	o := gt.Options()
	if backend.configure(&o); redis != nil {
		o.RedisURL, o.RedisPrefix = redis.URL, "app:"
	}
	s := gt.Start(b, gt.Polled, o)
	s.AwaitMetric("sluice_engine_up", 1)
	return s
}

// The times include the backend's, which answers at once.
func BenchmarkPrivateRooms(b *testing.B) {
	for _, where := range []string{"alone", "redis"} {
		for _, rooms := range []int{100, 1000} {
			b.Run(fmt.Sprint(where, "/", rooms), func(b *testing.B) {
				backend, users := newRoomsBackend(b), 0
				var redis *redistest.Server
				if where == "redis" {
					redis = redistest.Start(b)
				}
				s := startWithRooms(b, backend, redis)
				for b.Loop() {
					users++
					c := s.Login(gt.User(fmt.Sprint("user", users)), gt.Batch)
					c.Send("%s", arrayOf(rooms, fmt.Sprint(`{"id":#,"type":"subscribe","channel":"open.`, users, `.#"}`)))
					for range rooms {
						c.Expect(`{"type":"ok"}`)
					}
					c.Close()
				}
				b.ReportMetric(float64(backend.asked())/float64(users), "requests/op")
			})
		}
	}
}

func BenchmarkKickOnTwoNodes(b *testing.B) {
	backend, redis := newRoomsBackend(b), redistest.Start(b)
	near, far, token := startWithRooms(b, backend, redis), startWithRooms(b, backend, redis), gt.Backend()
	var kicks int
	var took time.Duration
	for b.Loop() {
		kicks++
		user := fmt.Sprint("user", kicks)
		tabs := []*gt.Client{near.Login(gt.User(user)), far.Login(gt.User(user))}
		for _, c := range tabs {
			c.OK(`"type":"subscribe","channel":"open"`)
		}
		backend.set(user, "open", "")
		start := time.Now()
		near.Do(http.MethodPost, "/api/recheck", token, `{"sub":"`+user+`","channel":"open"}`)
		for _, c := range tabs {
			c.Expect(kicked)
		}
		took += time.Since(start)
		for _, c := range tabs {
			c.Close()
		}
	}
	b.ReportMetric(took.Seconds()*1000/float64(kicks), "ms/kick")
}
