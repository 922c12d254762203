package local

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

const (
	// What max-kept-memory counts for a message and for a channel, beyond their own bytes.
	recordOverhead = 160
	logOverhead    = 96
	// pageLength is how many messages or channels are read, moved or dropped in one hold of the lock.
	pageLength = 512
)

// A usage is what the bounds limit.
type usage struct{ memory, channels int64 }

func (u *usage) add(more usage) {
	u.memory += more.memory
	u.channels += more.channels
}

func (u *usage) minus(other usage) usage {
	return usage{u.memory - other.memory, u.channels - other.channels}
}

// An expiryList holds the messages of one rule by age, which is also the order in which they expire.
type expiryList struct {
	engine.Rule
	head         record // of a ring, so head.newer is the oldest message; it alone has no log
	forgottenSeq uint64 // the highest Seq of any channel that was forgotten
	held         usage  // by the logs that point to it
	retired      bool   // a reload has replaced its rule
}

func newExpiryList(rule engine.Rule, forgottenSeq uint64) *expiryList {
	list := &expiryList{Rule: rule, forgottenSeq: forgottenSeq}
	list.head.older, list.head.newer = &list.head, &list.head
	return list
}

// A log is one channel's messages, of which there is at least one.
type log struct {
	channel    string
	list       *expiryList
	records    []*record // by Seq
	unused     int       // slots of its array before records
	droppedSeq uint64    // nothing after it is missing
	memory     int64     // its own and its records'
}

// A record is one kept message.
type record struct {
	data            []byte
	from, skip      string
	json, anonymous bool
	deleted         bool // it stands for all that came before, so that no cursor passes over a deletion
	seq             uint64
	at              time.Duration // since the history started

	log          *log
	older, newer *record // in the expiryList
}

func (l *log) cost() int64    { return int64(logOverhead + len(l.channel)) }
func (r *record) cost() int64 { return int64(recordOverhead + len(r.data) + len(r.from) + len(r.skip)) }

func (r *record) expired(now time.Duration) bool { return now-r.at >= r.log.list.TTL }

func (r *record) linkAfter(older *record) {
	r.older, r.newer = older, older.newer
	r.older.newer, r.newer.older = r, r
}

func (r *record) unlink() { r.older.newer, r.newer.older = r.newer, r.older }

// add numbers and keeps messages, which are all for one channel. It reports whether they began its log.
func (h *history) add(messages []engine.Message) (started bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l, before := h.logOf(messages[0].Channel), h.held
	if l == nil {
		return false
	}
	if started = len(l.records) == 0; started {
		h.logs.Set(l.channel, l)
		h.count(l, usage{l.cost(), 1})
	}
	now := time.Since(h.started)
	for i := range messages {
		m := &messages[i]
		at := now - m.Age
		if len(l.records) > 0 {
			at = max(at, l.records[len(l.records)-1].at) // reads search a log by time
		}
		h.seq++
		m.Position = engine.Position{Epoch: h.epoch, Seq: h.seq}
		h.append(l, &record{data: bytes.Clone(m.Data), from: m.From, skip: m.Skip, json: m.JSON, anonymous: m.Anonymous,
			deleted: m.Deleted, seq: h.seq, at: at})
		for m.Deleted && len(l.records) > 1 {
			h.dropOldest(l)
		}
	}
	// A publisher makes room for itself alone. What a lowered bound leaves over is for Retain to drop.
	h.trim(h.held.minus(before))
	return started
}

// logOf returns a channel's log, an empty one if it has none, or nil if no rule keeps it.
func (h *history) logOf(channel string) *log {
	l, known := h.logs.Get(channel)
	if known {
		h.reassign(l)
	} else {
		list := h.listFor(channel)
		l = &log{channel: channel, list: list, droppedSeq: list.forgottenSeq}
	}
	if l.list == h.unkept {
		return nil
	}
	return l
}

func (h *history) listFor(channel string) *expiryList {
	if rule := h.retention.Load().RuleFor(channel); rule >= 0 {
		return h.lists[rule]
	}
	return h.unkept
}

func (h *history) count(l *log, change usage) {
	l.memory += change.memory
	l.list.held.add(change)
	h.held.add(change)
}

func (h *history) append(l *log, r *record) {
	r.log, l.records = l, append(l.records, r)
	r.linkAfter(l.list.head.older)
	h.count(l, usage{memory: r.cost()})
	for len(l.records) > l.list.Keep { // more than once if a reload has lowered Keep, and has yet to come to this log
		h.dropOldest(l)
	}
}

func (h *history) dropOldest(l *log) {
	r := l.records[0]
	r.unlink()
	l.records[0], l.records, l.droppedSeq = nil, l.records[1:], max(l.droppedSeq, r.seq)
	if l.unused++; l.unused > len(l.records)+8 { // a log that has shrunk must not hold on to a large array
		l.records, l.unused = slices.Clone(l.records), 0
	}
	h.count(l, usage{memory: -r.cost()})
	if len(l.records) == 0 {
		l.list.forgottenSeq = max(l.list.forgottenSeq, l.droppedSeq)
		h.logs.Delete(l.channel)
		h.count(l, usage{-l.cost(), -1})
	}
}

// trim drops the oldest messages of the rule that holds most, until the bounds hold or it has freed
// as much as is due. It does nothing while a reload is moving records, since the lists then lack their oldest.
func (h *history) trim(due usage) {
	for steps := 1; h.retired == nil; steps++ {
		var fullest *expiryList
		switch bounds := h.retention.Load(); {
		case due.channels > 0 && bounds.MaxChannels > 0 && h.held.channels > int64(bounds.MaxChannels):
			fullest = h.fullest(func(list *expiryList) int64 { return list.held.channels })
		case due.memory > 0 && bounds.MaxMemory > 0 && h.held.memory > bounds.MaxMemory:
			fullest = h.fullest(func(list *expiryList) int64 { return list.held.memory })
		default:
			return
		}
		before := h.held
		h.dropOldest(fullest.head.newer.log)
		due.add(h.held.minus(before))
		h.yieldLock(steps)
	}
}

// fullest returns the list that holds most and, of several, the one with the oldest message.
func (h *history) fullest(held func(*expiryList) int64) *expiryList {
	return slices.MaxFunc(h.lists, func(a, b *expiryList) int {
		return cmp.Or(cmp.Compare(held(a), held(b)), cmp.Compare(b.head.newer.seq, a.head.newer.seq))
	})
}

// expire frees what is past its time. Reads do not rely on it.
func (h *history) expire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, steps := time.Since(h.started), 0
	for _, list := range h.lists {
		for head := &list.head; !list.retired && head.newer != head && head.newer.expired(now); {
			h.dropOldest(head.newer.log)
			steps++
			h.yieldLock(steps)
		}
	}
}

// yieldLock lets others have mu after each pageLength steps of a long task, so anything may change across it.
func (h *history) yieldLock(steps int) {
	if steps%pageLength == 0 {
		h.mu.Unlock()
		runtime.Gosched() // or this goroutine would have the lock again before a waiter has woken
		h.mu.Lock()
	}
}
