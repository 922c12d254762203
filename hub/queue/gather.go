package queue

import (
	"sync"
	"sync/atomic"
	"time"
)

// A small message does not compress alone, and a compressor for each reader would cost more than all else that we do.
// So deliveries that are to be compressed gather in a slot at the end of each queue, as a piece, and all the
// queues that have had the same deliveries point to the same piece. Anything else that is queued ends the
// gathering, which keeps the order. So does the end of a round, at one moment for all, which keeps the pieces alike.

const (
	// A round ends this long after the one before it, so that is the longest that a delivery waits.
	roundLength = 50 * time.Millisecond
	// The first after a pause waits only for the rest of a burst.
	shortestRound = 2 * time.Millisecond
)

// Compression says whether a Delivery is compressed. Only a Framing that has Compress may be given one that is.
type Compression uint8

// The kinds of compression.
const (
	Uncompressed Compression = iota
	Gathered                 // with those that follow it
	Alone                    // at once, since it is large enough
)

// gathering is the part of a Slot that stands for a piece.
type gathering struct {
	piece    *piece // nil in any other slot
	growing  bool   // it is the last slot, and nothing is behind it
	values   bool   // it counts in the flight
	admitted bool   // its values had been waiting
}

// successors are the pieces that end in one delivery, by the piece before it.
type successors struct {
	round  uint64
	recent *piece
	others map[*piece]*piece
}

// Detached returns a copy that can be kept without keeping the pieces that the delivery has joined.
func (d *Delivery) Detached() Delivery {
	copied := *d
	copied.successors = nil
	return copied
}

// after returns the piece that consists of previous, which may be nil, and the delivery.
func (d *Delivery) after(previous *piece) *piece {
	s := d.successors
	if s.recent != nil {
		if s.recent.previous == previous {
			return s.recent
		}
		if s.others == nil {
			s.others = map[*piece]*piece{}
		}
		s.others[s.recent.previous] = s.recent
	}
	if s.recent = s.others[previous]; s.recent == nil {
		s.recent = previous.with(d.Detached())
		s.recent.round = s.round
	}
	return s.recent
}

// pushLive adds a delivery at the end of the queue, and returns how that should wake the writer.
func (q *Queue) pushLive(d *Delivery) urgency {
	if d.Compression != Uncompressed {
		q.gather(d, false)
		return asleep
	}
	q.pushDelivery(q.tail(), d)
	return woken
}

func (q *Queue) gather(d *Delivery, values bool) {
	if d.successors == nil {
		d.successors = &successors{round: q.group.rounds.number.Load()}
	}
	s := q.growingSlot()
	if s != nil && (d.Compression == Alone || s.piece.round != d.successors.round || s.piece.size+d.Size > q.group.Step()) {
		q.endGathering()
		s = nil
	}
	if s == nil {
		s = q.appendSlot()
		if s.growing = true; d.Compression != Alone {
			q.group.rounds.add(waiter{q, s})
		}
	}
	if s.piece, s.values = d.after(s.piece), s.values || values; d.Compression == Alone {
		q.endGathering()
	}
}

// growingSlot returns nil if there is none.
func (q *Queue) growingSlot() *Slot {
	if s := q.slots.last; s != nil && s.growing {
		return s
	}
	return nil
}

// aheadOfGathering is tail for a ping. One that ended the gathering would give this reader pieces of its own.
func (q *Queue) aheadOfGathering() *buffer {
	if s := q.growingSlot(); s != nil {
		return q.bufferAfter(s.previous)
	}
	return q.tail()
}

// endGathering has the growing slot filled, if there is one: now, or else once its piece is compressed.
func (q *Queue) endGathering() {
	if s := q.growingSlot(); s != nil {
		s.growing = false
		if frames, later := s.piece.request(waiter{q, s}); !later {
			q.place(s, frames)
		}
	}
}

// place puts a slot's piece in its stead: as these frames, or uncompressed if they are nil.
func (q *Queue) place(s *Slot, frames *Chunk) {
	before := q.size
	if b := q.bufferAfter(s.previous); frames == nil && s.piece.previous == nil {
		q.pushDelivery(b, &s.piece.last)
	} else {
		q.pushCompressed(b, frames, s.piece.deliveries)
	}
	if s.after.chunks.empty() {
		q.unlink(s) // an open batch can go on
	} else {
		q.removeSlot(s)
	}
	if s.piece = nil; s.admitted { // the round may keep the slot for a while
		q.latest.compressing = false
		q.latest.admitted.add(q, q.size-before, q.size)
	}
	if s.values && !q.closed {
		q.countValues(q.size - before)
	}
	q.wake(woken)
}

// A waiter is a queue, and the slot in it that waits for a piece.
type waiter struct {
	queue *Queue
	slot  *Slot
}

// change runs do, unless the slot has been closed.
func (w waiter) change(do func()) {
	q := w.queue
	defer q.Recover()
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.slot.open {
		do()
		q.added(asleep)
		q.releaseProducers()
		q.startFeeding()
	}
}

// rounds end the gathering in all of a group's queues together.
type rounds struct {
	number atomic.Uint64

	mu      sync.Mutex
	waiters []waiter
	ended   time.Time
}

func (all *rounds) add(w waiter) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.waiters = append(all.waiters, w); len(all.waiters) == 1 {
		time.AfterFunc(max(roundLength-time.Since(all.ended), shortestRound), all.end)
	}
}

func (all *rounds) end() {
	all.mu.Lock()
	waiters := all.waiters
	all.waiters, all.ended = nil, time.Now()
	all.number.Add(1)
	all.mu.Unlock()
	for _, w := range waiters {
		w.change(func() {
			if w.slot.growing {
				w.queue.endGathering()
			}
		})
	}
}
