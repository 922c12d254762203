package queue

import (
	"time"
)

// The slow-socket rules. A queue whose socket takes all that it is offered, and that has no open slot,
// is outside them and pays nothing for them: whatever it holds is our own lag, which backpressure bounds.

// backlog returns the bytes that the hard and soft limits look at.
func (q *Queue) backlog() (bytes int) {
	if q.behind || q.blocked() {
		if bytes = q.size; q.feeds != nil {
			// We chose the size of the pages under way, and a reader that is dropped for it would be dropped at every try.
			bytes += q.feeds.waitingBytes - min(q.feeds.inSlots.unsent(q)+q.feeds.amongLive.unsent(q), q.size)
		}
	}
	if q.latest != nil {
		bytes += q.latest.size
	}
	return bytes
}

// checkLimits applies the hard limit, and starts or clears the soft clock.
func (q *Queue) checkLimits() {
	limit, bytes := q.group.limits.Load().Buffer, q.backlog()
	switch {
	case limit.Hard.Reached(bytes):
		q.drop(HardLimit)
	case !limit.Soft.Reached(bytes):
		q.usage.softSince = 0
	case q.usage.softSince == 0:
		q.usage.softSince = q.group.now()
	}
}

func (q *Queue) drop(limit Limit) {
	if !q.closed {
		bytes := q.backlog()
		q.AfterFunc(0, func() { q.owner.Dropped(limit, bytes) })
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
	backlog := Backlog{Bytes: q.backlog()}
	if q.usage.softSince != 0 {
		backlog.OverSoft = max(q.group.now()-q.usage.softSince, 1)
	}
	return backlog
}

// enforce applies every rule to every queue that is behind.
func (g *Group) enforce() {
	grace := time.Duration(g.limits.Load().Buffer.SoftSeconds) * time.Second
	for _, q := range g.budget.list() {
		q.mu.Lock()
		if q.checkLimits(); q.usage.softSince != 0 && g.now()-q.usage.softSince > grace {
			q.drop(SoftLimit)
		}
		q.mu.Unlock()
	}
	g.Evict()
}

// SetStalled says that the socket has begun, or ceased, to refuse bytes. The writer is not woken in between.
func (q *Queue) SetStalled(stalled bool) {
	defer q.group.Evict()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stalled = stalled; stalled {
		q.fallBehind()
	}
}

// fallBehind brings the queue under the slow-socket rules, until it is next empty.
func (q *Queue) fallBehind() {
	if !q.behind && !q.discarded && !q.empty() {
		q.behind = true
		for c := range q.sendable.chunks.all() {
			q.pin(c)
		}
		for s := q.slots.first; s != nil; s = s.next {
			for c := range s.after.chunks.all() {
				q.pin(c)
			}
		}
		q.checkLimits()
	}
	q.releaseProducers()
}
