package queue

import "time"

// Bytes that wait for a willing socket are our own lag, not the reader's. Those who add them wait for the writer,
// which bounds the memory. Bytes that a socket has refused never make anyone wait.

// chunkWeight is added to each chunk's size, so that a flood of tiny ones meets backpressure before their overhead adds up.
const chunkWeight = 128

type backpressure struct {
	pendingBytes int           // added while the socket was willing, and not sent yet
	released     chan struct{} // closed for the producers that wait, if there are any
}

// congested is false behind an open slot, which may be waiting for the network.
func (q *Queue) congested() bool {
	return q.pendingBytes >= 4*q.group.Step() && !q.stalled && !q.writerLate && !q.discarded && !q.blocked()
}

// AwaitWriter returns once the queue is not congested.
func (q *Queue) AwaitWriter() {
	q.mu.Lock()
	if !q.congested() {
		q.mu.Unlock()
		return
	}
	if q.released == nil {
		q.released = make(chan struct{})
	}
	released := q.released
	q.mu.Unlock()
	<-released
}

// AwaitWriters is AwaitWriter for each queue. With a timeout that is not 0, a writer that takes
// longer is treated as a stalled socket is, so that the slow-socket rules bound its queue instead.
func AwaitWriters(queues []*Queue, timeout time.Duration) {
	for _, q := range queues {
		if timeout > 0 {
			defer q.AfterFunc(timeout, q.markWriterLate).Stop()
		}
	}
	for _, q := range queues {
		q.AwaitWriter()
	}
}

func (q *Queue) markWriterLate() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.congested() {
		q.writerLate = true
		q.fallBehind()
	}
}

// releaseProducers follows any change that can end congestion.
func (q *Queue) releaseProducers() {
	if q.congested() {
		return
	}
	if q.leftCongested = false; q.released != nil {
		close(q.released)
		q.released = nil
	}
}
