package queue

import (
	"math/rand/v2"
	"slices"
	"sync"
)

const (
	// So many bytes may wait for the compressors, or an eighth of the memory budget. Further pieces go as they are.
	maxUncompressed = 8 << 20
	// waiterOverhead is what counts for each slot that waits with them.
	waiterOverhead = 160
)

// A piece is consecutive deliveries, which are compressed together, once, for the queues that have had exactly those.
// So what a reader is sent never depends on a message that it did not get.
type piece struct {
	previous *piece // all but the last, or nil
	last     Delivery
	size     int
	round    uint64

	mu      sync.Mutex
	waiting []waiter // while it is being compressed
	done    bool
	frames  *Chunk // nil if compressing gains nothing
}

// newPiece returns one that no other queue has.
func newPiece(deliveries []Delivery) (p *piece) {
	for _, d := range deliveries {
		p = p.with(d)
	}
	return p
}

// with returns a piece that is longer by one delivery. It may be called on nil, for none.
func (p *piece) with(d Delivery) *piece {
	longer := &piece{previous: p, last: d, size: d.Size}
	if p != nil {
		longer.size += p.size
	}
	return longer
}

func (p *piece) deliveries() (list []*Delivery) {
	for ; p != nil; p = p.previous {
		list = append(list, &p.last)
	}
	slices.Reverse(list)
	return list
}

// request returns the frames, which are nil if the piece is to go uncompressed, or arranges to fill the waiter's slot later.
func (p *piece) request(w waiter) (frames *Chunk, later bool) {
	if p.size < minCompressSize {
		return nil, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done {
		return p.frames, false
	}
	g := w.queue.group
	if len(p.waiting) == 0 {
		if waiting := g.uncompressed.Load(); waiting >= maxUncompressed || g.Limits().MaxMemory.Reached(8*int(waiting)) {
			return nil, false
		}
		g.countUncompressed(p.size)
		g.background.Go(func() { p.compressAndPlace(g) })
	}
	g.countUncompressed(waiterOverhead)
	p.waiting = append(p.waiting, w)
	return nil, true
}

func (g *Group) countUncompressed(bytes int) {
	g.uncompressed.Add(int64(bytes))
	g.CountShared(bytes)
}

// compressAndPlace runs under no lock.
func (p *piece) compressAndPlace(g *Group) {
	frames, waiters := p.compress()
	for _, w := range waiters {
		w.change(func() { w.queue.place(w.slot, frames) })
	}
	g.countUncompressed(-p.size - len(waiters)*waiterOverhead)
	g.Evict()
}

// compress also returns the waiters. If none of them has the allowance, they get no frames, and a later one may still have it compressed.
func (p *piece) compress() (frames *Chunk, waiters []waiter) {
	for asked := 0; ; asked++ {
		p.mu.Lock()
		if waiters = p.waiting; asked == len(waiters) {
			p.waiting = nil
			p.mu.Unlock()
			return nil, waiters
		}
		p.mu.Unlock()
		if q := waiters[asked].queue; q.mayCompress() {
			frames = q.compress(p.deliveries())
			break
		}
	}
	p.mu.Lock()
	waiters, p.waiting, p.frames, p.done = p.waiting, nil, frames, true
	p.mu.Unlock()
	// One waiter, at random, pays for all. Over time their shares are equal, at the cost of one charge.
	waiters[rand.IntN(len(waiters))].queue.chargeCompression(p.size)
	return frames, waiters
}
