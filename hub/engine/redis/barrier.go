package redis

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

const (
	barrierTimeout = 2 * time.Second
	// maxAnswers is the most nodes that a barrier waits for.
	maxAnswers = 1 << 16
)

var errNodeSilent = fmt.Errorf("%w: another node does not answer", engine.ErrUnavailable)

// A barrier waits for other nodes to catch up. It reaches them behind all that was published
// before it, and they answer once they have dispatched that and, if they are keepers, stored it.
type barrier struct {
	answers  chan struct{}
	unstored atomic.Bool // a node that has answered may not have stored every plain message
}

type barriers struct {
	requestKeepers func() *future // a shared call of awaitKeepers
	allStored      atomic.Bool    // what the last one found

	// keepersPassed is a position that was read before a barrier that the keepers have passed, or nil.
	keepersPassed atomic.Pointer[engine.Position]

	count   atomic.Int64
	waiting sync.Map // each *barrier, by its number
}

// awaitBarrier has send publish a barrier, and waits for as many answers as send returns.
func (c *connection) awaitBarrier(timeout time.Duration, send func(detail string) (int64, error)) (allStored bool, err error) {
	number, b := decimal(c.barriers.count.Add(1)), &barrier{answers: make(chan struct{}, maxAnswers)}
	c.barriers.waiting.Store(number, b)
	defer c.barriers.waiting.Delete(number)
	wanted, err := send(c.id + " " + number)
	if err != nil {
		return false, c.translate(err)
	}
	deadline := time.After(timeout)
	for range wanted {
		select {
		case <-b.answers:
		case <-deadline:
			return false, errNodeSilent
		case <-c.alive.Done():
			return false, errDown
		}
	}
	return wanted > 0 && !b.unstored.Load(), nil
}

// awaitKeepers returns once a keeper has stored all earlier plain messages, or has said that it cannot. Otherwise
// such a message could be too early for a new subscriber to get it live, and too late for it to find it stored.
func (c *connection) awaitKeepers() error {
	allStored, err := c.awaitBarrier(barrierTimeout, func(detail string) (int64, error) {
		keepers, err := c.eval(barrierScript, controlBarrier+" "+detail).AsInt64()
		return min(keepers, 1), err
	})
	c.barriers.allStored.Store(allStored)
	return err
}

// awaitNodes waits for every node that listens to one of Sluice's own channels.
func (c *connection) awaitNodes(channel string) error {
	_, err := c.awaitBarrier(barrierTimeout, func(detail string) (int64, error) { return c.sendControl(channel, controlBarrier, detail).AsInt64() })
	return err
}

func (c *connection) answerBarrier(detail string, allStored bool) {
	sender, number, _ := strings.Cut(detail, " ")
	if !allStored {
		c.logError(c.sendControl(oneNode+sender, controlUnstored, number).Error())
	}
	c.logError(c.sendControl(oneNode+sender, controlPassed, number).Error())
}

func (all *barriers) onAnswer(word, number string) {
	found, _ := all.waiting.Load(number)
	switch b, _ := found.(*barrier); {
	case b == nil:
	case word == controlUnstored:
		b.unstored.Store(true)
	case len(b.answers) < maxAnswers:
		b.answers <- struct{}{}
	}
}
