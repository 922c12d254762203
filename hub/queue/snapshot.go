package queue

// NewSnapshot replaces any snapshot of the subscription, and begins to note the keys of live values. Start must follow.
func (l *Latest) NewSnapshot() *Feed {
	q := l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if l.snapshot != nil {
		l.snapshot.end()
	}
	f := q.newFeed(nil)
	if l.stored != nil {
		f.source = l.stored()
	}
	if f.latest, f.ended = l, l.ended; !l.ended {
		l.snapshot = f
		f.begin()
	}
	return f
}

// begin comes just before a gap, or else at the start.
func (f *Feed) begin() {
	switch l := f.latest; {
	case l.opening.Kept == nil:
		f.superseded = map[string]struct{}{}
	case f.history == nil:
		f.history = new(history)
	default:
		f.history.opened, f.history.written, f.history.reading = "", "", false
		f.history.forgetShed(f.queue, AfterAll)
	}
	f.latest.beginOpening()
}

// Restart sends the frame that tells of a gap. The source must then give everything again, from reads that begin later.
func (f *Feed) Restart(gap []byte) {
	f.write(func(q *Queue, _ *buffer) {
		q.charge(-f.charged)
		f.charged = 0
		if f.begin(); gap != nil {
			q.pushFrames(q.tail(), NewChunk(gap, true))
		}
	})
}

// Cancel is Start for a snapshot that is not needed after all.
func (f *Feed) Cancel() {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	f.finish()
}

// finish is end for a feed that has given all.
func (f *Feed) finish() {
	if f.ended || f.latest == nil {
		f.end()
		return
	}
	if f.history != nil {
		f.release(AfterAll)
	}
	f.end()
	f.latest.sync()
}

// Start has a snapshot sent. If the caller can wait for its source, a small one is queued before it returns.
func (f *Feed) Start(canWait bool) {
	if first := f.enqueue(canWait); first != nil {
		f.queue.readPage(first)
	}
}

// enqueue puts the snapshot in line. With claim, it returns the feed whose page the caller must read, if any.
func (f *Feed) enqueue(claim bool) (claimed *Feed) {
	q := f.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if f.source == nil {
		f.finish()
		return nil
	}
	if !f.ended {
		q.feeds.snapshots = append(q.feeds.snapshots, f)
	}
	if f.history != nil {
		f.history.started = true
	}
	if claim {
		return q.claimFeed()
	}
	q.startFeeding()
	return nil
}

func (l *Latest) supersede(run Run) {
	f := l.snapshot
	for i := 0; f != nil && f.superseded != nil && i < run.Len(); i++ {
		key := run.Key(i)
		if _, known := f.superseded[key]; !known {
			f.superseded[key] = struct{}{}
			f.charged += valueOverhead + len(key)
			l.queue.charge(valueOverhead + len(key))
		}
	}
}

// DeliverValues writes a snapshot's values, which have these keys, apart from those that a live one has superseded.
// part returns some consecutive ones.
func (f *Feed) DeliverValues(keys []string, part func(from, to int) *Delivery) {
	f.write(func(*Queue, *buffer) {
		from := 0
		for i, key := range keys {
			if _, superseded := f.superseded[key]; superseded {
				if from < i {
					f.pushStored(part(from, i))
				}
				from = i + 1
			} else if v := f.latest.values[key]; v != nil { // from before a gap
				v.set(Delivery{})
			}
		}
		if from < len(keys) {
			f.pushStored(part(from, len(keys)))
		}
	})
}
