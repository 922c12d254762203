package hub

import (
	"context"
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
	relayPacer  relayPacer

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

// Keeps reports whether a rule keeps the channel's messages.
func (h *Hub) Keeps(channel string) bool { return h.retention.Load().RuleFor(channel) >= 0 }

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
