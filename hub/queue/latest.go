package queue

import (
	"slices"
)

// valueOverhead is what the budget counts for remembering one key of a subscription.
const valueOverhead = 128

// A Run is consecutive messages, which are encoded on demand.
type Run interface {
	Len() int
	Key(i int) string
	Seq(i int) uint64 // rises along each key, or is 0
	All() *Delivery
	One(i int) *Delivery
}

// latestValues is a queue's state for subscriptions where only the newest value of each key matters.
// All of it, and all of each Latest, is guarded by the queue's lock.
type latestValues struct {
	subscriptions map[*Latest]struct{}
	waiting       []*value // for the reader to catch up, oldest first
	stale         int      // those of waiting whose subscription has ended
	size          int      // bytes in all values
	admitted      window   // those last taken from waiting
	compressing   bool     // those are being compressed, and so are not in the queue yet
	flight        flight
}

// A Latest is a subscription that has state in the queue: it may skip to the newest value of each key, or it opens with stored messages.
type Latest struct {
	queue    *Queue
	lossless bool
	stored   func() Source // of its snapshots, or nil if they are empty
	opening  opening

	values   map[string]*value
	snapshot *Feed // the one being sent, if any
	ended    bool
}

// A value is a key that waits for the reader to catch up.
type value struct {
	owner  *Latest
	key    string
	newest Delivery // empty if there is nothing to send
}

// NewLatest begins a subscription. One that is lossless skips nothing, and is only there for its Opening.
func (q *Queue) NewLatest(lossless bool, stored func() Source) *Latest {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latest == nil {
		q.latest = &latestValues{subscriptions: map[*Latest]struct{}{}, flight: flight{limit: initialFlight}}
	}
	l := &Latest{queue: q, lossless: lossless, stored: stored, ended: q.closed}
	if !l.ended {
		q.latest.subscriptions[l] = struct{}{}
		if !lossless && q.latest.flight.newest.at == 0 {
			q.pushMark(q.tail()) // ahead of the snapshot, so that it times the link alone
		}
	}
	return l
}

// Skips reports whether the subscription may leave values out. It takes nil.
func (l *Latest) Skips() bool { return l != nil && !l.lossless }

// Again begins a subscription like one that has ended, which may be nil.
func (l *Latest) Again() *Latest {
	if l == nil {
		return nil
	}
	again := l.queue.NewLatest(l.lossless, l.stored)
	again.SetOpening(l.opening.Opening)
	return again
}

// Deliver is Queue.Deliver for this subscription. To a reader that keeps up, it is the same.
func (l *Latest) Deliver(run Run) Outcome {
	q := l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if l.ended {
		return Refused
	}
	if l.hold(run, false) {
		return q.added(woken)
	}
	return l.deliver(run)
}

func (l *Latest) deliver(run Run) Outcome {
	q := l.queue
	l.supersede(run)
	switch {
	case l.lossless:
		return q.added(q.pushLive(run.All()))
	case !q.behind && len(q.latest.waiting) == 0 && !q.latest.flight.isFull():
		return q.added(q.pushValues(run.All()))
	default:
		for i, length := 0, run.Len(); i < length; i++ {
			if key := run.Key(i); i+1 == length || run.Key(i+1) != key {
				l.offer(key, run.One(i))
			}
		}
		if q.latest.flight.isFull() {
			q.checkLimits()
			return Queued // the writer has nothing to do until an answer comes
		}
	}
	return q.added(woken)
}

// Skip is Deliver for messages that the reader has sent itself. It has them, so older values must not follow.
func (l *Latest) Skip(run Run) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	l.hold(run, true)
	l.supersede(run)
	for i := range run.Len() {
		if v := l.values[run.Key(i)]; v != nil {
			v.set(Delivery{})
		}
	}
}

// offer makes a delivery its key's newest, which waits its turn.
func (l *Latest) offer(key string, d *Delivery) {
	v := l.values[key]
	if v == nil {
		if l.values == nil {
			l.values = map[string]*value{}
		}
		v = &value{owner: l, key: key}
		l.values[key], l.queue.latest.waiting = v, append(l.queue.latest.waiting, v)
		l.queue.charge(valueOverhead + len(key))
	}
	v.set(d.Detached())
}

// send queues the value, if there is one, and forgets the key.
func (v *value) send() {
	if q := v.owner.queue; v.newest.Head != nil {
		q.pushValues(&v.newest)
	}
	v.forget()
}

func (v *value) set(d Delivery) {
	q := v.owner.queue
	q.latest.size += d.Size - v.newest.Size
	for _, c := range [...]*Chunk{d.Head, d.Payload, d.Tail} {
		if c != nil {
			q.pin(c)
		}
	}
	for _, c := range [...]*Chunk{v.newest.Head, v.newest.Payload, v.newest.Tail} {
		if c != nil {
			q.unpin(c)
		}
	}
	v.newest = d
}

func (v *value) forget() {
	l := v.owner
	v.set(Delivery{})
	l.queue.charge(-valueOverhead - len(v.key))
	if delete(l.values, v.key); len(l.values) == 0 {
		l.values = nil // a map never shrinks
	}
}

// End ends the subscription, which may be nil.
func (l *Latest) End() {
	if l == nil {
		return
	}
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	l.end(false)
	l.queue.checkLimits()
}

func (l *Latest) end(flush bool) {
	if l.ended {
		return
	}
	q, latest := l.queue, l.queue.latest
	l.ended = true
	// Sweeping the list only when it is half stale keeps the end of many subscriptions from being quadratic.
	if latest.stale += len(l.values); 2*latest.stale > len(latest.waiting) {
		latest.waiting, latest.stale = slices.DeleteFunc(latest.waiting, func(v *value) bool { return v.owner.ended }), 0
	}
	for _, v := range l.values {
		if flush {
			v.send()
			q.wake(woken)
		} else {
			v.forget()
		}
	}
	if l.snapshot != nil {
		l.snapshot.end()
	}
	delete(latest.subscriptions, l)
}
