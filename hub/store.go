package hub

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/sluice/sluice/hub/glob"
)

const (
	// What max-kept-memory counts for a message and for a channel, beyond their own bytes.
	keptOverhead = 160
	logOverhead  = 96
	// pageSize is how many channels a snapshot looks at, or expiry removes, in one hold of the lock.
	pageSize = 512
)

// A store holds the in-process engine's kept messages.
//
// One counter numbers the messages of all channels. That lets a channel be forgotten entirely, and yet
// never hide a hole: a cursor is good only if nothing later than it has been dropped, from the channel
// or, where the channel is not known, from any that its rule has forgotten.
type store struct {
	epoch   uint64
	started time.Time

	mu        sync.Mutex
	retention Retention
	shelves   []shelf // one for each rule
	logs      btree.Map[string, *log]
	seq       uint64
	memory    int64
}

// A shelf lists the messages of one rule by age, which is also the order in which they expire.
type shelf struct {
	Rule
	oldest, newest *kept
	horizon        uint64 // the last message of any channel that was forgotten
}

// A log is one channel's messages, of which there is at least one.
type log struct {
	channel        string
	shelf          *shelf
	oldest, newest *kept
	length         int
	floor          uint64 // nothing after it is missing
}

type kept struct {
	data            []byte
	from, skip      string
	json, anonymous bool
	seq             uint64
	at              time.Duration // since the store started

	log          *log
	next         *kept // in the log
	older, newer *kept // on the shelf
}

func newStore() *store { return &store{epoch: rand.Uint64() | 1, started: time.Now()} }

// retain puts what is kept under new rules.
func (s *store) retain(retention Retention) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unchanged := slices.Equal(retention.Rules, s.retention.Rules)
	if s.retention = retention; unchanged {
		s.trim()
		return
	}
	var all []*kept
	for _, l := range s.logs.Values() {
		for k := l.oldest; k != nil; k = k.next {
			all = append(all, k)
		}
	}
	slices.SortFunc(all, func(a, b *kept) int { return cmp.Compare(a.seq, b.seq) })

	// The old rules may have let messages pass unkept, so no older cursor is good for an unknown channel.
	s.seq++
	s.logs, s.memory, s.shelves = btree.Map[string, *log]{}, 0, make([]shelf, len(retention.Rules))
	for i, rule := range retention.Rules {
		s.shelves[i] = shelf{Rule: rule, horizon: s.seq}
	}
	for _, k := range all {
		if l := s.open(k.log.channel); l != nil {
			if l.length == 0 {
				l.floor = k.log.floor
			}
			s.append(l, k)
		}
	}
	s.trim()
}

// add numbers and keeps messages, which are all for one channel.
func (s *store) add(messages []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.open(messages[0].Channel)
	if l == nil {
		return
	}
	now := time.Since(s.started)
	for i := range messages {
		m := &messages[i]
		s.seq++
		m.Position = Position{s.epoch, s.seq}
		s.append(l, &kept{data: bytes.Clone(m.Data), from: m.From, skip: m.Skip, json: m.JSON, anonymous: m.Anonymous, seq: s.seq, at: now})
	}
	s.trim()
}

// open returns the log to append to, or nil if no rule keeps the channel.
func (s *store) open(channel string) *log {
	if l, known := s.logs.Get(channel); known {
		return l
	}
	rule := s.retention.RuleFor(channel)
	if rule < 0 {
		return nil
	}
	l := &log{channel: channel, shelf: &s.shelves[rule], floor: s.shelves[rule].horizon}
	s.logs.Set(channel, l)
	s.memory += l.cost()
	return l
}

func (l *log) cost() int64  { return int64(logOverhead + len(l.channel)) }
func (k *kept) cost() int64 { return int64(keptOverhead + len(k.data)) }

func (s *store) append(l *log, k *kept) {
	shelf := l.shelf
	k.log, k.next, k.older, k.newer = l, nil, shelf.newest, nil
	if l.newest == nil {
		l.oldest = k
	} else {
		l.newest.next = k
	}
	if shelf.newest == nil {
		shelf.oldest = k
	} else {
		shelf.newest.newer = k
	}
	l.newest, shelf.newest = k, k
	s.memory += k.cost()
	if l.length++; l.length > shelf.Keep {
		s.dropOldest(l)
	}
}

func (s *store) dropOldest(l *log) {
	k, shelf := l.oldest, l.shelf
	if k.older == nil {
		shelf.oldest = k.newer
	} else {
		k.older.newer = k.newer
	}
	if k.newer == nil {
		shelf.newest = k.older
	} else {
		k.newer.older = k.older
	}
	l.oldest, l.floor = k.next, max(l.floor, k.seq)
	s.memory -= k.cost()
	if l.length--; l.length == 0 {
		shelf.horizon = max(shelf.horizon, l.floor)
		s.logs.Delete(l.channel)
		s.memory -= l.cost()
	}
}

// trim drops the oldest messages of all until the bounds hold.
func (s *store) trim() {
	bounds := &s.retention
	for bounds.MaxMemory > 0 && s.memory > bounds.MaxMemory || bounds.MaxChannels > 0 && s.logs.Len() > bounds.MaxChannels {
		var oldest *kept
		for i := range s.shelves {
			if k := s.shelves[i].oldest; k != nil && (oldest == nil || k.seq < oldest.seq) {
				oldest = k
			}
		}
		s.dropOldest(oldest.log)
	}
}

func (k *kept) expired(now time.Duration) bool { return now-k.at >= k.log.shelf.TTL }

// expire frees what is past its time. Reads do not rely on it.
func (s *store) expire() {
	for dropped := pageSize; dropped == pageSize; {
		s.mu.Lock()
		now := time.Since(s.started)
		dropped = 0
		for i := range s.shelves {
			for shelf := &s.shelves[i]; dropped < pageSize && shelf.oldest != nil && shelf.oldest.expired(now); dropped++ {
				s.dropOldest(shelf.oldest.log)
			}
		}
		s.mu.Unlock()
	}
}

func (s *store) position() Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Position{s.epoch, s.seq}
}

func (s *store) history(channel string, after, through uint64, maxBytes int) (missed []Message, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l, known := s.logs.Get(channel)
	if !known {
		rule := s.retention.RuleFor(channel)
		return nil, rule >= 0 && after >= s.shelves[rule].horizon
	}
	if after < l.floor {
		return nil, false
	}
	now := time.Since(s.started)
	for k := l.oldest; k != nil && k.seq <= through; k = k.next {
		if k.seq <= after {
			continue
		}
		if maxBytes -= len(k.data); maxBytes < 0 || k.expired(now) {
			return nil, false
		}
		missed = append(missed, s.message(k))
	}
	return missed, true
}

// newest looks only at the channels that begin as the name does.
func (s *store) newest(name Name, from string) (page []Message, next string) {
	s.mu.Lock()
	now := time.Since(s.started)
	add := func(l *log) {
		if !l.newest.expired(now) {
			page = append(page, s.message(l.newest))
		}
	}
	if !name.Pattern {
		defer s.mu.Unlock()
		if l, known := s.logs.Get(name.Text); known {
			add(l)
		}
		return page, ""
	}
	prefix, looked := glob.Prefix(name.Text), 0
	s.logs.Ascend(max(from, prefix), func(channel string, l *log) bool {
		if !strings.HasPrefix(channel, prefix) {
			return false
		}
		if looked++; looked > pageSize {
			next = channel
			return false
		}
		add(l)
		return true
	})
	s.mu.Unlock() // a client can choose a pattern that is slow to match
	return slices.DeleteFunc(page, func(m Message) bool { return !glob.Match(name.Text, m.Channel) }), next
}

func (s *store) message(k *kept) Message {
	return Message{Channel: k.log.channel, Data: k.data, JSON: k.json, From: k.from, Anonymous: k.anonymous,
		Skip: k.skip, Position: Position{s.epoch, k.seq}}
}
