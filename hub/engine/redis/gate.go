package redis

import (
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/time/rate"
)

// maxReads is how many pages a node reads at a time, and so how many a publish may have to wait behind.
const maxReads = 4

// What a page takes of Redis's time, roughly, and how much of that one node's pages may take.
const (
	callCost   = 25 * time.Microsecond
	stringCost = 1500 * time.Nanosecond
	entryCost  = 1000 * time.Nanosecond // of a stream, where no script handles it
	byteCost   = 4 * time.Nanosecond
	readRate   = time.Second / 2 // in each second
	readBurst  = time.Second
)

// A readGate bounds the reading of kept messages and presence lists, so that a crowd of readers leaves Redis time for publishers.
type readGate struct {
	underWay chan struct{}
	budget   *rate.Limiter // in nanoseconds
}

func newReadGate() readGate {
	return readGate{make(chan struct{}, maxReads), rate.NewLimiter(rate.Limit(readRate), int(readBurst))}
}

// gatedRead waits for its turn to read. A page's size shows only afterwards, so it is the next reader who waits for that.
func (c *connection) gatedRead(read func() (cost time.Duration, err error)) error {
	g := &c.reads
	g.underWay <- struct{}{} // those ahead end when the connection does
	defer func() { <-g.underWay }()
	if g.budget.WaitN(c.alive, int(callCost)) != nil {
		return errDown
	}
	cost, err := read()
	g.budget.ReserveN(time.Now(), int(min(cost, readBurst)))
	return c.translate(err)
}

// readPage is gatedRead for a list of strings.
func (c *connection) readPage(call func() rueidis.RedisResult) (page []string, err error) {
	err = c.gatedRead(func() (cost time.Duration, err error) {
		page, err = call().AsStrSlice()
		for _, text := range page {
			cost += stringCost + byteCost*time.Duration(len(text))
		}
		return cost, err
	})
	return page, err
}
