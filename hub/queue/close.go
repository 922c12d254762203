package queue

// maxRemainder is the most that a discarded queue keeps in order to end on a whole frame.
const maxRemainder = 512 << 10

// Finish queues the last frame of all, even on a closed queue, unless it has had one.
// It reports false, and does nothing, if a frame before it had to be cut short.
func (q *Queue) Finish(frame []byte) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.close(); !q.truncated && !q.finished {
		q.finished = true
		q.push(q.tail(), NewChunk(frame, true))
		q.wake(urgent)
	}
	return !q.truncated
}

func (q *Queue) close() {
	if q.closed {
		return
	}
	q.closed = true
	if q.latest != nil {
		for l := range q.latest.subscriptions {
			l.end(false)
		}
	}
	// What waits behind stored pages that will never be sent would come after a hole.
	q.dropFrom(q.firstFedSlot())
	q.sealBatch(q.tail())
}

// Discard ends the queue at once, and gives up what it holds.
func (q *Queue) Discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.discard()
}

// discard keeps only the end of the frame that is on its way, so that a close frame can follow.
func (q *Queue) discard() {
	if q.discarded {
		return
	}
	q.close()
	q.dropFrom(q.slots.first)
	q.sealBatch(&q.sendable)
	var kept chunkList
	p := &q.progress
	size, whole := -int(p.offset), !q.midFrame
	for cut := false; !q.sendable.chunks.empty(); {
		c := q.sendable.chunks.pop()
		if q.behind {
			q.unpin(c)
		}
		if cut = cut || size >= int(p.offered) && (whole || size+len(c.bytes) > maxRemainder); !cut {
			kept.push(c)
			size, whole = size+len(c.bytes), c.endsFrame
		}
	}
	if kept.empty() {
		size, p.offset = 0, 0
	}
	q.sendable, q.size, q.truncated = buffer{chunks: kept, size: size}, size, !whole || size > maxRemainder
	q.behind, q.discarded, q.usage.softSince, p.sample = false, true, 0, nil
	q.holdInput(0)
	q.releaseProducers()
}
