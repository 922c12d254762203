package redis

import (
	"errors"
	"strconv"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

const (
	// keeperBytes bounds both what is queued for a keeper, and what it holds while it cannot store.
	keeperBytes = 8 << 20
	// seniorPause follows each write of the senior keeper, so that a busy channel is stored in batches.
	seniorPause = 2 * time.Millisecond
	// juniorPause follows each write of the other, which then finds most of its messages stored. It also follows a failure.
	juniorPause = 100 * time.Millisecond
)

var errSeniorBehind = errors.New("the senior keeper has yet to store earlier messages")

// A backlog is what a keeper has received and not stored yet. Storing any of it twice does no harm.
type backlog struct {
	segments []*segment
	current  *segment // the last of them, or nil if the node has not been subscribed ever since its mark
	bytes    int
	paused   bool
	failure  error    // of the last attempt to store
	barriers []string // to answer once all is stored
}

// A segment is the plain messages from one mark to the next.
type segment struct {
	mark, previous uint64 // previous is 0 if the node did not receive all of the segment before
	publishCount   string
	checkpointed   bool           // Redis knows that all before the mark is stored
	counts         map[string]int // by channel
	unstored       map[string]*channelTail
}

// A tail is the last messages of a channel, no more than its rule keeps.
type channelTail struct {
	rule       *engine.Rule
	messages   []plainMessage
	unreadable bool // there was also an envelope that cannot be read
}

type plainMessage struct {
	after uint64 // a kept message with a higher Seq is newer than this one
	from  string
	data  []byte
}

func (m *plainMessage) size() int { return itemOverhead + len(m.from) + len(m.data) }

func (b *backlog) begin(mark uint64, publishCount string) {
	s := &segment{mark: mark, publishCount: publishCount, counts: map[string]int{}, unstored: map[string]*channelTail{}}
	if b.current != nil {
		s.previous = b.current.mark
	}
	b.segments, b.current, b.bytes = append(b.segments, s), s, b.bytes+itemOverhead
}

func (b *backlog) add(channel string, rule *engine.Rule, m plainMessage, readable bool) {
	if b.current == nil {
		return
	}
	t := b.current.unstored[channel]
	if t == nil {
		t = &channelTail{rule: rule}
		b.current.unstored[channel], b.bytes = t, b.bytes+itemOverhead+len(channel)
	}
	if !readable {
		t.unreadable = true
		return
	}
	if len(t.messages) == rule.Keep {
		b.bytes -= t.messages[0].size()
		t.messages[0], t.messages = plainMessage{}, t.messages[1:]
	}
	b.current.counts[channel]++
	t.messages, b.bytes = append(t.messages, m), b.bytes+m.size()
}

func (c *connection) updateBacklog(updates []func(*backlog)) {
	b := &c.keeper.backlog
	for _, update := range updates {
		update(b)
	}
	wrote, senior := false, c.keeper.senior.Load()
	if urgent := len(b.barriers) > 0 || b.bytes > keeperBytes/2; !b.paused || urgent && b.failure == nil {
		if wrote, b.failure = c.storeBacklog(b); !b.paused && (b.failure != nil || wrote && !senior) {
			b.paused = true
			time.AfterFunc(juniorPause, func() { c.keeper.queue.put(func(b *backlog) { b.paused = false }, 0) })
		}
	}
	if b.bytes > keeperBytes {
		b.segments, b.current, b.bytes = nil, nil, 0
	}
	if !errors.Is(b.failure, errSeniorBehind) {
		c.logError(b.failure)
		for _, detail := range b.barriers {
			c.answerBarrier(detail, b.failure == nil && b.current != nil)
		}
		b.barriers = nil
	}
	if wrote && senior {
		sleep(c.alive, seniorPause)
	}
}

// storeBacklog reports whether there were messages to write.
func (c *connection) storeBacklog(b *backlog) (wrote bool, err error) {
	r := c.rules.Load()
	for len(b.segments) > 0 {
		s := b.segments[0]
		if !s.checkpointed {
			if s.checkpointed, err = c.eval(checkpointScript, c.storeArgs(r, decimal(s.mark), s.publishCount, decimal(s.previous))...).AsBool(); err != nil {
				return wrote, err
			} else if !s.checkpointed {
				return wrote, errSeniorBehind
			}
		}
		wrote = wrote || len(s.unstored) > 0
		if err := c.storeSegment(r, s); err != nil {
			return wrote, err
		}
		if clear(s.unstored); s == b.current {
			break
		}
		b.segments[0], b.segments = nil, b.segments[1:]
	}
	b.bytes = 0
	return wrote, nil
}

func (c *connection) storeSegment(r *rules, s *segment) error {
	var page []string
	length, size := 0, 0
	send := func() error {
		args := c.storeArgs(r, append([]string{decimal(s.mark)}, page...)...)
		page, length, size = page[:0], 0, 0
		return c.eval(plainScript, args...).Error()
	}
	for channel, t := range s.unstored {
		for remaining, first := t.messages, true; first || len(remaining) > 0; first = false {
			var fields []string
			taken := 0
			for ; taken < len(remaining) && length+taken < pageLength && size < engine.PageBytes; taken++ {
				m := &remaining[taken]
				fields, size = append(fields, decimal(m.after), m.from, string(m.data)), size+len(m.data)
			}
			remaining, length = remaining[taken:], length+max(taken, 1)
			page = append(page, channel, t.rule.Match, decimal(t.rule.Keep), microseconds(t.rule.TTL), strconv.FormatBool(t.unreadable),
				decimal(s.counts[channel]-len(remaining)), decimal(taken))
			if page = append(page, fields...); length >= pageLength || size >= engine.PageBytes {
				if err := send(); err != nil {
					return err
				}
			}
		}
	}
	if len(page) == 0 {
		return nil
	}
	return send()
}
