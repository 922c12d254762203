package queue

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// What the budget counts for a chunk beyond its bytes, and for each queue's reference to it.
const (
	chunkOverhead = 32
	referenceSize = 9
)

// usage is one queue's standing under the rules.
type usage struct {
	own       int           // what the budget counts for this queue alone
	softSince time.Duration // when the soft limit was reached, or 0
}

// A budget is the memory held for clients.
type budget struct {
	used     atomic.Int64
	evicting sync.Mutex

	mu       sync.Mutex
	holders  map[*Queue]struct{}   // those whose usage.own is not 0
	holdings map[*Holding]struct{} // those that are not empty
}

func (b *budget) list() []*Queue {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.holders))
}

// pin counts a chunk as held for this queue. However many queues pin it, its bytes count once.
func (q *Queue) pin(c *Chunk) {
	q.charge(referenceSize)
	if !c.static && c.pins.Add(1) == 1 {
		q.group.budget.used.Add(int64(len(c.bytes) + chunkOverhead))
	}
}

func (q *Queue) unpin(c *Chunk) {
	if !c.static && c.pins.Add(-1) == 0 {
		q.group.budget.used.Add(-int64(len(c.bytes) + chunkOverhead))
	}
	q.charge(-referenceSize)
}

// charge counts memory that this queue alone holds.
func (q *Queue) charge(bytes int) {
	b := &q.group.budget
	b.used.Add(int64(bytes))
	held := q.usage.own > 0
	if q.usage.own += bytes; held == (q.usage.own > 0) {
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
	if bytes = min(bytes, math.MaxInt32); bytes == int(q.input.Load()) {
		return
	}
	q.mu.Lock()
	if !q.discarded {
		q.holdInput(bytes)
	}
	q.mu.Unlock()
	q.group.Evict()
}

func (q *Queue) holdInput(bytes int) { q.charge(bytes - int(q.input.Swap(int32(bytes)))) }

// held returns the memory that the queue has a share in.
func (q *Queue) held() int {
	bytes := q.backlog() + q.usage.own
	if first := q.slots.first; first != nil && first.feed != nil {
		for _, page := range first.feed.pinned {
			bytes += len(page.bytes)
		}
	}
	return bytes
}
