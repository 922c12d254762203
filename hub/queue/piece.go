package queue

import (
	"math/rand/v2"
	"slices"
	"sync"
)

const (
	// So many bytes may wait for the compressors, or an eighth of the memory budget. Further pieces go as they are.
	maxUncompressed = 8 << 20
	// readerOverhead is what counts for each slot that waits with them.
	readerOverhead = 160
)

// A piece is consecutive deliveries, which are compressed together, once, for the queues that have had exactly those.
// So what a reader is sent never depends on a message that it did not get.
type piece struct {
	previous *piece // all but the last, or nil
	last     Delivery
	size     int
	round    uint64

	mu      sync.Mutex
	waiting []reader // while it is being compressed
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

// with returns a piece that is longer by one delivery. It takes nil for none.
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

// request returns the frames, which are nil if the piece is to go uncompressed, or arranges to fill the reader's slot later.
func (p *piece) request(r reader) (frames *Chunk, later bool) {
	if p.size < worthCompressing {
		return nil, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done {
		return p.frames, false
	}
	g := r.queue.group
	if len(p.waiting) == 0 {
		if waiting := g.uncompressed.Load(); waiting >= maxUncompressed || g.Limits().MaxMemory.Reached(8*int(waiting)) {
			return nil, false
		}
		g.countUncompressed(p.size)
		g.background.Go(func() { p.serve(g) })
	}
	g.countUncompressed(readerOverhead)
	p.waiting = append(p.waiting, r)
	return nil, true
}

func (g *Group) countUncompressed(bytes int) {
	g.uncompressed.Add(int64(bytes))
	g.Share(bytes)
}

// serve runs under no lock.
func (p *piece) serve(g *Group) {
	frames, readers := p.compress()
	for _, r := range readers {
		r.change(func() { r.queue.place(r.slot, frames) })
	}
	g.countUncompressed(-p.size - len(readers)*readerOverhead)
	g.Evict()
}

// compress returns the readers that have waited. If none of them may have it compressed, a later one still can.
func (p *piece) compress() (frames *Chunk, readers []reader) {
	for asked := 0; ; asked++ {
		p.mu.Lock()
		if readers = p.waiting; asked == len(readers) {
			p.waiting = nil
			p.mu.Unlock()
			return nil, readers
		}
		p.mu.Unlock()
		if q := readers[asked].queue; q.mayCompress() {
			frames = q.compress(p.deliveries())
			break
		}
	}
	p.mu.Lock()
	readers, p.waiting, p.frames, p.done = p.waiting, nil, frames, true
	p.mu.Unlock()
	// Over time that is an equal share each, without a charge for each.
	readers[rand.IntN(len(readers))].queue.chargeCompression(p.size)
	return frames, readers
}
