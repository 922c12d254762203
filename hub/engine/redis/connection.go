package redis

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// One round trip carries this much at most, so that no caller keeps the others waiting for long.
const (
	pipelineLength = 512
	pipelineBytes  = 1 << 20
)

// A connection is three sockets to one server, for commands, subscriptions and leases, and the goroutines that use them.
// Its calls have no deadlines: they all end when it does, and it ends when Redis goes silent.
type connection struct {
	*node
	id     string // what Redis knows the node by
	alive  context.Context
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup

	// Fixed once it is connected.
	address, peer string    // as dialed, and as resolved
	server        string    // changes whenever the server may have lost writes: when it restarts or is promoted
	runID         string    // begins server
	reconnectedAt time.Time // zero for a node's first
	commands      rueidis.Client
	subscriber    rueidis.DedicatedClient
	leases        rueidis.DedicatedClient // carries no messages, so that no heartbeat waits behind any

	configEpoch uint64 // the latest in which the Sentinels have named the address; owned by checkPrimary
	evictions   string // Redis's count when it was last read; owned by heartbeat

	dispatcher          dispatcher
	coverage            coverage
	reads               readGate
	keeper              keeper
	barriers            barriers
	rechecks            rechecks
	pacer               pacer
	stale               staleNames
	sharedPublishes     *workQueue[*sharedPublish]
	sharedSettles       *workQueue[*sharedPublish]
	subscriptionChanges *workQueue[subscriptionChange]
	entryChanges        *workQueue[entryChange]
	questions           *workQueue[string]
	requestHeartbeat    func() *future

	registered   atomic.Pointer[rules] // the rules that Redis has been told of
	heartbeatErr atomic.Pointer[error] // why the last heartbeat failed, or nil
	joined       atomic.Bool           // a heartbeat has worked, so the store's epoch is one of this server's
	leaving      atomic.Bool           // the next heartbeat is the last
	published    atomic.Bool           // Publish has used this connection
	relistDue    atomic.Bool           // presence is about to be listed again
}

func newConnection(n *node) *connection {
	c := &connection{node: n, id: newConnectionID(n.nodes.self), reads: newReadGate(), stale: staleNames{names: map[engine.Name]bool{}}}
	c.alive, c.cancel = context.WithCancelCause(context.Background())
	c.dispatcher.queue = startWorker(c, dispatchBytes, c.dispatch)
	c.keeper.queue = startWorker(c, keeperBytes, c.updateBacklog)
	c.pacer.queue = startWorker(c, 0, c.grantPermits)
	c.sharedPublishes, c.sharedSettles = startWorker(c, 0, c.sendShared), startWorker(c, 0, c.settleShared)
	c.subscriptionChanges = startWorker(c, 0, c.sendSubscriptionChanges)
	c.entryChanges = startWorker(c, 0, c.sendEntryChanges)
	c.questions = startWorker(c, dispatchBytes, c.answerQuestions)
	c.coverage.request, c.coverage.refused = shareCall(c, c.updateCovers), map[string]bool{}
	c.coverage.held.Store(new(coverSet))
	c.requestHeartbeat = shareCall(c, c.heartbeat)
	c.barriers.requestKeepers = shareCall(c, c.awaitKeepers)
	return c
}

// restore brings Redis and the node up to date with each other, and then makes this the node's current connection.
// What Redis refuses to write is left to a later heartbeat.
func (c *connection) restore(previous *connection) error {
	info, err := c.info("default")
	if err != nil {
		return err
	}
	c.runID, c.server, c.evictions = info["run_id"], info["run_id"]+info["master_replid2"], info["evicted_keys"]
	if err := c.loadScripts(); err != nil {
		return err
	}
	c.restoreCovers(previous)
	resubscribed := c.subscriptions.resubscribe(c)
	subscribe := c.subscriber.B().Subscribe().Channel(c.own+everyNode, c.own+recheckers, c.own+oneNode+c.id, c.own+oneNode+c.nodes.self).Build()
	if err := c.subscriber.Do(context.Background(), subscribe).Error(); err != nil {
		return fmt.Errorf("SUBSCRIBE to Sluice's own channels, %s*: %w", c.own, err)
	}
	if err := c.await(c.requestHeartbeat()); err != nil && !refusesWrites(err) {
		return err
	}
	c.startHeartbeats()
	if c.cluster != nil {
		c.watchLinks()
	}
	if err := c.revocations.exchange(c); err != nil && !refusesWrites(err) {
		return err
	}
	c.startWebhook(previous)
	c.presence.rewrite(c)
	if err := c.awaitEntryChanges(); err != nil {
		return err
	}
	if previous != nil {
		if err := c.cleanUpAfter(previous); err != nil {
			return err
		}
	}
	for _, result := range resubscribed {
		_ = c.await(result) // a refusal is retried, and a lost connection shows below
	}
	c.every(heartbeatEvery, c.retryRefused)
	c.every(heartbeatEvery, c.refreshStale)
	c.every(heartbeatEvery, c.reviewCovers)
	c.receiver.Recheck(engine.Recheck{}) // for any that it has missed, before a message can reach who has lost a room
	return c.settleThen(func() {
		if c.dispatcher.open = true; previous != nil {
			c.reconnectedAt = time.Now()
		}
		c.current.Store(c)
		c.receiver.Gap(engine.Name{})
	})
}

func (c *connection) cleanUpAfter(previous *connection) error {
	if err := c.eval(releaseScript, previous.id).Error(); err != nil && !refusesWrites(err) {
		return err
	}
	c.requestHeartbeat()
	// Around a failover two servers take messages. Nodes that moved first have missed what this one sent to the old server.
	if previous.published.Load() && (previous.peer != c.peer || errors.Is(context.Cause(previous.alive), errDemoted)) {
		return c.sendControl(everyNode, controlGap, c.id).Error()
	}
	return nil
}

// checkAlive may be called on nil, which stands for a node that has never connected.
func (c *connection) checkAlive() error {
	if c == nil || c.alive.Err() != nil {
		return errDown
	}
	return nil
}

// checkWritable also fails while heartbeats do.
func (c *connection) checkWritable() error {
	if err := c.checkAlive(); err != nil {
		return err
	}
	if err := c.heartbeatErr.Load(); err != nil {
		return *err
	}
	return nil
}

// fail ends the connection, unless it has ended, and returns the error for clients.
func (c *connection) fail(cause error) error {
	c.cancel(cause)
	return errDown
}

// close returns once the connection will pass nothing more to the Receiver.
func (c *connection) close() {
	c.cancel(errDown)
	c.tasks.Wait()
	c.unsubscribeKeeper(c.keeper.subscribed)
	if c.commands != nil {
		c.commands.Close()
	}
}

// every repeats a task for as long as the connection lives. An error ends the connection.
func (c *connection) every(pause time.Duration, task func() error) {
	c.tasks.Go(func() {
		for sleep(c.alive, pause) {
			if err := task(); err != nil {
				c.cancel(err)
			}
		}
	})
}

func (c *connection) await(f *future) error {
	select {
	case <-f.done:
		return f.err
	case <-c.alive.Done():
		return errDown
	}
}

func (c *connection) command(name string, args ...string) rueidis.Completed {
	return c.commands.B().Arbitrary(name).Args(args...).Build()
}

func (c *connection) do(name string, args ...string) rueidis.RedisResult {
	return c.commands.Do(context.Background(), c.command(name, args...))
}
