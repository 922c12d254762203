package hub

import (
	"container/list"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

const (
	// Pages take this much at most, or an eighth of the memory budget. A further read waits until some are done with.
	maxPageMemory = 32 << 20
	// pageTTL is how long a page is kept for readers that come to it later than the first.
	pageTTL      = time.Second
	pageOverhead = 512

	// A page that several readers have shared is not read again for so many times the duration of its read, so that more share the next.
	cooldownFactor = 8
	maxCooldown    = 250 * time.Millisecond
)

var errReadFailed = fmt.Errorf("%w: the read failed", engine.ErrUnavailable)

// pages reads stored messages and presence lists, once for all who want the same.
type pages struct {
	queues *queue.Group
	clock  atomic.Uint64 // orders the beginnings of reads and of their readers

	mu      sync.Mutex
	room    sync.Cond
	newest  map[pageKey]*page
	unused  list.List // of *page, the longest unused first
	bytes   int       // in pages that have been read
	reading int
	expiry  *time.Timer
}

type pageKind uint8

const (
	valuesPage pageKind = iota
	historyPage
	replayPage
	presencePage
)

type pageKey struct {
	kind  pageKind
	name  engine.Name
	from  string
	after engine.Position

	within engine.Bookmark // of from
	count  int             // for each channel
}

// A pageRequest is served by any read that began after since: an earlier one could be from before the reader subscribed.
type pageRequest struct {
	pageKey
	since   uint64 // from pages.now
	through uint64 // the Seq that the read must go up to
	payer   Payer
	fetch   func(*page) error
}

// A page's content is shared, and must not be changed.
type page struct {
	engine.Values
	more    bool
	entries []engine.Entry
	encoded encodedPage
	readAt  time.Time // when the messages had their Age

	key  pageKey
	done chan struct{}
	err  error

	// Guarded by pages.mu.
	begun, through uint64
	users, bytes   int
	shared         bool
	cooldownUntil  time.Time
	unused         *list.Element
	unusedSince    time.Time
}

func newPages(queues *queue.Group) *pages {
	all := &pages{queues: queues, newest: map[pageKey]*page{}}
	all.room.L = &all.mu
	all.expiry = time.AfterFunc(math.MaxInt64, func() { all.expire(pageTTL) })
	return all
}

// now returns a reading of a logical clock, which never gives the same twice.
func (all *pages) now() uint64 { return all.clock.Add(1) }

// get returns a page that must be released, or an error.
func (all *pages) get(r pageRequest) (*page, error) {
	p, _, _ := all.join(&r, false)
	if p == nil {
		var err error
		if p, err = all.joinOrRead(&r); err != nil {
			return nil, err
		}
	}
	if <-p.done; p.err != nil {
		all.release(p)
		return nil, p.err
	}
	return p, nil
}

// joinOrRead waits for the payer before there is a read to join, so that nobody waits for another's allowance.
func (all *pages) joinOrRead(r *pageRequest) (*page, error) {
	end, err := r.payer.BeginRead()
	if err != nil {
		return nil, err
	}
	defer end()
	p, previous, isNew := all.join(r, true)
	if isNew {
		all.begin(p, previous)
		defer all.finish(p, time.Now())
		p.err = r.fetch(p)
		p.readAt = time.Now()
		r.payer.ChargeRead(p.work())
	}
	return p, nil
}

// join finds a read that serves the request. With orAdd it adds one if there is none, which the caller must begin and finish.
func (all *pages) join(r *pageRequest, orAdd bool) (p, previous *page, isNew bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch p = all.newest[r.pageKey]; {
	case p != nil && p.begun == 0:
		p.through = max(p.through, r.through)
	case p != nil && p.begun > r.since && p.through >= r.through:
	case orAdd:
		added := &page{key: r.pageKey, through: r.through, users: 1, done: make(chan struct{}), err: errReadFailed}
		all.newest[r.pageKey] = added
		return added, p, true
	default:
		return nil, nil, false
	}
	if p.users, p.shared = p.users+1, true; p.unused != nil {
		all.unused.Remove(p.unused)
		p.unused = nil
		all.queues.CountShared(p.bytes)
	}
	return p, nil, false
}

// begin waits for the previous read of the same page, for its cooldown, and for memory.
func (all *pages) begin(p, previous *page) {
	if previous != nil {
		<-previous.done
		time.Sleep(time.Until(previous.cooldownUntil))
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for !all.makeRoom(engine.PageBytes) && all.bytes+all.reading > 0 {
		all.room.Wait()
	}
	all.reading++
	p.begun = all.now()
	all.room.Signal()
}

func (all *pages) finish(p *page, begun time.Time) {
	all.grow(p, p.size())
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.reading--; p.shared {
		p.cooldownUntil = time.Now().Add(min(cooldownFactor*time.Since(begun), maxCooldown))
	}
	if p.err != nil {
		all.unlist(p)
	}
	close(p.done)
	all.room.Signal()
}

// grow counts more memory for a page that is in use.
func (all *pages) grow(p *page, bytes int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	p.bytes, all.bytes = p.bytes+bytes, all.bytes+bytes
	all.queues.CountShared(bytes)
}

func (p *page) size() int {
	size := pageOverhead
	for i := range p.Messages {
		size += estimateSize(&p.Messages[i], engine.Name{})
	}
	for i := range p.entries {
		size += entrySize(&p.entries[i])
	}
	return size
}

func (all *pages) release(p *page) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if p.users--; p.users > 0 {
		return
	}
	all.queues.CountShared(-p.bytes) // it is held for no client now
	if p.unused, p.unusedSince = all.unused.PushBack(p), time.Now(); all.unused.Len() == 1 {
		all.expiry.Reset(pageTTL)
	}
	all.makeRoom(0)
	all.room.Signal()
}

// makeRoom gives up unused pages until so many more bytes fit, and reports whether they do.
func (all *pages) makeRoom(bytes int) bool {
	limit := maxPageMemory
	if budget := int(all.queues.Limits().MaxMemory); budget > 0 {
		limit = min(limit, budget/8)
	}
	for all.bytes+all.reading*engine.PageBytes+bytes > limit {
		if all.unused.Len() == 0 {
			return false
		}
		all.forgetOldest()
	}
	return true
}

func (all *pages) expire(age time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for all.unused.Len() > 0 {
		if left := age - time.Since(all.unused.Front().Value.(*page).unusedSince); left > 0 {
			all.expiry.Reset(max(left, pageTTL/8))
			return
		}
		all.forgetOldest()
	}
	all.expiry.Stop()
}

func (all *pages) forgetOldest() {
	p := all.unused.Remove(all.unused.Front()).(*page)
	all.unlist(p)
	all.bytes -= p.bytes
}

func (all *pages) unlist(p *page) {
	if all.newest[p.key] == p {
		delete(all.newest, p.key)
	}
}
