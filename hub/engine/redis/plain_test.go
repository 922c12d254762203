//go:build unix

package redis

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

// streamed returns the payloads in a channel's stream.
func streamed(redis *redistest.Server, channel string) (payloads []string) {
	lines := strings.Split(redis.CLI("XRANGE", own+"stream:"+channel, "-", "+"), "\n")
	for i, line := range lines {
		if line == "data" {
			payloads = append(payloads, lines[i+1])
		}
	}
	return payloads
}

// opening returns the value that latest opens with, and whether a gap came with it.
func opening(t *testing.T, n *Node, channel string) string {
	c := n.Follow(channel, Latest)
	defer c.Close()
	Eventually(t, "values", func() int { return len(c.Payloads()) }, 1)
	return c.Payloads()[0] + strings.Repeat(", with a gap", len(c.Events("gap")))
}

// repeat calls a function with 0, 1 and so on, until stop, which returns how many calls there were.
func repeat(t *testing.T, do func(int)) (stop func() int) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	count := 0
	running.Go(func() {
		for ; !stopped.Load(); count++ {
			do(count)
			time.Sleep(time.Millisecond)
		}
	})
	stop = func() int {
		stopped.Store(true)
		running.Wait()
		return count
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestPlainPublishEndsEarlierCursors(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, publish := join(t, redis.URL), publisher(t, redis)
	other := n.Cursor("log.other")
	for _, channel := range []string{"log.a", "short.a", "value.a"} {
		for _, payload := range []string{"plain", envelopeStart + `{"from":"billing"}` + "\nsigned", envelopeMagic + "2{}\nunreadable"} {
			start := n.Cursor(channel)
			publish(channel, payload)
			Equal(t, "at once on "+channel, n.Replay(channel, start), Lost)
			later := n.Cursor(channel)
			n.Say(channel, "kept")
			Equal(t, "after another message", n.Replay(channel, start), Lost)
			Equal(t, "from after it", n.Replay(channel, later), "kept")
		}
	}
	Equal(t, "what is stored", streamed(redis, "log.a"), []string{"plain", "kept", "signed", "kept", "kept"})
	Equal(t, "another channel", n.Replay("log.other", other), "")
}

func TestPlainBurstIsStoredOnceAndInOrder(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, _ := join(t, redis.URL), join(t, redis.URL)
	redis.CLI("EVAL", "for i = 1, 2000 do for _, channel in ipairs(ARGV) do redis.call('PUBLISH', channel, i) end end", "0", prefix+"log.a", prefix+"short.a")
	Equal(t, "the newest", opening(t, n, "log.a"), "2000")
	Equal(t, "the whole history", streamed(redis, "log.a"), numbers(2001)[1:])
	Equal(t, "a short one", streamed(redis, "short.a"), numbers(2001)[1998:])
}

func numbers(count int) (texts []string) {
	for i := range count {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

func TestLosingOneNodeAtATimeLosesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		nodes, losses int
		silently      bool
	}{"two restart": {2, 6, false}, "three restart": {3, 6, false}, "one goes silent": {2, 1, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			path, publish := redis.Proxy(nil), publisher(t, redis)
			nodes := []*Node{join(t, path.URL)}
			for len(nodes) < c.nodes {
				nodes = append(nodes, join(t, redis.URL))
			}
			start := nodes[0].Cursor("log.quiet")
			nodes[0].Say("log.quiet", "kept")
			stop := repeat(t, func(i int) { publish("log.busy", strconv.Itoa(i)) })
			for range c.losses {
				stored := len(streamed(redis, "log.busy"))
				Eventually(t, "traffic", func() bool { return len(streamed(redis, "log.busy")) > stored }, true)
				if c.silently {
					path.Hold()
				} else {
					nodes[0].Close()
				}
				Equal(t, "the replay", nodes[1].Replay("log.quiet", start), "kept")
				nodes = append(nodes[1:], join(t, redis.URL))
			}
			last, want := nodes[len(nodes)-1], numbers(stop())
			Equal(t, "the newest", opening(t, last, "log.busy"), want[len(want)-1])
			Equal(t, "what is stored", streamed(redis, "log.busy"), want)
			Equal(t, "the replay", last.Replay("log.quiet", start), "kept")
		})
	}
}

func TestTimeWithoutAKeeper(t *testing.T) {
	t.Parallel()
	type loss func(*testing.T, *redistest.Server, *Node, *redistest.Proxy)
	for name, lose := range map[string]loss{
		"it closes": func(_ *testing.T, _ *redistest.Server, n *Node, _ *redistest.Proxy) { n.Close() },
		"it is killed": func(t *testing.T, redis *redistest.Server, _ *Node, w *redistest.Proxy) {
			w.Hold()
			redis.CLI("CLIENT", "KILL", "TYPE", "pubsub")
		},
		"it goes silent": func(_ *testing.T, _ *redistest.Server, _ *Node, w *redistest.Proxy) { w.Hold() },
	} {
		for _, published := range []bool{false, true} {
			t.Run(name+", and a backend publishes: "+strconv.FormatBool(published), func(t *testing.T) {
				t.Parallel()
				redis := redistest.Start(t)
				path := redis.Proxy(nil)
				first := join(t, path.URL)
				start := first.Cursor("log.a")
				first.Say("log.a", "kept")
				first.Say("value.a", "old")
				track(t, first, "1")
				lose(t, redis, first, path)
				replay, value := "kept", "old"
				if published {
					redis.CLI("PUBLISH", prefix+"log.a", "missed")
					redis.CLI("PUBLISH", prefix+"value.a", "missed")
					replay, value = Lost, "old, with a gap"
				}

				second := join(t, redis.URL)
				Equal(t, "the value", opening(t, second, "value.a"), value)
				Equal(t, "the replay", second.Replay("log.a", start), replay)
				later := second.Cursor("log.a")
				second.Say("log.a", "later")
				redis.CLI("PUBLISH", prefix+"value.a", "new")
				Equal(t, "a later cursor", second.Replay("log.a", later), "later")
				Equal(t, "a later value", opening(t, second, "value.a"), "new")
			})
		}
	}
}

func TestKeptTrafficAloneVoidsNoCursor(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a, b := join(t, redis.URL), join(t, redis.URL)
	start, reader := a.Cursor("log.quiet"), b.Follow("chat", Plain)
	a.Say("log.quiet", "kept")
	repeat(t, func(int) { a.Try(Message("log.busy", "x")) })
	for i, fault := range []func(){
		func() { redis.CLI("CLIENT", "KILL", "TYPE", "pubsub") },
		func() { redis.CLI("CLIENT", "KILL", "TYPE", "normal") },
		func() { redis.Freeze(); waitReady(t, false, a, b); redis.Thaw() },
	} {
		fault()
		Eventually(t, "a gap", func() bool { return len(reader.Events("gap")) > i }, true)
		waitReady(t, true, a, b)
		Equal(t, "the replay", b.Replay("log.quiet", start), "kept")
	}
}

func TestKeeperFollowsNewRules(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, publish := join(t, redis.URL), publisher(t, redis)
	quiet := n.Cursor("log.quiet")
	stop := repeat(t, func(i int) { publish("log.busy", strconv.Itoa(i)) })
	for _, match := range []string{"a*", "*", "b*", "l*"} {
		n.Retain(engine.Retention{Rules: append(slices.Clone(Rules.Rules), engine.Rule{Match: match, Keep: 5, TTL: time.Hour})})
		channel := strings.ReplaceAll(match, "*", "new")
		start := n.Cursor(channel)
		publish(channel, "plain")
		Equal(t, "on "+channel, n.Replay(channel, start), Lost)
	}
	want := numbers(stop())
	Equal(t, "a channel that was kept throughout", n.Replay("log.quiet", quiet), "")
	Equal(t, "what is stored", streamed(redis, "log.busy"), want)
}

func TestKeeperMakesDoWithTheWidestPattern(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, "--user", "narrow", "on", ">password", "~*", "resetchannels", "&app:*", "&app:value.*", "+@all")
	n := Start(t, engineFor(t, Options{URL: "redis://narrow:password@" + redis.Addr, Prefix: "app:"}), Rules)
	redis.CLI("PUBLISH", "app:log.a", "plain")
	Equal(t, "the value", opening(t, n, "log.a"), "plain")
}

// gapsAtOpening returns how many gaps latest opens with.
func gapsAtOpening(t *testing.T, n *Node, name string) int {
	c := n.Follow(name, Latest)
	defer c.Close()
	Eventually(t, "the snapshot has ended", c.Empty, true)
	return len(c.Events("gap"))
}

func TestChannelFirstPublishedWithoutAKeeper(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	retention := engine.Retention{Rules: append(slices.Clone(Rules.Rules), engine.Rule{Match: "brief.*", Keep: 1, TTL: time.Second})}
	restart := func(old *Node, meanwhile ...string) *Node {
		if old != nil {
			old.Close()
		}
		for _, channel := range meanwhile {
			redis.CLI("PUBLISH", prefix+channel, "missed")
		}
		return Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), retention)
	}
	expectGaps := func(when string, n *Node, want int, names ...string) {
		for _, name := range names {
			Equal(t, "gaps on "+name+" "+when, gapsAtOpening(t, n, name), want)
		}
	}
	n := restart(nil)
	expectGaps("in a new deployment", n, 0, "value.9", "value.*")
	n = restart(n)
	expectGaps("after a quiet restart", n, 0, "value.9", "value.*")

	n = restart(n, "value.9")
	expectGaps("with nothing stored", n, 1, "value.9", "value.*", "*")
	n.Say("value.1", "newer")
	expectGaps("with another value stored", n, 1, "value.9", "value.*")
	expectGaps("where nothing can be missing", n, 0, "value.1", "chat", "chat.*", "log.exempt")
	for _, name := range []string{"brief.9", "brief.*"} {
		Eventually(t, "gaps on "+name+" after the ttl", func() int { return gapsAtOpening(t, n, name) }, 0)
	}
}
