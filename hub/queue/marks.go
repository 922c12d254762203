package queue

import (
	"slices"
	"time"
)

// The kernel cannot tell how far a reader is: a proxy or a modem takes many seconds of values at once, and they go stale there.
// So numbered marks go among the values, and the reader answers each as it gets to it. The answers give the link's
// baseRTT and rate, and values wait here, where a newer one can replace them, while more are on their way than the link needs.

const (
	// maxQueueingDelay is how long values may queue on the way, beyond the link's own delay.
	maxQueueingDelay = 250 * time.Millisecond
	// maxBaseRTT is the longest round trip that is put down to the link, and not to queueing.
	maxBaseRTT = time.Second

	// The bytes of values that may be on their way.
	initialFlight = 128 << 10
	minFlight     = 8 << 10
	maxFlight     = 1 << 30

	// Each answer costs a read, so a reader that keeps up is asked only this often, and not after fewer bytes.
	markEvery   = 400 * time.Millisecond
	markSpacing = minFlight / 2
	maxMarks    = 64
)

// A flight is the values in flight to a reader, and their limit, which works like TCP's congestion window.
type flight struct {
	limit     int64         // in bytes. It binds only once a mark has been answered, since some clients answer none.
	baseRTT   time.Duration // the link's round trip when nothing queues on it, or 0 before the first answer
	queued    int64         // bytes of values, in all
	checkedAt int64         // what queued was when the clock was last read

	received, newest mark
	marks            []mark // not answered yet
}

type mark struct {
	number      uint8
	values, all int64         // the bytes that come before it
	at          time.Duration // when it was queued, and then when it was written

	// Of the bytes before it, those that were not known to have arrived when it was written.
	valuesAhead, allAhead int64
}

func (f *flight) isFull() bool { return f.baseRTT > 0 && f.queued-f.received.values >= f.limit }

// maxRTT is the longest that an answer takes from a reader that keeps up.
func (f *flight) maxRTT() time.Duration { return f.baseRTT + max(maxQueueingDelay, f.baseRTT/2) }

// room returns how many more bytes of values may go, though never so few that they would not compress.
func (f *flight) room() int64 {
	if f.baseRTT == 0 {
		return f.limit
	}
	return max(f.limit-(f.queued-f.received.values), markSpacing/2)
}

// pushValues is pushLive for a subscription that may skip.
func (q *Queue) pushValues(d *Delivery) urgency {
	if d.Compression != Uncompressed {
		q.gather(d, true) // they count once their size is known
		return asleep
	}
	q.pushDelivery(q.tail(), d)
	q.countValues(d.Size)
	return woken
}

func (q *Queue) countValues(bytes int) {
	f := &q.latest.flight
	if f.queued += int64(bytes); f.queued-f.checkedAt >= markSpacing {
		q.markIfDue()
	}
}

func (q *Queue) markIfDue() {
	f, now := &q.latest.flight, q.group.now()
	f.checkedAt = f.queued
	// A link that has just become slow would take all of the old limit before an answer showed it.
	if len(f.marks) > 0 && f.baseRTT > 0 && f.marks[0].all <= q.progress.sent && now-f.marks[0].at > 2*f.maxRTT() {
		f.limit = minFlight
	}
	if unmarked := f.queued - f.newest.values; unmarked >= markSpacing && (unmarked >= f.limit/8 || now-f.newest.at >= markEvery) {
		q.pushMark(q.aheadOfGathering())
	}
}

func (q *Queue) pushMark(b *buffer) {
	if q.framing.Mark == nil {
		return
	}
	f := &q.latest.flight
	q.sealBatch(b)
	q.push(b, q.framing.Mark(f.newest.number+1))
	f.newest = mark{number: f.newest.number + 1, values: f.queued, all: q.progress.sent + int64(q.size), at: q.group.now()}
	if f.marks = append(f.marks, f.newest); len(f.marks) > maxMarks {
		f.marks = slices.Delete(f.marks, 0, 1)
	}
}

// noteWritten starts the clocks of the marks between two places in the output, so that our own lag is not taken for the link's.
func (f *flight) noteWritten(q *Queue, from, to int64) {
	for i := len(f.marks) - 1; i >= 0 && f.marks[i].all > from; i-- {
		if m := &f.marks[i]; m.all <= to {
			m.at, m.valuesAhead, m.allAhead = q.group.now(), m.values-f.received.values, m.all-f.received.all
		}
	}
}

// MarkAnswered says that the reader has received the mark with that number, and so all before it. It reports whether that was unanswered.
func (q *Queue) MarkAnswered(number uint8) (asked bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latest == nil || q.closed {
		return false
	}
	f := &q.latest.flight
	i := slices.IndexFunc(f.marks, func(m mark) bool { return m.number == number })
	if i < 0 {
		return false
	}
	f.adjustLimit(f.marks[i], max(q.group.now()-f.marks[i].at, 1))
	f.received = f.marks[i]
	f.marks = slices.Delete(f.marks, 0, i+1)
	before := q.size
	if q.markIfDue(); q.size > before || q.latest.canAdmit(q) {
		q.added(urgent)
	}
	return true
}

// adjustLimit sets the limit to what the link carries in maxRTT, given the round trip of a mark.
func (f *flight) adjustLimit(m mark, rtt time.Duration) {
	// A late answer behind few bytes shows a longer link, as after a change of network, and not a queue.
	behindFew := m.allAhead <= minFlight
	if f.baseRTT == 0 || rtt < f.baseRTT || behindFew && rtt > f.maxRTT() {
		f.baseRTT = min(rtt, maxBaseRTT)
	}
	carries := int64(min(float64(m.valuesAhead)*float64(f.maxRTT())/float64(rtt), maxFlight))
	if rtt > f.maxRTT() && !behindFew {
		f.limit = max(carries, minFlight)
	} else {
		f.limit = max(f.limit, carries) // it may carry more than it was given
	}
}
