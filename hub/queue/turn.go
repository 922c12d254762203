package queue

import "time"

// maxTurn keeps a writer that is away from holding up other feeds.
const maxTurn = 5 * time.Millisecond

// InTurn runs write, which adds about that many bytes to the feed. Only a few feeds at a time have a large page
// waiting for the writers, so that a live message never queues up behind those of a whole crowd.
func (f *Feed) InTurn(bytes int, write func()) {
	q := f.queue
	if bytes < urgentSize {
		write()
		return
	}
	q.group.turns <- struct{}{}
	defer func() { <-q.group.turns }()
	write()
	if turn := q.beginTurn(); turn != nil {
		select {
		case <-turn:
		case <-time.After(maxTurn):
		}
	}
}

// beginTurn returns nil if no writer is on its way.
func (q *Queue) beginTurn() chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.endTurn(); q.urgency != asleep && !q.stalled && !q.closed {
		q.feeds.turn = make(chan struct{})
	}
	return q.feeds.turn
}

func (q *Queue) endTurn() {
	if q.feeds != nil && q.feeds.turn != nil {
		close(q.feeds.turn)
		q.feeds.turn = nil
	}
}
