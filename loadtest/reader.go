package loadtest

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/loadtest/internal/client"
	"github.com/sluice/sluice/loadtest/internal/stamp"
)

// A reader is one subscriber.
type reader struct {
	number  int
	stalled bool // it reads nothing until the end
	token   string
	conn    *client.Conn

	disturbances *disturbances // nil unless it is a bystander

	// Owned by follow, until that returns.
	checker checker
	err     error

	passed atomic.Int64 // a copy of the checker's
	ended  atomic.Bool
}

var stampLists = sync.Pool{New: func() any { return new([]stamp.Stamp) }}

// follow reads until the connection ends. A stalled reader's messages are checked, but not timed.
func (r *reader) follow(into *recorder, epoch time.Time) {
	defer r.ended.Store(true)
	var scanner stamp.Scanner
	var events client.Events
	var arrived *[]stamp.Stamp // borrowed only once there is input
	sink := func(piece []byte, _ bool) {
		if arrived == nil {
			arrived = stampLists.Get().(*[]stamp.Stamp)
		}
		*arrived = scanner.Scan(*arrived, piece)
		if r.disturbances != nil {
			events.Scan(piece, r.disturbances.notice)
		}
	}
	for r.err == nil {
		var bytes int
		if bytes, r.err = r.conn.Receive(sink); arrived == nil {
			continue
		}
		if r.checker.check(*arrived); !r.stalled {
			into.record(*arrived, bytes, time.Since(epoch))
		}
		r.passed.Store(r.checker.passed)
		*arrived = (*arrived)[:0]
		stampLists.Put(arrived)
		arrived = nil
	}
}

// A checker checks one reader's messages for loss and order.
type checker struct {
	first, stride uint32   // the reader's channels are first, first+stride and so on
	next          []uint32 // the sequence number that is due on each

	passed     int64 // messages that came or were skipped
	skipped    int64 // and have not come since
	outOfOrder int64 // late, repeated, or from a channel that the reader does not follow
}

func newChecker(plan *Plan, reader int) checker {
	first, count := plan.channelsOf(reader)
	return checker{first: uint32(first), stride: uint32(plan.Readers), next: make([]uint32, count)}
}

func (c *checker) check(arrived []stamp.Stamp) {
	for _, s := range arrived {
		var slot uint32
		if s.Channel != c.first {
			if slot = s.Channel / c.stride; s.Channel%c.stride != c.first || slot >= uint32(len(c.next)) {
				c.outOfOrder++
				continue
			}
		}
		ahead := int64(int32(s.Sequence - c.next[slot]))
		if ahead < 0 {
			c.outOfOrder++
			c.skipped = max(c.skipped-1, 0)
			continue
		}
		c.next[slot] = s.Sequence + 1
		c.passed += ahead + 1
		c.skipped += ahead
	}
}
