package redis

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

const (
	// Beyond dispatchBytes, messages wait in Redis, under its client-output-buffer-limit.
	dispatchBytes = 1 << 20
	// itemOverhead is what a queued item counts for, beyond its own bytes.
	itemOverhead = 128
)

// A dispatcher passes what the subscriber's socket reads to the Receiver. What arrives while the hub is busy
// goes on as one batch, which the hub encodes and queues together; on a quiet node nothing waits.
type dispatcher struct {
	queue *workQueue[inbound]

	copies copyFilter // owned by the goroutine that reads the socket

	// Owned by dispatch.
	open  bool // until then messages are dropped, so that none can precede the gap that covers it
	batch []engine.Message
}

// An inbound is a message from Redis, or a function to run once all before it have been dispatched.
type inbound struct {
	rueidis.PubSubMessage
	then func()
}

// A copyFilter tells the first copy of a message from the others. Redis sends them together, one for each matching
// subscription, the channel's own first. While the subscriptions stay the same, so do those that bring a channel's
// messages, and one that comes again begins the next message.
type copyFilter struct {
	channel  string
	patterns []string // that have brought the last message, with "" for the channel itself
}

func (f *copyFilter) isFirst(m *rueidis.PubSubMessage) bool {
	if m.Channel != f.channel || slices.Contains(f.patterns, m.Pattern) {
		f.reset()
	}
	f.channel, f.patterns = m.Channel, append(f.patterns, m.Pattern)
	return len(f.patterns) == 1
}

func (f *copyFilter) reset() { f.patterns = f.patterns[:0] }

func (c *connection) onSubscription(rueidis.PubSubSubscription) { c.dispatcher.copies.reset() }

func (c *connection) onMessage(m rueidis.PubSubMessage) {
	if c.dispatcher.copies.isFirst(&m) {
		c.dispatcher.queue.put(inbound{PubSubMessage: m}, itemOverhead+len(m.Channel)+len(m.Message))
	}
}

func (c *connection) afterDispatch(then func()) { c.dispatcher.queue.put(inbound{then: then}, 0) }

func (c *connection) dispatch(items []inbound) {
	for i := range items {
		switch item := &items[i]; {
		case item.then != nil:
			c.deliverBatch()
			item.then()
		case !reserved(item.Channel):
			c.addToBatch(&item.PubSubMessage)
		case item.Pattern == "":
			c.deliverBatch()
			c.onControl(strings.TrimPrefix(item.Channel, c.own), item.Message)
		}
	}
	c.deliverBatch()
}

func (c *connection) addToBatch(raw *rueidis.PubSubMessage) {
	d, channel := &c.dispatcher, strings.TrimPrefix(raw.Channel, c.prefix)
	m, readable := decodeMessage(channel, raw.Message)
	c.keeper.onMessage(channel, &m, readable)
	if readable {
		d.batch = append(d.batch, m)
		c.raiseWatermark(&d.batch[len(d.batch)-1])
	} else if c.deliverBatch(); d.open {
		c.receiver.Skipped(channel)
	}
}

func (c *connection) deliverBatch() {
	d := &c.dispatcher
	if d.open && len(d.batch) > 0 {
		c.receiver.Relay(d.batch)
	}
	clear(d.batch)
	d.batch = d.batch[:0]
}

func (c *connection) ping() error {
	return c.subscriber.Do(context.Background(), c.subscriber.B().Ping().Build()).Error()
}

// settle returns once all that Redis has published so far has been dispatched: the answer to a PING comes after it.
func (c *connection) settle() error { return c.settleThen(func() {}) }

// settleThen also runs a function at that point, on the dispatcher's goroutine.
func (c *connection) settleThen(then func()) error {
	if err := c.ping(); err != nil {
		return c.translate(err)
	}
	settled := newFuture()
	c.afterDispatch(func() {
		then()
		settled.finish(nil)
	})
	return c.await(settled)
}
