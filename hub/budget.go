package hub

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The slow-socket rules. A queue whose socket takes all that it is offered is outside them and
// pays nothing for them: whatever it holds is our own lag, which the gate bounds.

// A budget is the memory held for sessions that are behind.
type budget struct {
	used     atomic.Int64
	evicting sync.Mutex

	mu      sync.Mutex
	holders map[*Queue]struct{} // those whose extra is not 0
}

func (b *budget) list() []*Queue {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.holders))
}

// pin counts a chunk as held for this queue. However many queues pin it, its bytes count once.
func (q *Queue) pin(c *chunk) {
	q.charge(slotSize)
	if !c.static && c.pins.Add(1) == 1 {
		q.hub.budget.used.Add(int64(len(c.bytes) + chunkOverhead))
	}
}

func (q *Queue) unpin(c *chunk) {
	if !c.static && c.pins.Add(-1) == 0 {
		q.hub.budget.used.Add(-int64(len(c.bytes) + chunkOverhead))
	}
	q.charge(-slotSize)
}

// charge counts memory that this queue alone holds.
func (q *Queue) charge(bytes int) {
	b := &q.hub.budget
	b.used.Add(int64(bytes))
	held := q.extra > 0
	if q.extra += bytes; held == (q.extra > 0) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if held {
		delete(b.holders, q)
	} else {
		b.holders[q] = struct{}{}
	}
}

// HoldInput says how many bytes of unfinished input are being held for the connection.
func (q *Queue) HoldInput(bytes int) {
	q.mu.Lock()
	if !q.discarded {
		q.holdInput(bytes)
	}
	q.mu.Unlock()
	q.hub.evict()
}

func (q *Queue) holdInput(bytes int) {
	q.charge(bytes - q.input)
	q.input = bytes
}

// overdue returns the bytes that the hard and soft limits look at.
func (q *Queue) overdue() (bytes int) {
	if q.behind || q.reserved > 0 {
		bytes = q.size - min(q.excused, q.excusedAhead)
	}
	if q.lossy != nil {
		bytes += q.lossy.size
	}
	return bytes
}

// checkLimits applies the hard limit, and starts or clears the soft clock.
func (q *Queue) checkLimits() {
	limit, bytes := q.hub.limits.Load().Buffer, q.overdue()
	switch {
	case limit.Hard.reached(bytes):
		q.drop(HardLimit)
	case !limit.Soft.reached(bytes):
		q.softSince = 0
	case q.softSince == 0:
		q.softSince = q.hub.now()
	}
}

func (q *Queue) drop(limit Limit) {
	if !q.closed {
		go q.outlet.Dropped(limit, q.overdue())
	}
	q.discard()
}

// A Backlog is how far a queue is behind.
type Backlog struct {
	Bytes    int
	OverSoft time.Duration // for how long it has been at or above the soft limit, or 0
}

// Backlog returns the queue's present state.
func (q *Queue) Backlog() Backlog {
	q.mu.Lock()
	defer q.mu.Unlock()
	backlog := Backlog{Bytes: q.overdue()}
	if q.softSince != 0 {
		backlog.OverSoft = max(q.hub.now()-q.softSince, 1)
	}
	return backlog
}

// enforce applies every rule to every queue that is behind.
func (h *Hub) enforce() {
	grace := time.Duration(h.limits.Load().Buffer.SoftSeconds) * time.Second
	for _, q := range h.budget.list() {
		q.mu.Lock()
		if q.checkLimits(); q.softSince != 0 && h.now()-q.softSince > grace {
			q.drop(SoftLimit)
		}
		q.mu.Unlock()
	}
	h.evict()
}

// evict drops the sessions that hold most, if the budget is spent. The caller holds no lock.
func (h *Hub) evict() {
	limit := int64(h.limits.Load().MaxMemory)
	if limit == 0 || h.budget.used.Load() < limit {
		return
	}
	h.budget.evicting.Lock()
	defer h.budget.evicting.Unlock()
	if h.budget.used.Load() < limit {
		return
	}
	type holder struct {
		queue *Queue
		bytes int
	}
	var holders []holder
	for _, q := range h.budget.list() {
		q.mu.Lock()
		holders = append(holders, holder{q, q.overdue() + min(q.excused, q.excusedAhead) + q.extra})
		q.mu.Unlock()
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })

	// Going a little below the limit keeps thousands of small holders from being ranked anew for each one.
	for _, holder := range holders {
		if h.budget.used.Load() < limit-limit/64 {
			break
		}
		holder.queue.mu.Lock()
		holder.queue.drop(MemoryLimit)
		holder.queue.mu.Unlock()
	}
}
