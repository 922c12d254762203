package redis

import (
	"github.com/sluice/sluice/hub/engine"
)

// A short replay is read for one session alone, where a page would serve all that want it.
// Within these bounds it takes Redis about as long as a call for that page.
const (
	shortLength = 8
	shortBytes  = 8 << 10
)

// batches implements engine.Batches.
type batches struct{ *node }

func (b batches) Request(subscribed, watched []string) (release func()) {
	if b.ready() != nil {
		return func() {}
	}
	names := make([]engine.Name, 0, len(subscribed)+len(watched))
	for _, channel := range subscribed {
		if name := (engine.Name{Text: channel}); b.Check(name) == nil {
			names = append(names, b.inRedis(name))
		}
	}
	for _, channel := range watched {
		if b.Check(engine.Name{Text: channel}) == nil {
			names = append(names, b.presenceChannel(channel))
		}
	}
	b.subscriptions.acquireAll(names)
	return func() {
		for _, name := range names {
			b.subscriptions.release(name)
		}
	}
}

func (b batches) ShortReplays(spans []engine.Span) []engine.ShortReplay {
	replays := make([]engine.ShortReplay, len(spans))
	c, rules, err := b.connected()
	if err != nil {
		return replays
	}
	var args []string
	var latest engine.Position
	checks := make([]replayCheck, len(spans))
	for i, span := range spans {
		rule := rules.ruleFor(span.Channel)
		if rule == nil || b.Check(engine.Name{Text: span.Channel}) != nil || span.Through.Epoch != spans[0].Through.Epoch {
			checks = checks[:i]
			break
		}
		checks[i], args = newReplayCheck(span, rule.TTL), append(args, span.Channel, microseconds(rule.TTL), decimal(span.After.Seq))
		latest = engine.Position{Epoch: span.Through.Epoch, Seq: max(latest.Seq, span.Through.Seq)}
	}
	if len(checks) == 0 {
		return replays[:1]
	}
	if c.awaitKeepersPast(latest) != nil {
		return replays
	}
	store, reply, err := c.readReplays(shortScript, rules, append([]string{decimal(shortLength), decimal(shortBytes)}, args...)...)
	if err != nil {
		return replays
	}
	answered := 0
	for ; len(reply) > 0; answered++ {
		// A long one has no length.
		last, short, entries := number(reply[0]), reply[1] != "", reply[2:2+number(reply[1])*streamEntryFields]
		if reply = reply[2+len(entries):]; short {
			check := &checks[answered]
			err := check.add(store, last, entries)
			replays[answered] = engine.ShortReplay{Known: err != nil || check.done(), Messages: check.page, Err: err}
		}
	}
	return replays[:answered]
}
