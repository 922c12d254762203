//go:build unix

package redis

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

// prefetchReplays has a client miss one message on each of log.0, log.1 and so on. resume subscribes to one.
func prefetchReplays(t *testing.T, n *Node, count int) (c *Client, resume func(channel int) (recovered bool)) {
	intents := make([]hub.Intent, count)
	for i := range intents {
		channel := fmt.Sprint("log.", i)
		intents[i] = hub.Intent{Channel: channel, Since: new(n.Cursor(channel))}
		n.Say(channel, "old")
	}
	c = n.Connect()
	prefetch := c.NewPrefetch(intents)
	t.Cleanup(func() { prefetch.End() })
	prefetch.Fetch()
	return c, func(i int) bool {
		return *c.Follow(intents[i].Channel, hub.SubscribeOptions{Since: intents[i].Since, Prefetch: prefetch}).Recovered
	}
}

func TestWhatHappensAfterAPrefetchIsNotLost(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	c, resume := prefetchReplays(t, n, 20)
	Equal(t, "the first, which reads them all", resume(0), true)
	n.Say("log.1", "new")
	publisher(t, redis)("log.2", "plain")
	n.Position("log.0") // which settles
	Equal(t, "after a message", resume(1), true)
	Equal(t, "after a plain message", resume(2), false)
	Equal(t, "after nothing", resume(3), true)
	c.Expect("old", "old", "new", "old")

	redis.Kill()
	redis.Restart()
	waitGaps(t, c, 1)
	Equal(t, "after Redis has lost all", resume(4), false)
}

func TestShortReplaysEndWithAPage(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Start(t).URL)
	const count, size = 100, 7 << 10
	var spans []engine.Span
	for i := range count {
		channel := fmt.Sprint("log.", i)
		after := n.Position(channel)
		n.Say(channel, strings.Repeat("x", size))
		spans = append(spans, engine.Span{Channel: channel, After: after, Through: n.Position(channel)})
	}
	replays := n.Engine.Batches.ShortReplays(spans)
	Equal(t, "the replays of one read", len(replays), engine.PageBytes/size+1)
	for _, replay := range replays {
		Equal(t, "a replay", fmt.Sprint(replay.Known, len(replay.Messages), replay.Err), "true 1 <nil>")
	}
}
