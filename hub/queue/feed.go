package queue

import (
	"slices"
	"time"
)

// Stored messages reach a queue in one way: a Source is asked for its next page once the socket has taken the last.
// So a snapshot, a replay or a presence list may be larger than the limits, and a stalled reader holds little of it.

const (
	// retryAfter is how soon a page that could not be read is asked for again.
	retryAfter = time.Second
	// feedOverhead is what the budget counts for a feed and its slot.
	feedOverhead = 512
)

// A Source is stored messages.
type Source interface {
	// NextPage reads a page and writes it to the feed. It is called under no lock, and may wait.
	NextPage(*Feed) (done bool, err error)
}

// A Feed is a Source on its way into a queue. One that has a slot comes whole before what was queued later.
// A snapshot has none, and runs beside the live messages.
type Feed struct {
	queue  *Queue
	source Source
	slot   *Slot
	ended  bool

	latest     *Latest             // whose snapshot it is, if it is one
	superseded map[string]struct{} // the keys that have had a live value
	history    *history            // in place of superseded, if it gives more than the newest
	charged    int

	deferred []deferred // during a write

	pinned  []*Chunk // shared pages that are not written yet
	waiting int      // its share of waitingBytes
}

// feeds are a queue's, which one goroutine at a time works through.
type feeds struct {
	snapshots          []*Feed
	inSlots, amongLive window
	waitingBytes       int           // in feeds whose turn has not come
	turn               chan struct{} // closed once the writer has run, for a feed that waits in InTurn
	reading            bool          // a page is being read, or will be read again
}

func (q *Queue) feedWindow() int { return 2 * q.group.Step() }

func (q *Queue) newFeed(source Source) *Feed {
	if q.feeds == nil {
		q.feeds = new(feeds)
	}
	return &Feed{queue: q, source: source}
}

// FillFrom has a source of about that many bytes fill one of the queue's slots, and closes it in the end.
func (q *Queue) FillFrom(s *Slot, source Source, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		q.dropFrom(s)
	} else {
		q.fillFrom(s, q.newFeed(source), bytes)
	}
}

// fillFrom counts the bytes as backlog until their turn comes, so that a reader cannot have any number of feeds waiting.
func (q *Queue) fillFrom(s *Slot, f *Feed, bytes int) {
	if !q.feeds.inSlots.isOpen(q, q.feedWindow()) || q.firstFedSlot() != nil {
		f.waiting, q.feeds.waitingBytes = bytes, q.feeds.waitingBytes+bytes
	}
	s.feed, f.slot, f.charged = f, s, feedOverhead
	q.charge(feedOverhead)
	q.checkLimits()
	q.startFeeding()
}

// SendPages is SendShared for chunks that may be too many for the limits.
func (q *Queue) SendPages(pages []*Chunk) Outcome {
	if len(pages) == 1 && len(pages[0].bytes) < q.group.Step() {
		return q.SendShared(pages[0])
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return Refused
	}
	f, bytes := q.newFeed(sharedPages{}), 0
	for _, page := range pages {
		q.pin(page)
		bytes += len(page.bytes)
	}
	f.pinned = pages
	q.fillFrom(q.reserve(), f, bytes)
	return Queued
}

// firstFedSlot returns nil if there is none.
func (q *Queue) firstFedSlot() *Slot {
	s := q.slots.first
	for s != nil && s.feed == nil {
		s = s.next
	}
	return s
}

// sharedPages is the Source of a feed's pinned pages.
type sharedPages struct{}

func (sharedPages) NextPage(f *Feed) (done bool, _ error) {
	f.InTurn(maxBatch, func() {
		f.write(func(q *Queue, b *buffer) {
			q.pushFrames(b, f.pinned[0])
			q.unpin(f.pinned[0])
			f.pinned = f.pinned[1:]
			done = len(f.pinned) == 0
		})
	})
	return done, nil
}

// Full reports whether the socket should take what has been written before more is.
func (f *Feed) Full() bool {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	return f.ended || !f.window().isOpen(f.queue, f.queue.feedWindow())
}

// Deliver writes stored messages.
func (f *Feed) Deliver(d *Delivery) { f.write(f.queue.prepareStored(d)) }

// Send writes whole frames, or nothing. It keeps them.
func (f *Feed) Send(frames []byte) {
	f.write(func(q *Queue, b *buffer) {
		if len(frames) > 0 {
			q.pushFrames(b, NewChunk(frames, true))
		}
	})
}

// write runs push under the queue's lock.
func (f *Feed) write(push func(*Queue, *buffer)) {
	for _, d := range f.writeNow(push) {
		f.fill(d.slot, f.queue.prepareStored(d.parts...))
	}
}

func (f *Feed) writeNow(push func(*Queue, *buffer)) (later []deferred) {
	q := f.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if f.ended {
		return nil
	}
	b, before := q.tail(), q.size
	if f.slot != nil {
		b = &q.sendable // a slot is fed only once it is the first
	}
	push(q, b)
	q.feeds.waitingBytes, f.waiting = q.feeds.waitingBytes-f.waiting, 0
	depth := q.size
	if f.slot != nil {
		depth = b.size
	}
	f.window().add(q, q.size-before, depth)
	q.added(urgent)
	later, f.deferred = f.deferred, nil
	return later
}

func (f *Feed) window() *window {
	if f.slot != nil {
		return &f.queue.feeds.inSlots
	}
	return &f.queue.feeds.amongLive
}

func (f *Feed) end() {
	q := f.queue
	if f.ended {
		return
	}
	f.ended = true
	for _, page := range f.pinned {
		q.unpin(page)
	}
	q.feeds.waitingBytes -= f.waiting
	q.charge(-f.charged)
	if f.slot != nil {
		q.closeSlot(f.slot)
	} else {
		f.latest.snapshot = nil
		f.dropHeld()
		q.feeds.snapshots = slices.DeleteFunc(q.feeds.snapshots, func(other *Feed) bool { return other == f })
	}
}

// nextFeed returns one whose next page is due, or nil. Snapshots come last, since live messages wait behind the others.
func (q *Queue) nextFeed() *Feed {
	switch first := q.slots.first; {
	case first != nil && first.feed != nil && q.feeds.inSlots.isOpen(q, q.feedWindow()):
		return first.feed
	case len(q.feeds.snapshots) > 0 && q.feeds.amongLive.isOpen(q, q.feedWindow()) && q.firstFedSlot() == nil:
		return q.feeds.snapshots[0]
	}
	return nil
}

// claimFeed makes the caller the one who feeds, if a page is due and nobody else is. It must call readPage.
func (q *Queue) claimFeed() (f *Feed) {
	if q.feeds != nil && !q.feeds.reading {
		f = q.nextFeed()
		q.feeds.reading = f != nil
	}
	return f
}

func (q *Queue) startFeeding() {
	if f := q.claimFeed(); f != nil {
		q.group.background.Go(func() {
			defer q.Recover()
			q.readPage(f)
		})
	}
}

func (q *Queue) readPage(f *Feed) {
	done, err := f.source.NextPage(f)
	q.mu.Lock()
	defer q.mu.Unlock()
	if done {
		f.finish()
	} else if err == nil && f.history != nil && !f.ended {
		q.feeds.rotateSnapshots() // live messages wait for the others too
	}
	if err == nil {
		q.feeds.reading = false
		q.startFeeding()
		return
	}
	q.feeds.rotateSnapshots() // one that keeps failing must not hold up the others
	q.AfterFunc(retryAfter, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.feeds.reading = false
		q.startFeeding()
	})
}

// rotateSnapshots moves the first to the end.
func (all *feeds) rotateSnapshots() {
	if list := all.snapshots; len(list) > 0 {
		all.snapshots = slices.Concat(list[1:], list[:1])
	}
}
