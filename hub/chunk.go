package hub

import (
	"iter"
	"sync"
	"sync/atomic"
)

// A chunk is immutable bytes that any number of queues share, unless it is a block.
type chunk struct {
	bytes     []byte
	pins      atomic.Int32 // by queues that are behind; the first pin charges the budget
	endsFrame bool         // a close frame may follow
	isBlock   bool
	static    bool // it outlives every hub, so no budget counts it
}

// What the budget counts for a chunk beyond its bytes, and for each queue's reference to it.
const (
	chunkOverhead = 32
	slotSize      = 9
)

// unfilled holds the place of a chunk that is not known yet. Nothing behind it is sent.
var unfilled = &chunk{static: true}

// A parcel is one or more deliveries: a single chunk, or three where
// the one in the middle is a large payload that other parcels share.
type parcel struct {
	head, payload, tail *chunk
	size                int
}

// A chunkList is a first-in, first-out list in pooled segments. It holds no memory
// when empty, never copies to grow, and the address of a slot is stable.
type chunkList struct {
	lead        *chunk // comes before the segments, so that a list of one needs none
	first, last *segment
	head, tail  uint8 // the first slot in use in first, and the first free one in last
}

const segmentSlots = 31

type segment struct {
	slots [segmentSlots]*chunk
	next  *segment
}

var segments = sync.Pool{New: func() any { return new(segment) }}

func (l *chunkList) empty() bool { return l.lead == nil && l.first == nil }

// front returns the first slot of a list that is not empty.
func (l *chunkList) front() **chunk {
	if l.lead != nil {
		return &l.lead
	}
	return &l.first.slots[l.head]
}

func (l *chunkList) push(c *chunk) (slot **chunk) {
	if l.empty() {
		l.lead = c
		return &l.lead
	}
	if l.first == nil || l.tail == segmentSlots {
		added := segments.Get().(*segment)
		if l.first == nil {
			l.first = added
		} else {
			l.last.next = added
		}
		l.last, l.tail = added, 0
	}
	slot = &l.last.slots[l.tail]
	*slot = c
	l.tail++
	return slot
}

func (l *chunkList) pop() *chunk {
	if c := l.lead; c != nil {
		l.lead = nil
		return c
	}
	s := l.first
	c := s.slots[l.head]
	s.slots[l.head] = nil
	l.head++
	switch {
	case s == l.last && l.head == l.tail:
		*l = chunkList{}
		segments.Put(s)
	case l.head == segmentSlots:
		l.first, l.head, s.next = s.next, 0, nil
		segments.Put(s)
	}
	return c
}

func (l *chunkList) all() iter.Seq[*chunk] {
	return func(yield func(*chunk) bool) {
		if l.lead != nil && !yield(l.lead) {
			return
		}
		for s, from := l.first, l.head; s != nil; s, from = s.next, 0 {
			for _, c := range s.slots[from:] {
				if c == nil || !yield(c) {
					return
				}
			}
		}
	}
}
