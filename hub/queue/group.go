package queue

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const checkEvery = 100 * time.Millisecond

// A Group is a node's queues: their limits, and the memory that they hold together.
type Group struct {
	limits  atomic.Pointer[Limits]
	step    atomic.Int64
	started time.Time
	written func(time.Duration)
	budget  budget
	turns   chan struct{} // taken by the feeds that are writing a large page

	rounds       rounds
	compressors  chan struct{} // taken while one is in use, since each is large
	uncompressed atomic.Int64  // bytes in the pieces that wait for one
	pages        compressedPages

	closed     chan struct{}
	background sync.WaitGroup
}

// NewGroup starts a group. written is told how long each Sample took to reach the kernel, and must not block.
func NewGroup(limits Limits, written func(time.Duration)) *Group {
	g := &Group{started: time.Now(), written: written, closed: make(chan struct{}),
		budget: budget{holders: map[*Queue]struct{}{}, holdings: map[*Holding]struct{}{}}, turns: make(chan struct{}, 4*runtime.GOMAXPROCS(0))}
	g.compressors = make(chan struct{}, 2+runtime.GOMAXPROCS(0))
	g.SetLimits(limits)
	g.background.Go(func() {
		// The soft clocks must go off whether or not more messages come.
		for ticks := time.Tick(checkEvery); ; g.enforce() {
			select {
			case <-ticks:
				g.pages.expire()
			case <-g.closed:
				return
			}
		}
	})
	return g
}

// Close stops the group. Its queues must have been discarded.
func (g *Group) Close() {
	close(g.closed)
	g.background.Wait()
}

// Limits returns the limits in force. They must not be changed.
func (g *Group) Limits() *Limits { return g.limits.Load() }

// SetLimits binds open queues too. Running soft clocks keep their start.
func (g *Group) SetLimits(limits Limits) {
	step := Size(maxBatch)
	for _, limit := range []Size{limits.Buffer.Hard, limits.Buffer.Soft, limits.MaxMemory} {
		if limit > 0 {
			step = max(min(step, limit/16), 1)
		}
	}
	g.step.Store(int64(step))
	g.limits.Store(&limits)
	g.enforce()
}

// Step returns how many bytes to add to a queue at a time. It shrinks with the limits, so that no addition of ours trips one.
func (g *Group) Step() int { return int(g.step.Load()) }

// now is the group's monotonic clock. It never reads 0, which stands for no time.
func (g *Group) now() time.Duration { return time.Since(g.started) + 1 }

// Usage returns the backlogs of the queues that are behind, summed, and the memory that counts against Limits.MaxMemory.
func (g *Group) Usage() (queuedBytes int, heldBytes int64) {
	for _, q := range g.budget.list() {
		queuedBytes += q.Backlog().Bytes
	}
	return queuedBytes, g.budget.used.Load()
}
