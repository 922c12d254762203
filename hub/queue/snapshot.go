package queue

// NewSnapshot replaces any snapshot of the subscription, and begins to note the keys of live values. Start must follow.
func (l *Latest) NewSnapshot() *Feed {
	q := l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if l.snapshot != nil {
		l.snapshot.end()
	}
	f := q.newFeed(l.stored())
	if f.latest, f.overtaken, f.ended = l, map[string]struct{}{}, l.ended; !l.ended {
		l.snapshot = f
	}
	return f
}

// Start has a snapshot sent. If the caller can wait for its source, a small one is queued before it returns.
func (f *Feed) Start(canWait bool) {
	if first := f.list(canWait); first != nil {
		f.queue.readPage(first)
	}
}

func (f *Feed) list(claim bool) (claimed *Feed) {
	q := f.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if !f.ended {
		q.feeds.snapshots = append(q.feeds.snapshots, f)
	}
	if claim {
		return q.claimFeed()
	}
	q.startFeeding()
	return nil
}

func (l *Latest) overtake(run Run) {
	f := l.snapshot
	for i := 0; f != nil && i < run.Len(); i++ {
		key := run.Key(i)
		if _, known := f.overtaken[key]; !known {
			f.overtaken[key] = struct{}{}
			f.charged += valueOverhead + len(key)
			l.queue.charge(valueOverhead + len(key))
		}
	}
}

// DeliverValues writes a snapshot's values, which have these keys, apart from those that a live one has overtaken.
// part returns some consecutive ones.
func (f *Feed) DeliverValues(keys []string, part func(from, to int) *Delivery) {
	f.write(func(q *Queue, b *buffer) {
		from := 0
		for i, key := range keys {
			if _, overtaken := f.overtaken[key]; overtaken {
				if from < i {
					q.pushDelivery(b, part(from, i))
				}
				from = i + 1
			} else if v := f.latest.values[key]; v != nil { // from before a gap
				v.set(Delivery{})
			}
		}
		if from < len(keys) {
			q.pushDelivery(b, part(from, len(keys)))
		}
	})
}
