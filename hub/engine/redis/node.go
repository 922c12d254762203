package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// The pause between attempts to connect doubles from the first of these to the second.
const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = time.Second
)

// A node is what the parts of the engine share: bus, history, presence, revocations, nodes and batches.
type node struct {
	namespace
	target    target
	log       *slog.Logger
	receiver  engine.Receiver
	sentinels sentinels // nil without Sentinel
	cluster   *cluster  // nil unless Redis has turned out to be one

	current atomic.Pointer[connection] // the last that worked; nil before the first
	rules   atomic.Pointer[rules]

	subscriptions subscriptions
	patterns      wantedPatterns
	patternsLeft  atomic.Bool // since the covers were last reviewed
	presence      presence
	announcesMore atomic.Bool // a reload has added a webhook, and no gap says so yet
	revocations   revocations
	nodes         *nodes
	watermarks    watermarks
	problems      sync.Map // when each was last seen

	closing context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

func start(target target, names namespace, log *slog.Logger, receiver engine.Receiver) (engine.Engine, error) {
	n := &node{namespace: names, target: target, log: log, receiver: receiver, sentinels: newSentinels(&target)}
	n.subscriptions = subscriptions{refs: map[engine.Name]int{}}
	n.patterns = wantedPatterns{scopes: map[string]patternSet{}}
	n.presence = presence{node: n, wanted: map[entryKey]string{}, written: map[entryKey]writtenEntry{}, counted: map[entryKey]bool{}}
	n.revocations = revocations{node: n, known: engine.LatestRevocations{}}
	n.nodes = newNodes(n)
	n.closing, n.stop = context.WithCancel(context.Background())
	n.rules.Store(&rules{keyTTL: storeGrace})
	c, err := n.connect()
	if isPermanent(err) {
		n.close()
		return engine.Engine{}, fmt.Errorf("redis-url: %w", err)
	}
	n.running.Go(func() { n.stayConnected(c, err) })
	return engine.Engine{Bus: bus{n}, History: history{n}, Presence: &n.presence, Revocations: &n.revocations, Nodes: n.nodes, Batches: batches{n},
		Ready: n.ready, Close: n.close}, nil
}

// stayConnected reconnects until the engine closes. It begins with the result of the first attempt.
func (n *node) stayConnected(c *connection, err error) {
	logged := map[string]bool{} // the kinds of failure to connect, since the last loss
	for pause := minBackoff; ; pause = min(2*pause, maxBackoff) {
		kind := fmt.Sprint(codeOf(err), isPermanent(err))
		switch {
		case err == nil:
			n.log.Info("connected to Redis", "address", c.address)
			select {
			case <-c.alive.Done():
				n.log.Warn("lost Redis", "address", c.address, "cause", context.Cause(c.alive))
			case <-n.closing.Done():
				c.leave()
			}
			c.close()
			pause = minBackoff
			clear(logged)
		case conditions[codeOf(err)] != "":
			n.warnOnce(err)
		case !logged[kind] && n.closing.Err() == nil && (n.current.Load() == nil || codeOf(err) != "" || isPermanent(err)):
			n.log.Warn("cannot use Redis, and will keep trying", "cause", err)
			logged[kind] = true
		}
		if !sleep(n.closing, pause/2+rand.N(pause/2)) {
			return
		}
		c, err = n.connect()
	}
}

// connect returns a connection on which everything has been restored.
func (n *node) connect() (*connection, error) {
	c := newConnection(n)
	defer context.AfterFunc(n.closing, func() { c.cancel(errDown) })()
	err := c.dial()
	if err == nil {
		err = c.restore(n.current.Load())
	}
	if err != nil {
		if errors.Is(err, errDown) {
			err = context.Cause(c.alive)
		}
		c.close()
		if errors.Is(err, errCluster) {
			if err = n.useCluster(); err == nil {
				return n.connect()
			}
		}
		return nil, err
	}
	return c, nil
}

// connected returns the connection and the rules to work with. New rules are first registered in Redis, unless it refuses.
func (n *node) connected() (*connection, *rules, error) {
	c, r := n.current.Load(), n.rules.Load()
	if c != nil && c.registered.Load() != r && c.heartbeatErr.Load() == nil {
		c.logError(c.await(c.requestHeartbeat()))
	}
	return c, r, c.checkAlive()
}

// connectedFor checks the name again, so that a caller's mistake cannot reach outside the namespace.
func (n *node) connectedFor(name engine.Name) (*connection, *rules, error) {
	if err := n.Check(name); err != nil {
		return nil, nil, err
	}
	return n.connected()
}

func (n *node) ready() error { return n.current.Load().checkAlive() }

func (n *node) close() {
	n.stop()
	n.running.Wait()
	for _, s := range n.sentinels {
		s.close()
	}
}

// sleep reports whether the context is still alive afterwards.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
