package queue

import (
	"iter"
	"sync"
	"sync/atomic"
)

// A Chunk is immutable bytes that any number of queues share, unless it is a block.
type Chunk struct {
	bytes     []byte
	pins      atomic.Int32 // by queues that are behind; the first pin charges the budget
	endsFrame bool         // a close frame may follow
	isBlock   bool
	static    bool // it outlives every queue, so no budget counts it
}

// NewChunk wraps bytes, which it keeps.
func NewChunk(bytes []byte, endsFrame bool) *Chunk { return &Chunk{bytes: bytes, endsFrame: endsFrame} }

// Bytes returns what it wraps.
func (c *Chunk) Bytes() []byte { return c.bytes }

// unfilled holds the place of an open batch's header. Nothing behind it is sent.
var unfilled = &Chunk{static: true}

// A Delivery is one or more messages, encoded: a single chunk, or three where
// the one in the middle is a large payload that other deliveries share.
type Delivery struct {
	Head, Payload, Tail *Chunk
	Size                int

	// A live delivery that is compressed is given to its queues by one goroutine, since they note in it what they share.
	Compression Compression
	successors  *successors
}

// A chunkList is a first-in, first-out list in pooled segments. It holds no memory
// when empty, never copies to grow, and the address of a place is stable.
type chunkList struct {
	single      *Chunk // comes before the segments, so that a list of one needs none
	first, last *segment
}

const segmentLength = 30

type segment struct {
	places     [segmentLength]*Chunk
	head, tail uint8 // the first place in use, and the first free one
	next       *segment
}

var segments = sync.Pool{New: func() any { return new(segment) }}

func (l *chunkList) empty() bool { return l.single == nil && l.first == nil }

// front returns the first chunk of a list that is not empty.
func (l *chunkList) front() *Chunk {
	if l.single != nil {
		return l.single
	}
	return l.first.places[l.first.head]
}

func (l *chunkList) push(c *Chunk) (place **Chunk) {
	if l.empty() {
		l.single = c
		return &l.single
	}
	if l.first == nil {
		l.first = segments.Get().(*segment)
		l.last = l.first
	} else if l.last.tail == segmentLength {
		l.last.next = segments.Get().(*segment)
		l.last = l.last.next
	}
	place = &l.last.places[l.last.tail]
	*place = c
	l.last.tail++
	return place
}

func (l *chunkList) pop() *Chunk {
	if c := l.single; c != nil {
		l.single = nil
		return c
	}
	s := l.first
	c := s.places[s.head]
	s.places[s.head] = nil
	if s.head++; s.head == s.tail {
		if l.first = s.next; l.first == nil {
			l.last = nil
		}
		s.head, s.tail, s.next = 0, 0, nil
		segments.Put(s)
	}
	return c
}

func (l *chunkList) all() iter.Seq[*Chunk] {
	return func(yield func(*Chunk) bool) {
		if l.single != nil && !yield(l.single) {
			return
		}
		for s := l.first; s != nil; s = s.next {
			for _, c := range s.places[s.head:s.tail] {
				if !yield(c) {
					return
				}
			}
		}
	}
}
