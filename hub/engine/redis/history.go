package redis

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
)

// pageLength bounds a page too, beside engine.PageBytes, so that no script holds Redis up.
const pageLength = 512

// How a kept message came to Redis, as its stream entry says.
const (
	viaSluice    = "sluice"
	viaAnonymous = "anonymous"
	viaPlain     = "plain"

	deletionMark = "-" // before one of those
)

// history implements engine.History. Its Retain is in rules.go, its Since in since.go, and its Last in last.go.
type history struct{ *node }

// A streamEntry is a kept message, as lua/store.lua's describe gives it.
type streamEntry struct {
	engine.Message
	seq   uint64 // 0 if there is no entry, or Sluice did not write it
	prev  uint64 // no message lies between that and this one
	plain bool
}

const streamEntryFields = 6

func readStreamEntry(fields []string, channel string, present engine.Position) streamEntry {
	via, deleted := strings.CutPrefix(fields[4], deletionMark)
	s := streamEntry{seq: number(fields[0]), prev: number(fields[1]), plain: via == viaPlain}
	s.Message = engine.Message{Channel: channel, Data: []byte(fields[2]), From: fields[3], Anonymous: via == viaAnonymous, Skip: fields[5],
		Deleted: deleted, Stored: true, Age: ageOf(s.seq, present), Position: engine.Position{Seq: s.seq}}
	if !utf8.ValidString(s.From) {
		s.seq = 0
	}
	if !s.plain {
		s.Position.Epoch = present.Epoch
	}
	return s
}

// ageOf goes by Redis's clock alone.
func ageOf(seq uint64, present engine.Position) time.Duration {
	return time.Duration(present.Seq-min(seq, present.Seq)) * time.Microsecond
}

func expired(seq uint64, ttl time.Duration, present engine.Position) bool {
	return seq+uint64(ttl.Microseconds()) <= present.Seq
}

// read runs one of the scripts that answer with the present, and then a page of their own.
func (c *connection) read(s script, r *rules, args ...string) (present engine.Position, fields []string, err error) {
	reply, err := c.readPage(func() rueidis.RedisResult { return c.eval(s, c.storeArgs(r, args...)...) })
	if err != nil {
		return engine.Position{}, nil, err
	}
	return presentIn(reply), reply[2:], nil
}

func presentIn(reply []string) engine.Position {
	return engine.Position{Epoch: number(reply[0]), Seq: number(reply[1])}
}

func (h history) Position(channel string) (engine.Position, error) {
	if h.rules.Load().ruleFor(channel) == nil {
		return engine.Position{}, nil
	}
	c, rules, err := h.connectedFor(engine.Name{Text: channel})
	if err != nil {
		return engine.Position{}, err
	}
	// This is no page, and a plain subscription must not wait behind those who read pages.
	reply, err := c.eval(positionScript, c.storeArgs(rules)...).AsStrSlice()
	if err != nil {
		return engine.Position{}, c.translate(err)
	}
	return presentIn(reply), c.settle()
}

func (h history) Newest(name engine.Name, from string) (page engine.Values, err error) {
	c, rules, err := h.connectedFor(name)
	if err != nil {
		return page, err
	}
	ttl := rules.longestTTL(name)
	if ttl == 0 {
		return page, nil
	}
	if from == "" {
		if err := c.await(c.barriers.requestKeepers()); err != nil {
			return page, err
		}
	}
	allStored := c.barriers.allStored.Load()
	channels, err := c.matching(rules, name, from, &page)
	if err != nil {
		return page, err
	}
	if len(channels) == 0 && from != "" {
		return page, nil
	}
	present, reply, err := c.read(newestScript, rules, append([]string{decimal(engine.PageBytes), strconv.FormatBool(allStored)}, channels...)...)
	if err != nil {
		return page, err
	}
	resetSeq, freshFrom, entries := number(reply[0]), number(reply[1]), reply[2:]
	page.Messages = make([]engine.Message, 0, len(entries)/streamEntryFields)
	for fields := range slices.Chunk(entries, streamEntryFields) {
		s := readStreamEntry(fields, channels[0], present)
		superseded := s.seq < resetSeq && h.watermarks.exceeds(s.Channel, s.seq) // by a write that Redis has lost
		if s.seq != 0 && !s.Deleted && !superseded && !expired(s.seq, rules.ruleFor(s.Channel).TTL, present) {
			h.watermarks.raise(s.Channel, s.seq)
			page.Messages, page.Doubtful = append(page.Messages, s.Message), page.Doubtful || s.seq < freshFrom
		}
		channels = channels[1:]
	}
	if len(channels) > 0 {
		page.Next = channels[0]
	}
	c.flagIfIncomplete(&page, name, len(page.Messages) == 0, storeState{present, resetSeq, freshFrom, allStored}, ttl)
	return page, c.settle()
}

// A storeState is what a read has learnt about the store as a whole.
type storeState struct {
	present   engine.Position
	resetSeq  uint64
	freshFrom uint64 // before this Seq, a message may have gone unstored
	allStored bool   // as the keepers have said
}

// flagIfIncomplete notes whether a page may lack messages. It is short if a channel has given fewer than were wanted.
func (c *connection) flagIfIncomplete(page *engine.Values, name engine.Name, short bool, s storeState, ttl time.Duration) {
	// A channel may have had more while no keeper listened. The store's own beginning is no such time.
	if (name.Pattern || short) && s.freshFrom > s.resetSeq && !expired(s.freshFrom, ttl, s.present) {
		page.Doubtful = true
	}
	// The keepers are behind or, for a pattern, may have been when its channels were listed.
	if !s.allStored && (s.freshFrom > s.present.Seq || name.Pattern) {
		c.stale.add(name)
	}
}

// matching returns a page's channels.
func (c *connection) matching(rules *rules, name engine.Name, from string, page *engine.Values) (channels []string, err error) {
	if name.Pattern {
		channels, page.Next, err = c.listChannels(glob.Prefix(name.Text), from)
	} else if from <= name.Text {
		channels = []string{name.Text}
	}
	for _, channel := range channels {
		page.Scanned += len(channel)
	}
	if name.Pattern {
		matches := page.Filter(name.Text)
		channels = slices.DeleteFunc(channels, func(channel string) bool {
			return !matches(channel) || rules.ruleFor(channel) == nil || engine.Name{Text: channel}.Check() != nil || reserved(c.prefix+channel)
		})
	}
	return channels, err
}

// listChannels returns one page of the index, among the channels that have a prefix.
func (c *connection) listChannels(prefix, from string) (channels []string, next string, err error) {
	channels, err = c.readPage(func() rueidis.RedisResult {
		return c.do("ZRANGE", c.own+"kept:names", "["+max(from, prefix), "("+prefix+afterAll, "BYLEX", "LIMIT", "0", decimal(pageLength+1))
	})
	if len(channels) > pageLength {
		channels, next = channels[:pageLength], channels[pageLength]
	}
	return channels, next, err
}
