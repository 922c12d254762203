package queue

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const tick = 5 * time.Millisecond

// A link takes all that it is offered, as a proxy does, and passes it on at its rate. Its clock is the bubble's.
type link struct {
	rate      int // bytes a second
	roundTrip time.Duration
	answers   answering

	queue    Queue
	latest   *Latest
	began    time.Time
	buffered []byte
	credit   int
	replies  []reply

	published, newest map[int]time.Duration // by series
	offered           int
	ages              []time.Duration // of the values that arrived
	marks             int
}

type answering int

const (
	each answering = iota
	onlyTheLast
	never
)

type reply struct {
	at   time.Time
	line []byte
}

type series struct{ key, line string }

func (series) Len() int            { return 1 }
func (series) Seq(int) uint64      { return 0 }
func (s series) Key(int) string    { return s.key }
func (s series) One(int) *Delivery { return s.All() }
func (s series) All() *Delivery    { return oneValue(s.line).All() }

func withLink(t *testing.T, l *link, test func()) {
	synctest.Test(t, func(t *testing.T) {
		group := NewGroup(Limits{}, func(time.Duration) {})
		defer group.Close()
		l.queue.Init(group, &Framing{Ping: Constant([]byte("ping\n")), Mark: func(n uint8) *Chunk { return Constant(fmt.Appendf(nil, "mark %d\n", n)) }}, idleWriter{}, nil)
		l.latest, l.began, l.published, l.newest = l.queue.NewLatest(false, nil), time.Now(), map[int]time.Duration{}, map[int]time.Duration{}
		test()
		for l.step(t); len(l.buffered)+len(l.replies) > 0; {
			l.step(t)
		}
		for key, at := range l.published {
			if l.newest[key] != at {
				t.Fatalf("series %d ends with its value from %v, not from %v", key, l.newest[key], at)
			}
		}
		if _, held := group.Usage(); held != 0 {
			t.Errorf("%d bytes are still held", held)
		}
	})
}

// run publishes so many series at that period, and forgets the earlier figures.
func (l *link) run(t *testing.T, length time.Duration, count int, period time.Duration) {
	l.offered, l.ages, l.marks = 0, nil, 0
	for passed := time.Duration(0); passed < length; passed += tick {
		for key := 0; passed%period == 0 && key < count; key++ {
			l.published[key], l.offered = time.Since(l.began), l.offered+1
			l.latest.Deliver(series{fmt.Sprint(key), fmt.Sprintf("%-150s\n", fmt.Sprint(key, int64(l.published[key])))})
		}
		l.step(t)
	}
}

func (l *link) step(t *testing.T) {
	for len(l.replies) > 0 && !l.replies[0].at.After(time.Now()) {
		var number uint8
		if _, err := fmt.Sscanf(string(l.replies[0].line), "mark %d", &number); err == nil {
			l.queue.MarkAnswered(number)
		} else {
			l.queue.PingAnswered()
		}
		l.replies = l.replies[1:]
	}
	for more := true; more; {
		written := bytes.Join(l.queue.Unsent(make([][]byte, 0, 1024), 1<<20), nil)
		l.buffered, more = append(l.buffered, written...), l.queue.Sent(len(written))
	}
	var asked []reply
	for l.credit += l.rate / int(time.Second/tick); len(l.buffered) > 0 && l.credit > 0; {
		line, rest, _ := bytes.Cut(l.buffered, []byte("\n"))
		l.buffered, l.credit = rest, l.credit-len(line)-1
		var key int
		var at time.Duration
		if _, err := fmt.Sscan(string(line), &key, &at); err != nil {
			asked, l.marks = append(asked, reply{time.Now().Add(l.roundTrip), line}), l.marks+1
		} else if at < l.newest[key] {
			t.Errorf("series %d went back from %v to %v", key, l.newest[key], at)
		} else {
			l.newest[key], l.ages = at, append(l.ages, time.Since(l.began)+l.roundTrip/2-at)
		}
	}
	switch l.credit = min(l.credit, 0); l.answers {
	case each:
		l.replies = append(l.replies, asked...)
	case onlyTheLast:
		l.replies = append(l.replies, asked[max(len(asked)-1, 0):]...)
	case never:
	}
	time.Sleep(tick)
}

func (l *link) wantFresh(t *testing.T, median time.Duration, length time.Duration) {
	t.Helper()
	slices.Sort(l.ages)
	if got := l.ages[len(l.ages)/2]; got > median {
		t.Errorf("the median age is %v", got)
	}
	if carried := len(l.ages) * 151; carried < l.rate*int(length/time.Second)*8/10 {
		t.Errorf("the link carried only %d bytes", carried)
	}
}

func (l *link) wantAll(t *testing.T) {
	t.Helper()
	if len(l.ages) < l.offered {
		t.Errorf("%d of %d values arrived", len(l.ages), l.offered)
	}
}

func TestASlowReaderSkipsAheadWhateverBuffersLieBetween(t *testing.T) {
	for _, c := range []struct {
		rate              int
		roundTrip, median time.Duration
	}{{50_000, 0, 500 * time.Millisecond}, {50_000, 300 * time.Millisecond, 700 * time.Millisecond}, {15_000, 100 * time.Millisecond, 1500 * time.Millisecond}} {
		l := &link{rate: c.rate, roundTrip: c.roundTrip}
		withLink(t, l, func() {
			l.run(t, 20*time.Second, 100, 50*time.Millisecond)
			l.wantFresh(t, c.median, 20*time.Second)
		})
	}
}

func TestAFastReaderOnALongLinkLosesNothing(t *testing.T) {
	for _, roundTrip := range []time.Duration{0, 300 * time.Millisecond, 700 * time.Millisecond} {
		for count, period := range map[int]time.Duration{100: 50 * time.Millisecond, 2000: time.Second} {
			l := &link{rate: 5_000_000, roundTrip: roundTrip}
			withLink(t, l, func() {
				l.run(t, 5*time.Second, count, period)
				l.run(t, 10*time.Second, count, period)
				if l.wantAll(t); l.marks > 250 {
					t.Errorf("it was asked %d times", l.marks)
				}
			})
		}
	}
}

func TestThePaceFollowsALinkThatChanges(t *testing.T) {
	const period = 50 * time.Millisecond
	l := &link{rate: 5_000_000, roundTrip: 10 * time.Millisecond}
	withLink(t, l, func() {
		l.run(t, 5*time.Second, 100, period)
		l.rate = 50_000
		l.run(t, 7*time.Second, 100, period)
		l.run(t, 5*time.Second, 100, period)
		l.wantFresh(t, 500*time.Millisecond, 5*time.Second)

		l.rate, l.roundTrip = 5_000_000, 600*time.Millisecond
		l.run(t, 15*time.Second, 100, period)
		l.run(t, 5*time.Second, 100, period)
		l.wantAll(t)
	})
}

func TestAReaderThatAnswersNoMarksIsNotHeldBack(t *testing.T) {
	l := &link{rate: 5_000_000, answers: never}
	withLink(t, l, func() {
		l.run(t, 10*time.Second, 100, 50*time.Millisecond)
		if l.wantAll(t); len(l.queue.latest.flight.marks) > maxMarks {
			t.Errorf("%d marks are remembered", len(l.queue.latest.flight.marks))
		}
	})
}

func TestTheFinalValueArrivesOnAnyLink(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		l := &link{answers: answering(seed % 2)}
		withLink(t, l, func() {
			for range 4 {
				l.rate, l.roundTrip = 10_000<<random.IntN(10), tick*time.Duration(random.IntN(300))
				l.run(t, time.Second, 1+random.IntN(200), tick*time.Duration(5+random.IntN(50)))
				l.queue.Ping()
			}
		})
	}
}
