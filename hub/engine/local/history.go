package local

import (
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
)

// history implements engine.History. This file and last.go read it, and store.go and reload.go change it.
//
// One counter numbers the messages of all channels. That lets a channel be forgotten entirely, and yet
// never hide a hole: a cursor is valid only if nothing later than it has been dropped, from the channel
// or, where the channel is not known, from any that its rule has forgotten.
type history struct {
	epoch   uint64
	started time.Time

	// A kept message is numbered and delivered under its channel's lock, so both happen
	// in one order. A delivery may wait for a congested queue, so no two channels share one.
	channels channelLocks

	reloading sync.Mutex // held throughout Retain

	mu        sync.Mutex
	retention atomic.Pointer[engine.Retention] // may be read without mu
	lists     []*expiryList                    // one for each rule
	retired   []*expiryList                    // those of the rules before, until a reload has emptied them
	unkept    *expiryList                      // for the logs that a reload has yet to drop
	logs      btree.Map[string, *log]
	seq       uint64
	held      usage
}

func newHistory() *history {
	h := &history{epoch: rand.Uint64() | 1, started: time.Now(), channels: channelLocks{inUse: map[string]*channelLock{}}}
	h.unkept = newExpiryList(engine.Rule{}, 0)
	h.retention.Store(new(engine.Retention))
	return h
}

func (h *history) Position(channel string) (engine.Position, error) {
	if h.retention.Load().RuleFor(channel) < 0 {
		return engine.Position{}, nil
	}
	defer h.settle(channel)
	h.mu.Lock()
	defer h.mu.Unlock()
	return engine.Position{Epoch: h.epoch, Seq: h.seq}, nil
}

// settle waits for a delivery that is under way.
func (h *history) settle(channel string) { h.channels.with(channel, func() {}) }

func (h *history) Since(channel string, after, through engine.Position) (page []engine.Message, more bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.logOf(channel)
	if l == nil || after.Epoch != h.epoch || after.Seq < l.droppedSeq {
		return nil, false, engine.ErrMissing
	}
	now, size := time.Since(h.started), 0
	first := sort.Search(len(l.records), func(i int) bool { return l.records[i].seq > after.Seq })
	for _, r := range l.records[first:] {
		switch {
		case r.seq > through.Seq:
			return page, false, nil
		case r.expired(now):
			return nil, false, engine.ErrMissing
		case size >= engine.PageBytes || len(page) == pageLength:
			return page, true, nil
		}
		page, size = append(page, h.message(r, now)), size+len(r.data)
	}
	return page, false, nil
}

func (h *history) Newest(name engine.Name, from string) (engine.Values, error) {
	var page engine.Values
	matches := func(channel string) bool { return channel == name.Text }
	if name.Pattern {
		matches = page.Filter(name.Text)
		page = h.newestByPrefix(glob.Prefix(name.Text), from, pageLength)
	} else {
		page = h.newestByPrefix(name.Text, "", 1)
		page.Next = ""
	}
	// A client can choose a pattern that is slow to match, so this is done without the lock.
	page.Messages = slices.DeleteFunc(page.Messages, func(m engine.Message) bool { return !matches(m.Channel) })
	for i := range page.Messages {
		h.settle(page.Messages[i].Channel)
	}
	return page, nil
}

// newestByPrefix looks at so many channels at most.
func (h *history) newestByPrefix(prefix, from string, channels int) (page engine.Values) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, size := time.Since(h.started), 0
	h.scan(prefix, from, channels, &page, func(l *log) (full bool) {
		h.reassign(l)
		if r := l.records[len(l.records)-1]; !r.expired(now) && !r.deleted {
			page.Messages, size = append(page.Messages, h.message(r, now)), size+len(r.data)
		}
		return size >= engine.PageBytes
	})
	return page
}

// scan visits the logs that have a prefix, by name, until it has seen so many or the page is full.
// It sets the page's Scanned and Next. The caller holds mu.
func (h *history) scan(prefix, from string, channels int, page *engine.Values, visit func(*log) (full bool)) {
	full := false
	h.logs.Ascend(max(from, prefix), func(channel string, l *log) bool {
		if !strings.HasPrefix(channel, prefix) {
			return false
		}
		if channels--; channels < 0 || full {
			page.Next = channel
			return false
		}
		page.Scanned += len(channel)
		full = visit(l)
		return true
	})
}

func (h *history) message(r *record, now time.Duration) engine.Message {
	return engine.Message{Channel: r.log.channel, Data: r.data, JSON: r.json, From: r.from, Anonymous: r.anonymous,
		Skip: r.skip, Position: engine.Position{Epoch: h.epoch, Seq: r.seq}, Deleted: r.deleted, Stored: true, Age: now - r.at}
}
