//go:build unix

package gateway_test

import (
	"bytes"
	"runtime"
	"testing"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func BenchmarkBroadcastOverSSE(b *testing.B) {
	const readers = 1000
	for _, kind := range []serverKind{http1Server, http2Server} {
		b.Run(kind.name, func(b *testing.B) {
			g, a := gt.Start(b, gt.Polled, gt.Options()), new(audience)
			s, token := startSite(b, g, kind), gt.Backend()
			s.client.Timeout = 0
			for range readers {
				e := s.open("channel=a", token, "")
				go func() {
					for buffer := make([]byte, 32*kb); ; {
						n, err := e.lines.Read(buffer)
						if a.marks.Add(int64(bytes.Count(buffer[:n], []byte("@")))); err != nil {
							return
						}
					}
				}()
			}
			broadcast(b, a, readers, burstsFrom(g))
		})
	}
}

// BenchmarkIdleStream is the heap and the stacks of an idle stream. Its clients are bare sockets, which hold next to nothing.
func BenchmarkIdleStream(b *testing.B) {
	const streams, perConnection = 2000, 100
	inUse := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc + m.StackInuse)
	}
	for _, kind := range []serverKind{http1Server, http2Server} {
		b.Run(kind.name, func(b *testing.B) {
			o := gt.Options()
			public(&o)
			o.ClientRateLimit = 0
			g := gt.Start(b, gt.Polled, o)
			s, before, open := startSite(b, g, kind), inUse(), 0
			for b.Loop() {
				for range streams / perConnection {
					s.openIdle("/sse?channel=news.1", perConnection)
					open += perConnection
					g.AwaitMetric("sluice_subscriptions", float64(open))
				}
			}
			b.ReportMetric((inUse()-before)/float64(open), "B/stream")
		})
	}
}
