package queue

import "time"

// progress is how far the writer has got.
type progress struct {
	sent    int64   // bytes, in all
	offset  int32   // of those, in the first chunk
	offered int32   // bytes that the writer has been shown and not yet answered for
	sample  *sample // the delivery that is being timed, or nil
}

type sample struct {
	end      int64 // what progress.sent is once it is out
	queuedAt time.Duration
}

// Unsent appends the next bytes to dst, within its capacity and maxBytes.
// The writer must answer with Sent, also when there are none.
func (q *Queue) Unsent(dst [][]byte, maxBytes int) [][]byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latest.canAdmit(q) {
		q.admitWaiting()
	}
	// A batch behind a long backlog stays open, since its turn has not come.
	b := &q.sendable
	if b.size-b.batchSize < maxBytes {
		q.sealBatch(b)
	}
	skip, offered := q.progress.offset, 0
	for c := range b.chunks.all() {
		if c == unfilled || len(dst) == cap(dst) || offered >= maxBytes {
			break
		}
		if piece := c.bytes[skip:]; len(piece) > 0 {
			piece = piece[:min(len(piece), maxBytes-offered)]
			dst = append(dst, piece)
			offered += len(piece)
		}
		skip = 0
	}
	q.progress.offered = int32(offered)
	return dst
}

// Sent says how many of the bytes from Unsent the kernel took. It reports whether
// Unsent has more; if not, the writer is woken when it does.
func (q *Queue) Sent(n int) (more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.consume(n); q.latest != nil {
		q.latest.flight.noteWritten(q, q.progress.sent-int64(n), q.progress.sent)
	}
	if p := &q.progress; p.sample != nil && p.sent >= p.sample.end {
		q.group.written(q.group.now() - p.sample.queuedAt)
		p.sample = nil
	}
	if more = !q.sendable.chunks.empty() || q.latest.canAdmit(q); !more {
		q.urgency = asleep
	}
	if q.writerLate = false; q.behind {
		q.advanced = q.advanced || n > 0
		q.behind = more || q.slots.first != q.growingSlot()
		q.checkLimits()
	}
	if q.size == 0 {
		q.pendingBytes = 0
	}
	q.releaseProducers()
	q.endTurn()
	q.startFeeding()
	return more
}

func (q *Queue) consume(n int) {
	p, chunks := &q.progress, &q.sendable.chunks
	q.size, q.sendable.size, q.pendingBytes = q.size-n, q.sendable.size-n, q.pendingBytes-n
	p.sent, p.offset, p.offered = p.sent+int64(n), p.offset+int32(n), 0
	for !chunks.empty() {
		c := chunks.front()
		if c == unfilled || int(p.offset) < len(c.bytes) {
			break
		}
		chunks.pop()
		p.offset, q.midFrame = p.offset-int32(len(c.bytes)), !c.endsFrame
		if q.pendingBytes -= chunkWeight; q.behind {
			q.unpin(c)
		}
		q.recycle(c)
	}
	q.midFrame = q.midFrame || p.offset > 0
	q.pendingBytes = max(q.pendingBytes, 0)
}

// Empty reports whether all has been sent.
func (q *Queue) Empty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.empty()
}

func (q *Queue) empty() bool { return q.sendable.chunks.empty() && q.slots.first == nil }

// Advanced reports whether the socket has taken bytes from a backlog since the last call.
func (q *Queue) Advanced() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	advanced := q.advanced
	q.advanced = false
	return advanced
}

// Sample times the delivery that was queued last, unless one is being timed already.
func (q *Queue) Sample() {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch p := &q.progress; {
	case p.sample != nil || q.closed || q.slots.last != nil && q.slots.last.piece != nil: // where that one ends is not known yet
	case q.size == 0:
		q.group.written(0)
	default:
		p.sample = &sample{p.sent + int64(q.size), q.group.now()}
	}
}
