// Package hub routes messages to subscribers, as Redis's pub/sub does, and holds what each
// has not been sent yet. It knows no socket, HTTP or token, and is handed its encoders.
//
// A message is queued on its publisher's goroutine, under its channel's shard lock, which gives
// every subscriber one order. Locks are taken in this order, and never held across I/O:
// shard or pattern table, topic or room, queue, budget or gate.
package hub

import (
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/glob"
)

const (
	shardCount = 64
	sweepEvery = 100 * time.Millisecond
)

// Options configure a Hub.
type Options struct {
	Limits    Limits
	Retention Retention

	// Engine starts the hub's engine. Nil means Local.
	Engine func(Receiver) (Engine, error)

	// FrameSize returns the most bytes that one delivery of the message takes in any Format.
	FrameSize func(*Message) int

	// Revoked is told of revocations made on any node. It must not block.
	Revoked func(Revocation)

	// Written is told, for a sample of deliveries, the time from queueing to the kernel. It must not block.
	Written func(time.Duration)
}

// A Hub is one node's subscriptions and send queues.
type Hub struct {
	options Options
	engine  Engine
	started time.Time
	seed    maphash.Seed
	limits  atomic.Pointer[liveLimits]

	shards [shardCount]shard

	patternsMu sync.Mutex // for changes; publishers read the index without it
	patterns   glob.Index[*topic]

	roomsMu sync.RWMutex
	rooms   map[string]*room

	subscriptions atomic.Int64
	budget        budget
	gate          gate

	closed     chan struct{}
	background sync.WaitGroup
}

type shard struct {
	mu       sync.Mutex
	channels map[string]*topic

	published, publishedBytes, delivered, runs atomic.Uint64

	_ [80]byte // keeps neighbouring shards off one cache line
}

// New starts a hub and its engine.
func New(options Options) (*Hub, error) {
	h := &Hub{options: options, started: time.Now(), seed: maphash.MakeSeed(), rooms: map[string]*room{}, closed: make(chan struct{})}
	h.budget.holders = map[*Queue]struct{}{}
	h.gate.turn = make(chan struct{}, 1)
	h.gate.opened = make(chan struct{}, 1)
	h.limits.Store(newLiveLimits(options.Limits))
	for i := range h.shards {
		h.shards[i].channels = map[string]*topic{}
	}
	start := options.Engine
	if start == nil {
		start = Local
	}
	var err error
	if h.engine, err = start(receiver{h}); err != nil {
		return nil, err
	}
	h.engine.Retain(options.Retention)
	h.background.Go(h.sweep)
	return h, nil
}

// Close stops the hub and its engine. Subscribers must have left first.
func (h *Hub) Close() {
	close(h.closed)
	h.engine.Close()
	h.background.Wait()
}

// Limits returns the limits in force.
func (h *Hub) Limits() Limits { return h.limits.Load().Limits }

// SetLimits binds open sessions too. Running soft clocks keep their start.
func (h *Hub) SetLimits(limits Limits) {
	h.limits.Store(newLiveLimits(limits))
	h.enforce()
}

// Retain replaces the rules for kept messages.
func (h *Hub) Retain(retention Retention) { h.engine.Retain(retention) }

// Ready reports why the engine cannot work just now.
func (h *Hub) Ready() error { return h.engine.Ready() }

// Revoke reaches Options.Revoked on every node.
func (h *Hub) Revoke(revocation Revocation) error { return h.engine.Revoke(revocation) }

// Allows reports why the engine may not touch a name.
func (h *Hub) Allows(name Name) error { return h.engine.Check(name) }

// CheckSize refuses a payload over the limit, and a message that would drop everyone who gets it.
func (h *Hub) CheckSize(m *Message) error {
	limits := h.limits.Load()
	if limits.MaxPayload > 0 && Size(len(m.Data)) > limits.MaxPayload {
		return fmt.Errorf("%w: the payload is %d bytes, and max-message-size is %v", ErrTooLarge, len(m.Data), limits.MaxPayload)
	}
	// Escaping makes six bytes of one at most, so most messages need no closer look.
	hard := limits.Buffer.Hard
	if hard.reached(6*(len(m.Data)+4*MaxName)) && hard.reached(h.frameSize(m)) {
		return fmt.Errorf("%w: with its framing it could reach the hard limit of client-output-buffer-limit, %v", ErrTooLarge, hard)
	}
	return nil
}

// frameSize measures a copy. A pointer that reaches a function value escapes, which would put every message on the heap.
func (h *Hub) frameSize(m *Message) int {
	measured := *m
	size := h.options.FrameSize(&measured)
	m.Rendered = measured.Rendered
	return size
}

// Publish sends messages that have passed Name.Check, Allows and CheckSize, in order, and fills in results.
// It waits while the gateway's own writers lag, but never for a slow reader.
func (h *Hub) Publish(messages []Message, results []Result) {
	if len(messages) == 0 {
		return
	}
	clear(results)
	h.engine.Publish(messages, results)
	var count, bytes int
	for i := range messages {
		if results[i].Err == nil {
			count, bytes = count+1, bytes+len(messages[i].Data)
		}
	}
	counters := h.shardOf(messages[0].Channel)
	counters.published.Add(uint64(count))
	counters.publishedBytes.Add(uint64(bytes))
}

func (h *Hub) shardOf(channel string) *shard {
	return &h.shards[maphash.String(h.seed, channel)%shardCount]
}

// now is the hub's monotonic clock. It never reads 0, which stands for no time.
func (h *Hub) now() time.Duration { return time.Since(h.started) + 1 }

// sweep runs the soft clocks, which must go off whether or not more messages come.
func (h *Hub) sweep() {
	for h.pause(sweepEvery) {
		h.enforce()
	}
}

// pause sleeps, and reports whether the hub is still open.
func (h *Hub) pause(length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-h.closed:
		return false
	}
}

// Stats are a hub's running totals and present load.
type Stats struct {
	Published, PublishedBytes uint64 // accepted by this node
	Delivered                 uint64 // copies queued on this node
	Subscriptions             int
	QueuedBytes               int   // summed over the sessions that are behind
	HeldBytes                 int64 // what maxmemory-clients counts
}

// Stats returns the current figures.
func (h *Hub) Stats() Stats {
	stats := Stats{Subscriptions: int(h.subscriptions.Load()), HeldBytes: h.budget.used.Load()}
	for i := range h.shards {
		stats.Published += h.shards[i].published.Load()
		stats.PublishedBytes += h.shards[i].publishedBytes.Load()
		stats.Delivered += h.shards[i].delivered.Load()
	}
	for _, q := range h.budget.list() {
		stats.QueuedBytes += q.Backlog().Bytes
	}
	return stats
}
