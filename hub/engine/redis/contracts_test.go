//go:build unix

package redis

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

// failToTrack tries new entries and a change to "stays", and undoes each as a hub does.
func failToTrack(t *testing.T, n *Node, stays ...engine.Entry) {
	t.Helper()
	p := n.Engine.Presence
	for _, id := range numbers(20) {
		Equal(t, "a new entry fails", errors.Is(p.Track("chat", Entry(id, "0"))(), engine.ErrUnavailable), true)
		p.Untrack("chat", id)
	}
	for _, old := range stays {
		Equal(t, "a change fails", errors.Is(p.Track("chat", Entry(old.ID, "0"))(), engine.ErrUnavailable), true)
		p.Track("chat", old)
	}
}

// entriesHeld returns how many entries a node wants, and how many it takes Redis to hold.
func entriesHeld(n *Node) [2]int {
	p := n.Engine.Presence.(*presence)
	p.mu.Lock()
	defer p.mu.Unlock()
	return [2]int{len(p.wanted), len(p.written)}
}

// trackLast sets one more entry, so that all earlier changes have been announced, and returns the announcements.
func trackLast(t *testing.T, n *Node, announced <-chan string) (earlier []string) {
	t.Helper()
	c := &n.Engine.Presence.(*presence).node.current
	Eventually(t, "writable", func() error { return c.Load().checkWritable() }, nil)
	Eventually(t, "rewritten", n.Engine.Presence.(*presence).dirty.Load, false)
	Equal(t, "tracking", n.Engine.Presence.Track("chat", Entry("last", "9"))(), nil)
	for text := <-announced; !strings.Contains(text, `"last"`); text = <-announced {
		earlier = append(earlier, text)
	}
	return earlier
}

func TestRefusedTrackLeavesNoTrace(t *testing.T) {
	onRefusals(t, func(t *testing.T, redis *redistest.Server, refuse func() func(), _ string) {
		n := join(t, redis.URL)
		n.Engine.Presence.Track("chat", Entry("first", "1"))
		Equal(t, "tracking", n.Engine.Presence.Track("chat", Entry("second", "2"))(), nil)
		announced, repair := listen(t, redis, own+"presence:chat"), refuse()
		failToTrack(t, n, Entry("first", "1"))
		c := connectionOf(n)
		Eventually(t, "a heartbeat fails", func() bool { return c.checkWritable() != nil }, true)
		failToTrack(t, n, Entry("first", "1"))
		Equal(t, "what the node holds", entriesHeld(n), [2]int{2, 2})
		repair()
		Equal(t, "announcements", trackLast(t, n, announced), nil)
		Equal(t, "the list", n.Listed("chat"), []string{"1", "2", "9"})
	})
}

func TestEntryThatReturnsAfterARefusedRemovalIsAnnounced(t *testing.T) {
	onRefusals(t, func(t *testing.T, redis *redistest.Server, refuse func() func(), _ string) {
		n := join(t, redis.URL)
		watcher, p := n.Follow("chat", Presence), n.Engine.Presence
		p.Track("chat", Entry("a", "1"))
		Eventually(t, "at first", watcher.Present, []string{"1"})
		repair := refuse()
		p.Untrack("chat", "a")
		Eventually(t, "once it has left", watcher.Present, nil)
		repair()
		p.Track("chat", Entry("a", "1"))
		Eventually(t, "once it is back", watcher.Present, []string{"1"})
	})
}

func TestTrackBeforeTheFirstConnection(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	redis.Kill()
	n := join(t, redis.URL)
	failToTrack(t, n)
	Equal(t, "what the node holds", entriesHeld(n), [2]int{})
	wait := n.Engine.Presence.Track("chat", Entry("not undone", "1"))
	redis.Restart()
	waitReady(t, true, n)
	Equal(t, "a late wait", wait(), errDown)
	Equal(t, "the list", n.Listed("chat"), []string{"1"})
}

func TestTrackOnALostConnection(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	path := redis.Proxy(nil)
	n := join(t, path.URL)
	p := n.Engine.Presence
	Equal(t, "tracking", p.Track("chat", Entry("stays", "1"))(), nil)
	announced, release := listen(t, redis, own+"presence:chat"), path.Hold()
	// The sockets for commands and for the lease look alike, and Redis lists them in no fixed order, so both go.
	redis.CLI("CLIENT", "KILL", "TYPE", "normal")

	// The node does not know yet, so a call that waited for Redis would return only once it is not ready.
	wait := p.Track("chat", Entry("in flight", "0"))
	p.Untrack("chat", "unknown")
	Equal(t, "ready after the calls", n.Ready(), nil)
	Equal(t, "the wait", wait(), errDown)
	p.Untrack("chat", "in flight")
	failToTrack(t, n, Entry("stays", "1"))

	release()
	for _, text := range trackLast(t, n, announced) {
		Equal(t, "an announcement", text, "-in flight")
	}
	Equal(t, "the list", n.Listed("chat"), []string{"1", "9"})
	Equal(t, "what the node holds", entriesHeld(n), [2]int{2, 2})
}

func TestCallsUnderASessionsLockDoNotWaitForRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	e := n.Engine
	Equal(t, "subscribing", errors.Join(e.Bus.Subscribe(Name("chat")), e.Bus.Subscribe(Name("c*")), e.Presence.Watch("chat")), nil)
	redis.Freeze()
	defer redis.Thaw()
	for _, id := range numbers(2 * pipelineLength) {
		e.Presence.Track("chat", Entry(id, "1"))
		e.Presence.Untrack("chat", id)
	}
	e.Bus.Unsubscribe(Name("chat"))
	e.Bus.Unsubscribe(Name("c*"))
	e.Presence.Unwatch("chat")
	Equal(t, "checking", e.Bus.Check(Name("chat")), nil)
	Equal(t, "the node has yet to notice", n.Ready(), nil)
}

func TestOnlyTheFirstPageWaitsForTheKeepers(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	after := n.Position("log.a")
	n.Say("log.a", numbers(4*pageLength)...)
	_, pages := n.Pages("log.a", after, n.Position("log.a"))
	Equal(t, "pages and barriers", []int{pages, int(connectionOf(n).barriers.count.Load())}, []int{4, 1})

	after = n.Position("log.a")
	publisher(t, redis)("log.a", "plain")
	_, _, err := n.Engine.History.Since("log.a", after, n.Position("log.a"))
	Equal(t, "a later replay", err, engine.ErrMissing)
}
