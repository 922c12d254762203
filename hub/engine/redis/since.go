package redis

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

func (h history) Since(channel string, after, through engine.Position) (page []engine.Message, more bool, err error) {
	c, rules, err := h.connectedFor(engine.Name{Text: channel})
	if err != nil {
		return nil, false, err
	}
	rule := rules.ruleFor(channel)
	if rule == nil {
		return nil, false, engine.ErrMissing
	}
	if err := c.awaitKeepersPast(through); err != nil {
		return nil, false, err
	}
	for check := newReplayCheck(engine.Span{Channel: channel, After: after, Through: through}, rule.TTL); ; {
		store, reply, err := c.readReplays(historyScript, rules, channel, microseconds(rule.TTL), decimal(check.reached))
		if err == nil {
			err = check.add(store, number(reply[0]), reply[1:])
		}
		switch {
		case err != nil:
			return nil, false, err
		case check.done():
			return check.page, false, nil
		case check.reached < through.Seq: // so every entry that was read is on the page
			return check.page, true, nil
		}
	}
}

// awaitKeepersPast returns once the keepers have dealt with all that came before a position.
// One barrier so serves all pages of a replay, and all replays that end where it does.
func (c *connection) awaitKeepersPast(position engine.Position) error {
	if passed := c.barriers.keepersPassed.Load(); passed != nil && passed.Epoch == position.Epoch && passed.Seq >= position.Seq {
		return nil
	}
	err := c.await(c.barriers.requestKeepers())
	if err == nil {
		c.barriers.keepersPassed.Store(&position)
	}
	return err
}

// A cursorState is what decides, for all channels, whether a cursor is valid.
type cursorState struct {
	present   engine.Position
	validFrom uint64
	ruleSets  []ruleSet
}

// A ruleSet is what some node has followed. Under some, messages may have passed unkept.
type ruleSet struct {
	rules
	until uint64 // the Seq at which it was retired
}

// readReplays runs a script that begins with lua/cursors.lua, and returns the rest of its reply too.
func (c *connection) readReplays(s script, r *rules, args ...string) (cursorState, []string, error) {
	common := []string{strconv.FormatBool(c.barriers.allStored.Load()), decimal(pageLength), decimal(engine.PageBytes)}
	present, reply, err := c.read(s, r, append(common, args...)...)
	if err != nil {
		return cursorState{}, nil, err
	}
	state, end := cursorState{present: present, validFrom: number(reply[0])}, 2+number(reply[1])
	for fields := range slices.Chunk(reply[2:end], 2) {
		set := ruleSet{until: cmp.Or(number(fields[1]), math.MaxUint64)}
		if !fromJSON(fields[0], &set.Rules) {
			set.Rules = nil
		}
		state.ruleSets = append(state.ruleSets, set)
	}
	return state, reply[end:], nil
}

// honours reports whether every node has kept the channel, and Redis has lost nothing unnoticed, since the cursor.
func (s *cursorState) honours(after engine.Position, channel string, ttl time.Duration) bool {
	for i := range s.ruleSets {
		set := &s.ruleSets[i]
		if rule := set.ruleFor(channel); set.until > after.Seq && (rule == nil || rule.TTL < ttl) {
			return false
		}
	}
	return s.present.Epoch == after.Epoch && after.Seq >= s.validFrom
}

// A replayCheck gathers a span's messages, and finds any hole among them. It does not rely on counting. Each entry names the one
// before it and the index names the last, so a hole shows however it was made: by trimming, expiry, eviction or someone's XDEL.
//
// A plain message invalidates all earlier cursors, since a client that had it live has no cursor to say so.
// It is stored a moment after it was published, so the entries after the span are looked at too.
type replayCheck struct {
	engine.Span
	ttl          time.Duration
	reached, end uint64
	page         []engine.Message
}

func newReplayCheck(span engine.Span, ttl time.Duration) replayCheck {
	return replayCheck{Span: span, ttl: ttl, reached: span.After.Seq, end: math.MaxUint64}
}

func (r *replayCheck) done() bool { return r.end <= r.reached }

// add takes the Seq of the channel's last message, and the next of its entries.
func (r *replayCheck) add(store cursorState, last uint64, entries []string) error {
	if !store.honours(r.After, r.Channel, r.ttl) {
		return engine.ErrMissing
	}
	for fields := range slices.Chunk(entries, streamEntryFields) {
		s := readStreamEntry(fields, r.Channel, store.present)
		if s.seq <= r.reached || s.prev > r.reached || s.plain {
			return engine.ErrMissing
		}
		if r.reached = s.seq; s.seq <= r.Through.Seq {
			if expired(s.seq, r.ttl, store.present) {
				return engine.ErrMissing
			}
			r.page = append(r.page, s.Message)
		}
	}
	if r.end = min(r.end, last); !r.done() && len(entries) == 0 {
		return engine.ErrMissing
	}
	return nil
}
