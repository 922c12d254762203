package queue

import "time"

// A proxy's buffers take a backlog at once and hide it from the kernel, so a reader could look silent while it works
// through them. Pings among the data are answered as the reader reaches them, and show that it is getting on.

// The bytes between two pings. Each answer costs a read, so a reader that gets much, and keeps up, is asked less often.
const (
	minPingInterval = 64 << 10
	maxDoublings    = 4
)

// pings are those of one queue.
type pings struct {
	sinceLast  int32 // bytes
	unanswered int32
	longest    int32         // the most bytes that came before one of the unanswered
	doublings  uint8         // of minPingInterval
	answered   bool          // a ping has been answered since dueAt
	dueAt      time.Duration // when the bytes last called for one
}

func (p *pings) due() bool { return p.sinceLast >= minPingInterval<<p.doublings }

func (q *Queue) pingIfDue(b *buffer) {
	if q.pings.due() {
		q.pushPing(b)
	}
}

// Ping queues a ping, if the framing has them.
func (q *Queue) Ping() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.pings.doublings = 0
		q.pushPing(q.aheadOfGathering())
		q.added(urgent)
	}
}

func (q *Queue) pushPing(b *buffer) {
	if q.framing.Ping == nil {
		q.pings.sinceLast = 0
		return
	}
	q.sealBatch(b)
	p, now := &q.pings, q.group.now()
	if p.due() {
		if now-p.dueAt > time.Second {
			p.doublings = 0
		} else if p.answered {
			p.doublings = min(p.doublings+2, maxDoublings)
		}
		p.answered, p.dueAt = false, now
	}
	q.push(b, q.framing.Ping)
	p.unanswered, p.longest, p.sinceLast = p.unanswered+1, max(p.longest, p.sinceLast), 0
	if q.latest != nil && len(q.latest.flight.marks) > 0 {
		q.pushMark(b) // a reader may answer only the last of several pings, and values would then wait for ever
	}
}

// PingAnswered says that the reader has answered one, and reports whether one was unanswered.
func (q *Queue) PingAnswered() (asked bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := &q.pings
	p.answered, asked = true, p.unanswered > 0
	if p.unanswered = max(p.unanswered-1, 0); p.unanswered == 0 {
		p.longest = 0
	}
	return asked
}

// UnansweredPings returns how many there are, and the most bytes that the reader may have to get through before it can answer the next.
func (q *Queue) UnansweredPings() (count, bytesBefore int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return int(q.pings.unanswered), int(q.pings.longest)
}
