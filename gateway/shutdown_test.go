package gateway_test

import (
	"context"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestStalledReadersDoNotProlongAShutdown(t *testing.T) {
	t.Parallel()
	for _, path := range []gt.Path{gt.Polled, gt.Portable, gt.TLS, gt.PortableTLS} {
		// The bounds are the documented ones, with room for a busy machine.
		for timeout, bound := range map[time.Duration]time.Duration{100 * time.Millisecond: lateness, time.Hour: 6*time.Second + lateness} {
			t.Run(string(path)+","+timeout.String(), func(t *testing.T) {
				t.Parallel()
				n := startNode(t, path, nil)
				f := n.feed("a")
				f.fill(n.stall("a"), 4*mb)
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				start := time.Now()
				if n.Shutdown(ctx); time.Since(start) > bound {
					t.Errorf("it took %v", time.Since(start))
				}
				f.fast.ExpectClose(1012)
			})
		}
	}
}
