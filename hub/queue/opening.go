package queue

// An Opening says how a subscription begins, and begins again after a gap.
type Opening struct {
	// Kept, if set, makes its snapshots histories. It reports whether a key's messages are stored, under the queue's lock.
	Kept func(key string) bool
	// Synced, if set, is the frame that follows each snapshot.
	Synced []byte
	// Listed makes that frame wait for a presence list too.
	Listed bool
}

type opening struct {
	Opening
	syncedDue, awaitsList bool
}

// SetOpening comes before any other use.
func (l *Latest) SetOpening(o Opening) { l.opening = opening{Opening: o, awaitsList: o.Listed} }

// AwaitList says that a new presence list will come. It may be called on nil.
func (l *Latest) AwaitList() { l.setAwaitsList(true) }

// ListQueued says that the list has been queued. It may be called on nil.
func (l *Latest) ListQueued() { l.setAwaitsList(false) }

func (l *Latest) setAwaitsList(awaits bool) {
	if l == nil || !l.opening.Listed {
		return
	}
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	if l.opening.awaitsList = awaits; !awaits {
		l.sync()
	}
}

// beginOpening queues the waiting values first, since those must not pass for a part of the opening.
func (l *Latest) beginOpening() {
	if l.opening.syncedDue = l.opening.Synced != nil; l.opening.syncedDue || l.opening.Kept != nil {
		l.flush()
	}
}

// sync sends the Synced frame if it is due. A waiting value has taken the place of a stored one, so it goes first.
func (l *Latest) sync() {
	if q, o := l.queue, &l.opening; o.syncedDue && !o.awaitsList && l.snapshot == nil && !l.ended {
		o.syncedDue = false
		l.flush()
		q.pushFrames(q.tail(), NewChunk(o.Synced, true))
		q.added(urgent)
	}
}

// flush queues the waiting values out of turn.
func (l *Latest) flush() {
	for _, v := range l.values {
		if q := l.queue; v.newest.Head != nil {
			q.pushValues(&v.newest)
			v.set(Delivery{})
			q.wake(woken)
		}
	}
}
