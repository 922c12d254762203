package queue

import (
	"sync"
	"sync/atomic"
	"time"
)

// urgentSize is the size from which a queue is written at once, since waiting for more would save little.
const urgentSize = 4 << 10

// A Writer drains a queue.
type Writer interface {
	// Wake says that Unsent has something, and whether it may wait for more to join it. It must not block or call the queue.
	Wake(urgent bool)
}

// An Owner is the session that a queue belongs to. It is not called under the queue's lock.
type Owner interface {
	Holder
	// Panicked is called while recovering from a panic in work for this queue, perhaps under the caller's locks.
	Panicked(value any)
}

// A Queue is the bytes that a connection has yet to send, in order.
// Any goroutine may add to it; one Writer at a time drains it.
type Queue struct {
	// What every delivery needs comes first and together: with thousands of queues, each cache line is a miss.
	mu sync.Mutex
	status
	input    atomic.Int32 // the part of usage.own that is unfinished input
	size     int          // unsent bytes, in all buffers
	sendable buffer       // what comes before the first open slot
	slots    slotList
	backpressure
	pings   pings
	usage   usage
	group   *Group
	framing *Framing
	writer  Writer

	progress progress
	latest   *latestValues // nil until a subscription asks for them
	feeds    *feeds        // nil until stored pages are sent
	owner    Owner
}

type status struct {
	urgency        urgency
	stalled        bool // the socket refuses bytes now
	leftCongested  bool // by the last addition, and the writer has not relieved it since
	writerLate     bool // the writer has left the queue congested for too long, and has not been back
	behind         bool // the socket has refused some since the queue was last empty, so the chunks are pinned
	midFrame       bool // the bytes sent so far end inside a frame
	advanced       bool // bytes were taken from a backlog since Advanced last looked
	announcesLarge bool // see AnnounceLargeFrames
	closed         bool // takes nothing more, save for Finish
	finished       bool // has had its last frame
	discarded      bool // what is left is neither pinned nor counted
	truncated      bool // what is left ends inside a frame
}

// urgency is how the writer has been woken since it last found nothing more to send.
type urgency uint8

const (
	asleep urgency = iota
	woken
	urgent
)

// A buffer is consecutive chunks of a queue, whose end can grow.
type buffer struct {
	chunks      chunkList
	size        int     // unsent bytes
	block       *Chunk  // the last chunk, if it is a block
	batchHeader **Chunk // the place for it, while a batch is open
	batchSize   int
}

// Init readies a zero Queue. It must be discarded in the end.
func (q *Queue) Init(group *Group, framing *Framing, writer Writer, owner Owner) {
	q.group, q.framing, q.writer, q.owner = group, framing, writer, owner
}

// Writer returns what Init was given.
func (q *Queue) Writer() Writer { return q.writer }

// Owner returns what Init was given.
func (q *Queue) Owner() Owner { return q.owner }

// An Outcome is what became of an addition.
type Outcome uint8

// The outcomes.
const (
	Refused   Outcome = iota // the queue is closed
	Queued                   // it was added
	Congested                // it was added, and the producer should call AwaitWriter once it holds no lock
)

// Send queues whole frames, which it keeps.
func (q *Queue) Send(frames []byte) Outcome { return q.SendShared(NewChunk(frames, true)) }

// SendShared queues chunks of whole frames.
func (q *Queue) SendShared(chunks ...*Chunk) Outcome {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return Refused
	}
	for _, c := range chunks {
		q.pushFrames(q.tail(), c)
	}
	return q.added(urgent)
}

// Deliver queues messages, which may wait a moment for others to share their write.
func (q *Queue) Deliver(d *Delivery) Outcome {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return Refused
	}
	return q.added(q.pushLive(d))
}

// tail returns the buffer that additions go to. They come after what has been gathered.
func (q *Queue) tail() *buffer {
	if q.slots.last == nil {
		return &q.sendable
	}
	return q.tailBehindSlots()
}

func (q *Queue) tailBehindSlots() *buffer {
	q.endGathering()
	return q.bufferAfter(q.slots.last)
}

func (q *Queue) push(b *buffer, c *Chunk) (place **Chunk) {
	if q.count(b, len(c.bytes)); !q.stalled {
		q.pendingBytes += chunkWeight
	}
	if q.behind {
		q.pin(c)
	}
	b.block = nil
	return b.chunks.push(c)
}

func (q *Queue) count(b *buffer, bytes int) {
	q.size += bytes
	b.size += bytes
	if q.pings.sinceLast += int32(bytes); !q.stalled {
		q.pendingBytes += bytes
	}
}

// added follows every addition.
func (q *Queue) added(u urgency) Outcome {
	if q.usage.own > 0 || q.usage.softSince != 0 || q.slots.last != nil {
		q.checkLimits()
	}
	// One addition to a queue that had space never waits, however large it is.
	found := q.leftCongested
	if q.leftCongested = q.congested(); q.leftCongested || q.size >= urgentSize {
		u = urgent
	}
	if q.wake(u); found && q.leftCongested {
		return Congested
	}
	return Queued
}

func (q *Queue) wake(u urgency) {
	if u > q.urgency && !q.stalled {
		q.urgency = u
		q.writer.Wake(u == urgent)
	}
}

// Recover, when deferred, turns a panic into the end of this queue's session.
func (q *Queue) Recover() {
	if value := recover(); value != nil {
		q.owner.Panicked(value)
	}
}

// AfterFunc is time.AfterFunc for work that belongs to this queue's session.
func (q *Queue) AfterFunc(delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() {
		defer q.Recover()
		work()
	})
}
