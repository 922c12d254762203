// Package hub routes messages and presence to subscribers' queues, as Redis's pub/sub does.
// It knows no socket, HTTP or token, and is handed its encoders.
//
// A message is queued on its publisher's goroutine, under its shard's lock or its topic's, which gives every
// subscriber one order. docs/architecture.md has the order of all locks.
package hub

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// Options configure a Hub.
type Options struct {
	Limits    queue.Limits
	Retention engine.Retention

	Engine engine.Start

	// FrameSize returns the most bytes that one delivery of the message takes in any Format.
	FrameSize func(*engine.Message) int

	// Revoked is told of revocations made on any node. It must not block.
	Revoked func(engine.Revocation)

	// Recheck and Announce, if set, do what an engine.Receiver's do.
	Recheck  func(engine.Recheck)
	Announce func(context.Context, []engine.PresenceEvent) error

	// Answer, if set, does what an engine.Receiver's does.
	Answer func(engine.Question) []byte

	// Written is told, for a sample of deliveries, the time from queueing to the kernel. It must not block.
	Written func(time.Duration)
}

// A Hub is one node's subscriptions and send queues.
type Hub struct {
	options Options
	engine  engine.Engine
	seed    maphash.Seed
	queues  *queue.Group

	shards   [shardCount]shard
	patterns patternTable

	watchersMu sync.RWMutex
	watchers   map[string]*watchers // by channel

	retention   atomic.Pointer[engine.Retention]
	compression atomic.Pointer[compressionRules]
	pages       *pages
	stream      stream

	subscriptions atomic.Int64
	paused        sync.Map // each *pause, by its *subscription, which so stays small

	closed     chan struct{}
	background sync.WaitGroup
}

// New starts a hub and its engine.
func New(options Options) (*Hub, error) {
	h := &Hub{options: options, seed: maphash.MakeSeed(), watchers: map[string]*watchers{}, closed: make(chan struct{})}
	for i := range h.shards {
		h.shards[i].channels = map[string]*topic{}
	}
	h.queues = queue.NewGroup(options.Limits, options.Written)
	h.pages = newPages(h.queues)
	h.setCompression(options.Retention.Rules)
	var err error
	if h.engine, err = options.Engine(receiver{h}); err != nil {
		h.queues.Close()
		return nil, err
	}
	h.Retain(options.Retention)
	return h, nil
}

// Close stops the hub and its engine. Subscribers must have left first.
func (h *Hub) Close() {
	close(h.closed)
	h.engine.Close()
	h.background.Wait()
	h.queues.Close()
	h.pages.expire(0)
}

// NewHolding counts memory that is held for a client against Limits.MaxMemory.
func (h *Hub) NewHolding(holder queue.Holder) *queue.Holding { return h.queues.NewHolding(holder) }

// Limits returns the limits in force.
func (h *Hub) Limits() queue.Limits { return *h.queues.Limits() }

// SetLimits binds open sessions too.
func (h *Hub) SetLimits(limits queue.Limits) { h.queues.SetLimits(limits) }

// Retain replaces the rules for channels.
func (h *Hub) Retain(retention engine.Retention) {
	h.retention.Store(&retention)
	h.setCompression(retention.Rules)
	h.engine.History.Retain(retention)
}

func (h *Hub) keeps(channel string) bool { return h.retention.Load().RuleFor(channel) >= 0 }

// Ready reports why the engine cannot work just now.
func (h *Hub) Ready() error { return h.engine.Ready() }

// Revoke reaches Options.Revoked on every node.
func (h *Hub) Revoke(revocation engine.Revocation) error {
	return h.engine.Revocations.Revoke(revocation)
}

// Recheck reaches Options.Recheck on every node, as engine.Revocations says.
func (h *Hub) Recheck(recheck engine.Recheck) error { return h.engine.Revocations.Recheck(recheck) }

// Nodes reaches Options.Answer on any one node.
func (h *Hub) Nodes() engine.Nodes { return h.engine.Nodes }

// Allows reports why the engine may not touch a name.
func (h *Hub) Allows(name engine.Name) error { return h.engine.Bus.Check(name) }

// CheckSize refuses a payload over the limit, and a message that would drop everyone who gets it.
func (h *Hub) CheckSize(m *engine.Message) error {
	limits := h.queues.Limits()
	if limits.MaxPayload > 0 && queue.Size(len(m.Data)) > limits.MaxPayload {
		return fmt.Errorf("%w: the payload is %d bytes, and max-message-size is %v", engine.ErrTooLarge, len(m.Data), limits.MaxPayload)
	}
	// Escaping makes six bytes of one at most, so most messages need no closer look.
	hard := limits.Buffer.Hard
	if hard.Reached(6*(len(m.Data)+4*engine.MaxName)) && hard.Reached(h.frameSize(m)) {
		return fmt.Errorf("%w: with its framing it could reach the hard limit of client-output-buffer-limit, %v", engine.ErrTooLarge, hard)
	}
	return nil
}

// frameSize measures a copy. A pointer that reaches a function value escapes, which would put every message on the heap.
func (h *Hub) frameSize(m *engine.Message) int {
	measured := *m
	size := h.options.FrameSize(&measured)
	m.Rendered = measured.Rendered
	return size
}

// Publish sends messages that have passed Name.Check, Allows and CheckSize, in order, and fills in results.
// It waits while our own writers lag for its receivers, but never for a slow reader.
func (h *Hub) Publish(messages []engine.Message, results []engine.Result) {
	if len(messages) == 0 {
		return
	}
	clear(results)
	h.engine.Bus.Publish(messages, results)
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
	stats := Stats{Subscriptions: int(h.subscriptions.Load())}
	for i := range h.shards {
		stats.Published += h.shards[i].published.Load()
		stats.PublishedBytes += h.shards[i].publishedBytes.Load()
		stats.Delivered += h.shards[i].delivered.Load()
	}
	stats.QueuedBytes, stats.HeldBytes = h.queues.Usage()
	return stats
}
