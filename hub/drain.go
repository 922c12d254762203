package hub

// The writer's side of a Queue, and the ways in which a queue ends.

// maxRest is the most that a discarded queue keeps in order to end on a whole frame.
const maxRest = 512 << 10

// Unsent appends the next bytes to dst, as far as it has room and until they reach maxBytes.
// The writer must answer with Sent, also when there are none.
func (q *Queue) Unsent(dst [][]byte, maxBytes int) [][]byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lossy != nil {
		q.admitWaiting()
	}
	// A batch behind a long backlog stays open, since its turn has not come.
	if q.size-q.batchSize < maxBytes {
		q.sealBatch()
	}
	skip := q.offset
	for c := range q.chunks.all() {
		if c == unfilled || len(dst) == cap(dst) || q.offered >= maxBytes {
			break
		}
		if piece := c.bytes[skip:]; len(piece) > 0 {
			piece = piece[:min(len(piece), maxBytes-q.offered)]
			dst = append(dst, piece)
			q.offered += len(piece)
		}
		skip = 0
	}
	return dst
}

// Sent says how many of the bytes from Unsent the kernel took. It reports whether
// Unsent has more; if not, the outlet is woken when it does.
func (q *Queue) Sent(n int) (more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.offered = 0
	q.size -= n
	q.debt -= n
	q.offset += n
	q.excusedAhead = max(q.excusedAhead-n, 0)
	for !q.chunks.empty() {
		c := *q.chunks.front()
		if c == unfilled || q.offset < len(c.bytes) {
			break
		}
		q.chunks.pop()
		q.offset -= len(c.bytes)
		q.debt -= slotDebt
		q.midFrame = !c.endsFrame
		if q.behind {
			q.unpin(c)
		}
		q.recycle(c)
	}
	q.midFrame = q.midFrame || q.offset > 0
	q.debt = max(q.debt, 0)

	if q.sampledAhead > 0 {
		if q.sampledAhead -= n; q.sampledAhead <= 0 {
			q.hub.options.Written(q.hub.now() - q.sampledAt)
		}
	}
	more = !q.chunks.empty() && (*q.chunks.front() != unfilled || q.chunks.front() == q.opening)
	if q.lossy != nil {
		more = q.lossy.sent(n) || more
	}
	if !more {
		q.urgency = asleep
	}
	if q.behind {
		q.advanced = q.advanced || n > 0
		q.behind = more || !q.chunks.empty()
		q.checkLimits()
	}
	if q.chunks.empty() {
		q.debt = 0
	}
	q.updateLag()
	return more
}

// SetStalled says that the socket has begun, or ceased, to refuse bytes. The outlet is not woken in between.
func (q *Queue) SetStalled(stalled bool) {
	q.mu.Lock()
	q.stalled = stalled
	if stalled && !q.behind && !q.discarded && !q.chunks.empty() {
		q.behind = true
		for c := range q.chunks.all() {
			q.pin(c)
		}
		q.checkLimits()
	}
	q.updateLag()
	q.mu.Unlock()
	q.hub.evict()
}

// Empty reports whether all has been sent.
func (q *Queue) Empty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.chunks.empty()
}

// Advanced reports whether the socket has taken bytes from a backlog since the last call.
func (q *Queue) Advanced() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	advanced := q.advanced
	q.advanced = false
	return advanced
}

// sample times the delivery that was queued last, unless one is being timed already.
func (q *Queue) sample() {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.sampledAhead > 0 || q.closed:
	case q.size == 0:
		q.hub.options.Written(0)
	default:
		q.sampledAt, q.sampledAhead = q.hub.now(), q.size
	}
}

func (q *Queue) close() {
	if q.closed {
		return
	}
	if q.lossy != nil {
		for l := range q.lossy.subscriptions {
			l.end(false)
		}
	}
	q.sealBatch()
	q.closed = true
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
	var rest chunkList
	size, whole := -q.offset, !q.midFrame
	for cut := false; !q.chunks.empty(); {
		c := q.chunks.pop()
		if q.behind {
			q.unpin(c)
		}
		if cut = cut || c == unfilled || size >= q.offered && (whole || size+len(c.bytes) > maxRest); !cut {
			rest.push(c)
			size, whole = size+len(c.bytes), c.endsFrame
		}
	}
	if rest.empty() {
		size, q.offset = 0, 0
	}
	q.chunks, q.size, q.torn = rest, size, !whole || size > maxRest
	q.behind, q.discarded, q.reserved, q.softSince, q.sampledAhead = false, true, 0, 0, 0
	q.holdInput(0)
	q.updateLag()
}
