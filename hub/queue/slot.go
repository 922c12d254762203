package queue

// A Slot is a place in a queue for what is not ready yet, such as a reply that must precede what its command causes.
// All that is added to the queue later waits until the slot is closed.
type Slot struct {
	open           bool
	previous, next *Slot
	after          buffer // up to the next slot
	feed           *Feed  // that fills it, if any
	gathering
}

// slotList is a queue's open slots, in order.
type slotList struct{ first, last *Slot }

// Reserve opens a slot at the end of the queue.
func (q *Queue) Reserve() *Slot {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.reserve()
}

func (q *Queue) reserve() *Slot {
	if q.closed {
		return &Slot{}
	}
	q.endGathering()
	s := q.appendSlot()
	q.releaseProducers()
	return s
}

func (q *Queue) appendSlot() *Slot {
	s := &Slot{open: true, previous: q.slots.last}
	if q.slots.last = s; s.previous == nil {
		q.slots.first = s
	} else {
		s.previous.next = s
	}
	return s
}

// blocked reports whether the output waits for a slot that may be waiting for the network. A piece is our own lag.
func (q *Queue) blocked() bool { return q.slots.first != nil && q.slots.first.piece == nil }

// bufferAfter returns what follows a slot or, for nil, the start of the queue.
func (q *Queue) bufferAfter(s *Slot) *buffer {
	if s == nil {
		return &q.sendable
	}
	return &s.after
}

// Put adds whole frames, or nothing, to one of the queue's slots. It keeps them.
func (q *Queue) Put(s *Slot, frames []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.put(s, frames)
	q.added(urgent)
}

func (q *Queue) put(s *Slot, frames []byte) {
	if s.open && len(frames) > 0 {
		q.pushFrames(q.bufferAfter(s.previous), NewChunk(frames, true))
	}
}

// PutDelivery is Put for stored messages. It is called under no lock.
func (q *Queue) PutDelivery(s *Slot, d *Delivery) {
	push := q.prepareStored(d)
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.open {
		push(q, q.bufferAfter(s.previous))
		q.added(urgent)
	}
}

// Fill is Put, and closes the slot.
func (q *Queue) Fill(s *Slot, frames []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.put(s, frames)
	q.closeSlot(s)
}

func (q *Queue) closeSlot(s *Slot) {
	if s.open {
		q.removeSlot(s)
		q.added(urgent)
		q.startFeeding()
	}
}

// removeSlot joins what is behind a slot to what is before it.
func (q *Queue) removeSlot(s *Slot) {
	before := q.bufferAfter(s.previous)
	q.sealBatch(before)
	q.sealBatch(&s.after)
	for !s.after.chunks.empty() {
		before.chunks.push(s.after.chunks.pop())
	}
	before.size, before.block = before.size+s.after.size, nil
	q.unlink(s)
}

// dropFrom closes a slot and the later ones, and gives up all that waits behind them. For nil it does nothing.
func (q *Queue) dropFrom(first *Slot) {
	for first != nil && first.open {
		s := q.slots.last
		for !s.after.chunks.empty() {
			if c := s.after.chunks.pop(); q.behind {
				q.unpin(c)
			}
		}
		q.size -= s.after.size
		if q.unlink(s); s.feed != nil {
			s.feed.end()
		}
	}
}

func (q *Queue) unlink(s *Slot) {
	if s.open = false; s.previous == nil {
		q.slots.first = s.next
	} else {
		s.previous.next = s.next
	}
	if s.next == nil {
		q.slots.last = s.previous
	} else {
		s.next.previous = s.previous
	}
}
