package hub

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

func TestAPausedSubscriptionBringsNothingAndGoesOnAfterAGap(t *testing.T) {
	for name, c := range map[string]struct {
		options SubscribeOptions
		resumed string
	}{
		"plain":    {SubscribeOptions{}, "gap;"},
		"latest":   {SubscribeOptions{Latest: true}, "gap;a a 1;"},
		"interval": {SubscribeOptions{Interval: time.Second}, "gap;a a 1;"},
		"presence": {limitedTo(0), "gap;1;"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newTestHub(t, queue.Limits{}, engine.Rule{Match: "a", Keep: 1, TTL: time.Hour})
				p, a := newPeer(t, h, totals(new(atomic.Int32))).subscribe(t, "a", c.options), nameOf("a")
				later := func() string {
					time.Sleep(5 * time.Second)
					return p.takeAll()
				}
				p.gapFrame = []byte("gap;")
				later()
				p.Pause(a)
				p.Pause(a)
				publish(h, "a", "1")
				enter(t, h, "ann")
				expect(t, "while paused", later(), "")
				p.Resume(a)
				p.Resume(a)
				expect(t, "on resuming", later(), c.resumed)
				publish(h, "a", "2")
				expect(t, "afterwards", later(), "a a 2;")

				p.Pause(a)
				p.subscribe(t, "a", SubscribeOptions{})
				publish(h, "a", "3")
				expect(t, "after subscribing anew", later(), "gap;a a 3;")
				p.subscribe(t, "a", c.options).Pause(a) // the cleanup checks that its end leaves nothing behind
			})
		})
	}
}
