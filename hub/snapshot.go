package hub

import (
	"slices"
	"time"
)

// retryEvery is how soon a read that the engine failed is tried again.
const retryEvery = time.Second

// A snapshot feeds a subscription the newest kept message of every matching channel, as fast as the
// socket takes them. Live messages flow all the while, and a channel that has had one is left out:
// since the engine's reads settle, the live one is at least as new.
type snapshot struct {
	latest *latest

	// Guarded by the queue's lock.
	overtaken map[string]struct{}
	charged   int

	// Owned by whichever goroutine feeds.
	page []Message
	next string
	last bool // page is the last one
}

// newSnapshot replaces any snapshot that is being fed. Someone must feed the new one.
func (l *latest) newSnapshot() *snapshot {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	l.endSnapshot()
	s := &snapshot{latest: l, overtaken: map[string]struct{}{}}
	if !l.ended {
		l.snapshot = s
	}
	return s
}

func (l *latest) endSnapshot() {
	if l.snapshot != nil {
		l.queue.charge(-l.snapshot.charged)
		l.snapshot = nil
		l.queue.lossy.announceProgress()
	}
}

func (s *snapshot) overtake(run []Message) {
	for i := range run {
		channel := run[i].Channel
		if _, known := s.overtaken[channel]; !known {
			s.overtaken[channel] = struct{}{}
			s.charged += valueOverhead + len(channel)
			s.latest.queue.charge(valueOverhead + len(channel))
		}
	}
}

// feedSome reads one page and queues as much of it as there is room for. It returns
// what to wait for before the next call: nothing, a channel, or the end of an error.
func (s *snapshot) feedSome() (done bool, progress <-chan struct{}, err error) {
	l, q := s.latest, s.latest.queue
	if len(s.page) == 0 && !s.last {
		page, next, failed := q.hub.engine.Newest(l.name, s.next)
		if err = failed; err == nil {
			// A value that came by another way than this node may be over its limits.
			s.page = slices.DeleteFunc(page, func(m Message) bool { return q.hub.CheckSize(&m) != nil })
			s.next, s.last = next, next == ""
			if len(s.page) < len(page) {
				q.outlet.Missed(l.name)
			}
		}
	}
	c := q.hub.courier()
	defer c.dismiss()
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; len(s.page) > 0 && l.snapshot == s; s.page = s.page[1:] {
		m := &s.page[0]
		if _, overtaken := s.overtaken[m.Channel]; overtaken {
			continue
		}
		if q.size > 0 && q.size+len(m.Data) > q.hub.limits.Load().step {
			if q.lossy.progress == nil {
				q.lossy.progress = make(chan struct{})
			}
			return false, q.lossy.progress, nil
		}
		c.load(l.name, s.page[:1])
		l.offer(m.Channel, c.whole(q.format), true)
		q.grew(hurried)
	}
	if l.snapshot == s && s.last {
		l.endSnapshot()
	}
	return l.snapshot != s, nil, err
}

// feedAll runs until the snapshot is complete, replaced or ended.
func (s *snapshot) feedAll() {
	h := s.latest.queue.hub
	for {
		done, progress, err := s.feedSome()
		if done || err != nil && !h.pause(retryEvery) {
			return
		}
		if progress != nil {
			<-progress
		}
	}
}

// start feeds a small snapshot at once, and leaves a larger one to a goroutine.
func (s *snapshot) start() {
	if done, _, _ := s.feedSome(); !done {
		s.latest.queue.hub.background.Go(s.feedAll)
	}
}
