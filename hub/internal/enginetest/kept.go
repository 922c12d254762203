package enginetest

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

func retain(retention engine.Retention, nodes ...*Node) {
	for _, n := range nodes {
		n.Retain(retention)
	}
	// In a cluster, the others learn of a node's rules by the time that it next uses them.
	for _, n := range nodes {
		n.Say("nobody", "")
	}
}

func sinceReplaysWhatWasMissed(t *testing.T, a, b *Node) {
	empty := a.Cursor("log.a")
	Equal(t, "on a channel with no message", b.Replay("log.a", empty), "")
	Equal(t, "the cursor of a channel that is not kept", a.Cursor("log.exempt"), "")

	live, many := a.Follow("log.a", Plain), counted("", 1200)
	a.Say("log.a", many...)
	a.Say("log.b", "other")
	live.Expect(many...)
	Equal(t, "from before the first message", b.Replay("log.a", empty), strings.Join(many, " "))
	Equal(t, "from a message", b.Replay("log.a", live.Events("message")[1197].Cursor), "1198 1199")

	resumed := b.Follow("log.a", Since(live.Events("message")[1198].Cursor))
	a.Say("log.a", "live")
	resumed.Expect("1199", "live")
	Equal(t, "from a replayed message", a.Replay("log.a", resumed.Events("message")[0].Cursor), "live")
}

func sinceRefusesWhatItCannotGive(t *testing.T, a, b *Node) {
	start := a.Cursor("short.a")
	a.Say("short.a", "1")
	afterFirst := a.Cursor("short.a")
	a.Say("short.a", "2", "3")
	Equal(t, "as many as are kept", b.Replay("short.a", start), "1 2 3")
	a.Say("short.a", "4")
	Equal(t, "one too many", b.Replay("short.a", start), Lost)
	Equal(t, "from just after what was trimmed", b.Replay("short.a", afterFirst), "2 3 4")

	foreign := cursor(engine.Position{Epoch: 2, Seq: 1}, "short.a")
	for _, bad := range []string{"", "garbled", afterFirst[1:], a.Cursor("short.b"), foreign} {
		Equal(t, "the cursor "+bad, b.Replay("short.a", bad), Lost)
	}

	start = a.Cursor("log.large")
	a.Say("log.large", strings.Repeat("x", 40_000), strings.Repeat("y", 40_000))
	b.SetLimits(queue.Limits{Buffer: queue.BufferLimit{Hard: 64 << 10}, MaxPayload: MaxPayload})
	Equal(t, "beyond the hard limit", b.Replay("log.large", start), Lost)
}

func keptMessagesExpire(t *testing.T, a, b *Node) {
	retain(engine.Retention{Rules: []engine.Rule{{Match: "brief.*", Keep: 10, TTL: 200 * time.Millisecond}, {Match: "*", Keep: 10, TTL: time.Hour}}}, a, b)
	start, quiet := a.Cursor("brief.a"), a.Cursor("quiet")
	a.Say("brief.a", "old")
	Eventually(t, "after the ttl", func() string {
		replayed := b.Replay("brief.a", start)
		Equal(t, "a silent hole", replayed == "", false)
		return replayed
	}, Lost)

	viewer := b.Follow("brief.a", Latest)
	a.Say("brief.a", "new")
	viewer.Expect("new")
	Equal(t, "once the channel is in use again", b.Replay("brief.a", start), Lost)

	// Expired channels are swept once a second, and nothing at this level shows when.
	for range 15 {
		time.Sleep(100 * time.Millisecond)
		Equal(t, "a channel with a longer ttl", b.Replay("quiet", quiet), "")
		Equal(t, "the expired channel", b.Replay("brief.a", start), Lost)
	}
}

func maxKeptChannelsHolds(t *testing.T, a, b *Node) {
	retain(engine.Retention{Rules: Rules.Rules, MaxChannels: 3}, a, b)
	start := a.Cursor("log.0")
	for _, channel := range counted("log.", 5) {
		a.Say(channel, channel)
	}
	b.Follow("log.*", Latest).Expect("log.2", "log.3", "log.4")
	Equal(t, "a dropped channel", b.Replay("log.0", start), Lost)
	later := a.Cursor("log.0")
	a.Say("log.0", "again")
	Equal(t, "once it is in use again", b.Replay("log.0", start), Lost)
	Equal(t, "from after the drop", b.Replay("log.0", later), "again")
}

func maxKeptMemoryHolds(t *testing.T, a, b *Node) {
	retain(engine.Retention{Rules: Rules.Rules, MaxMemory: 100_000}, a, b)
	payload := strings.Repeat("x", 10_000)
	first, start := a.Cursor("log.first"), a.Cursor("log.busy")
	a.Say("log.first", payload)
	for range 30 {
		a.Say("log.busy", payload)
	}
	recent := a.Cursor("log.busy")
	a.Say("log.busy", "last")
	Equal(t, "the oldest channel", b.Replay("log.first", first), Lost)
	Equal(t, "the oldest messages", b.Replay("log.busy", start), Lost)
	Equal(t, "the newest", b.Replay("log.busy", recent), "last")
}

func fullestRuleMakesRoom(t *testing.T, a, b *Node) {
	start := a.Cursor("short.quiet")
	a.Say("short.quiet", "1", "2")
	payload := strings.Repeat("x", 10_000)
	for _, c := range []struct {
		bounds engine.Retention
		flood  string
	}{{engine.Retention{MaxChannels: 10}, "value."}, {engine.Retention{MaxMemory: 200_000}, "log."}} {
		c.bounds.Rules = Rules.Rules
		retain(c.bounds, a, b)
		channels, before := counted(c.flood, 40), map[string]string{}
		for i, channel := range channels {
			before[channel] = a.Cursor(channel)
			[]*Node{a, b}[i%2].Say(channel, payload)
		}
		Equal(t, "the oldest of the flood", b.Replay(channels[0], before[channels[0]]), Lost)
		for _, channel := range channels[35:] {
			Equal(t, channel+" is kept", b.Replay(channel, before[channel]) == payload, true)
		}
		Equal(t, "an older channel of another rule", b.Replay("short.quiet", start), "1 2")
	}
}

func keptChannelStartsOnce(t *testing.T, a, b *Node) {
	started := func(n *Node, channels ...string) (all []bool) {
		var batch []engine.Message
		for _, channel := range channels {
			batch = append(batch, Message(channel, ""))
		}
		for _, result := range n.Try(batch...) {
			all = append(all, result.Started)
		}
		return all
	}
	Equal(t, "at first", started(a, "chat", "log.a", "log.a", "value.a", "log.a"), []bool{false, true, false, true, false})
	Equal(t, "later", started(b, "value.a", "value.b"), []bool{false, true})
}

func changedRulesLeaveNoHole(t *testing.T, a, b *Node) {
	start, unaffected := a.Cursor("log.a"), a.Cursor("short.a")
	a.Say("log.a", "kept")
	a.Say("short.a", "1")
	retain(engine.Retention{Rules: Rules.Rules[3:]}, a)
	a.Say("log.a", "not kept")
	Equal(t, "while the rule is missing", b.Replay("log.a", start), Lost)
	retain(Rules, a)
	later := a.Cursor("log.a")
	a.Say("log.a", "kept again")
	Equal(t, "across the change", b.Replay("log.a", start), Lost)
	Equal(t, "from after it", b.Replay("log.a", later), "kept again")
	Equal(t, "a channel that was kept throughout", b.Replay("short.a", unaffected), "1")
}

func latestOpensWithASnapshot(t *testing.T, a, b *Node) {
	a.Say("value.cpu.1", "old", "1")
	a.Say("value.cpu.2", "2")
	a.Say("value.disk.1", "3")
	a.Say("log.a", "old", "4")
	a.Say("chat", "not kept")
	for name, want := range map[string]map[string]string{
		"value.cpu.1": {"value.cpu.1": "1"},
		"value.cpu.*": {"value.cpu.1": "1", "value.cpu.2": "2"},
		"value.*.1":   {"value.cpu.1": "1", "value.disk.1": "3"},
		"*":           {"value.cpu.1": "1", "value.cpu.2": "2", "value.disk.1": "3", "log.a": "4"},
	} {
		c := b.Follow(name, Latest)
		Eventually(t, name, c.Values, want)
		Equal(t, "messages", len(c.Payloads()), len(want))
	}
	c := b.Follow("log.a", Latest)
	a.Say("log.a", "5")
	c.Expect("4", "5")
	Equal(t, "from a snapshot's cursor", a.Replay("log.a", c.Events("message")[0].Cursor), "5")
}

func largeSnapshotIsPaced(t *testing.T, a, b *Node) {
	want := map[string]string{}
	var batch []engine.Message
	for i, channel := range counted("value.", 1500) {
		if want[channel] = channel; i%20 == 0 {
			want[channel] = strings.Repeat("x", 30_000)
		}
		batch = append(batch, Message(channel, want[channel]))
	}
	a.Send(batch...)
	b.SetLimits(queue.Limits{Buffer: queue.BufferLimit{Hard: 256 << 10}, MaxPayload: MaxPayload})
	c := b.Connect()
	c.Stall(true)
	c.Follow("value.*", Latest)
	want["value.999"] = "newer"
	a.Say("value.999", "newer")
	c.Stall(false)
	Eventually(t, "the values", c.Values, want)
	Equal(t, "drops", len(c.Events("dropped")), 0)
}
