package queue

// Stored messages need no gathering: whoever reads a page has many at once, and can wait while they are compressed.

// A deferred is stored messages that are compressed once the queue's lock is released. A slot keeps their place.
type deferred struct {
	slot  *Slot
	parts []*Delivery
	size  int
}

// pushStored adds stored messages at the end of the queue, within a write of a feed that has no slot.
// The buffer that the write was given may then no longer be the tail.
func (f *Feed) pushStored(d *Delivery) {
	q := f.queue
	if d.Compression == Uncompressed {
		q.pushDelivery(q.tail(), d)
		return
	}
	if len(f.deferred) == 0 || !f.deferred[len(f.deferred)-1].takes(q, d) {
		f.deferred = append(f.deferred, deferred{slot: q.reserve()})
	}
	last := &f.deferred[len(f.deferred)-1]
	last.parts, last.size = append(last.parts, d), last.size+d.Size
}

func (d *deferred) takes(q *Queue, next *Delivery) bool {
	return q.slots.last == d.slot && d.slot.after.chunks.empty() && d.size+next.Size <= q.group.Step()
}

func (f *Feed) deferredBytes() (bytes int) {
	for _, d := range f.deferred {
		bytes += d.size
	}
	return bytes
}

func (f *Feed) fill(s *Slot, push func(*Queue, *buffer)) {
	q := f.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if before := q.size; s.open {
		push(q, q.bufferAfter(s.previous))
		f.window().add(q, q.size-before, q.size)
		q.closeSlot(s)
	}
}

// prepareStored compresses stored messages, if that is wanted, and returns the function that adds them to a buffer.
// It is called under no lock.
func (q *Queue) prepareStored(deliveries ...*Delivery) (push func(*Queue, *buffer)) {
	var frames *Chunk
	if deliveries[0].Compression != Uncompressed {
		frames = q.group.pages.get(q, deliveries)
	}
	return func(q *Queue, b *buffer) { q.pushCompressed(b, frames, func() []*Delivery { return deliveries }) }
}
