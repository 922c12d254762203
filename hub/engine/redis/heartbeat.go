package redis

import (
	"errors"
	"fmt"
	"strconv"
	"time"
)

const (
	heartbeatEvery = time.Second
	// nodeLease is how long a node's presence entries outlive its last heartbeat.
	nodeLease = 10 * time.Second
	// leaveTimeout bounds a closing node's last calls. Its leases run out in any case.
	leaveTimeout = time.Second
)

var errLapsed = errors.New("the node's lease is gone: Redis was flushed, or the node stood still")

// The stages of a connection, as its heartbeats report them.
const (
	joining  = "joining"
	staying  = "staying"
	resuming = "resuming" // after Redis has refused to renew its lease, or has evicted it
	leaving  = "leaving"
)

func (c *connection) startHeartbeats() {
	rewritten := time.Now()
	c.every(heartbeatEvery, func() error {
		c.logError(c.await(c.requestHeartbeat()))
		age := time.Since(rewritten)
		if c.heartbeatErr.Load() == nil && (age > presenceRefresh || age > presenceRepair && c.presence.dirty.Load()) {
			c.presence.rewrite(c)
			rewritten = time.Now()
		}
		return nil
	})
}

// extendLease keeps the node alive while a heartbeat waits for the dispatcher or for the other sockets.
// It is also this socket's ping. What Redis refuses, the heartbeat reports.
func (c *connection) extendLease() error {
	c.evalOn(c.leases, extendScript, milliseconds(nodeLease))
	return nil
}

// heartbeat renews the node's leases, registers its rules, and removes some of what has expired.
// It is called only through requestHeartbeat, so that no two overlap.
func (c *connection) heartbeat() error {
	if err := c.checkAlive(); err != nil {
		return err
	}
	r := c.rules.Load()
	if c.leaving.Load() {
		c.giveUpLeases(r)
		return c.fail(errDown)
	}
	// Cursors on newly kept channels are valid once Redis knows the rules, so a keeper must subscribe to them first.
	if s := c.keeper.subscribed; s != nil && s != r {
		c.logError(c.renewKeeper(r))
	}
	revocations := c.revocations.count()
	reply, err := c.renewLease(r)
	if err != nil {
		translated := c.translate(err)
		c.heartbeatErr.Store(&translated)
		return err
	}
	c.heartbeatErr.Store(nil)
	c.noteWritesTaken()
	if reply.mayBeKeeper {
		c.logError(c.renewKeeper(r))
	} else {
		c.logError(c.stopKeeper())
	}
	c.registered.Store(r)
	if reply.moreToRemove {
		c.requestHeartbeat()
	}
	if c.joined.Swap(true) && (c.revocations.dirty.Swap(false) || reply.revocations < revocations) {
		return c.revocations.exchange(c)
	}
	return nil
}

// renewLease also takes a new lease, if Redis has evicted the old one or has refused to renew it.
func (c *connection) renewLease(r *rules) (heartbeatReply, error) {
	if c.heartbeatErr.Load() == nil {
		if !c.joined.Load() {
			return c.sendHeartbeat(joining, r)
		}
		if reply, err := c.sendHeartbeat(staying, r); codeOf(err) != codeLapsed {
			return reply, err
		}
		stats, err := c.info("stats")
		if err != nil {
			return heartbeatReply{}, err
		}
		if stats["evicted_keys"] == c.evictions {
			return heartbeatReply{}, c.fail(errLapsed)
		}
		if c.evictions = stats["evicted_keys"]; c.isNewProblem("eviction") {
			c.log.Warn("Redis is at maxmemory and evicts Sluice's keys, so kept messages and presence entries may go missing")
		}
		c.relistSoon()
	}
	c.presence.dirty.Store(true)
	return c.sendHeartbeat(resuming, r)
}

type heartbeatReply struct {
	mayBeKeeper  bool // the node is a keeper, or one is wanted
	revocations  int  // how many Redis has
	moreToRemove bool
}

func (c *connection) sendHeartbeat(stage string, r *rules) (heartbeatReply, error) {
	willing := strconv.FormatBool(len(r.keeperPatterns) > 0 && stage != leaving)
	reply, err := c.evalOn(c.leases, heartbeatScript, stage, milliseconds(nodeLease), willing, milliseconds(revocationTTL)).AsIntSlice()
	var more bool
	if err == nil {
		more, err = c.evalOn(c.leases, cleanupScript, c.storeArgs(r, stage, r.text)...).AsBool()
	}
	if err != nil {
		return heartbeatReply{}, fmt.Errorf("the keys %s*: %w", c.own, err)
	}
	return heartbeatReply{mayBeKeeper: reply[0] == 1, revocations: int(reply[1]), moreToRemove: more || reply[2] == 1}, nil
}

// leave ends the connection with a last heartbeat, so that the other nodes need not wait for its leases to run out.
func (c *connection) leave() {
	defer time.AfterFunc(leaveTimeout, func() { c.cancel(errDown) }).Stop()
	c.leaving.Store(true)
	c.requestHeartbeat()
	<-c.alive.Done()
}

// giveUpLeases ignores errors, since the other nodes find out by themselves in the end.
func (c *connection) giveUpLeases(r *rules) {
	if c.keeper.subscribed != nil { // the next keeper goes on from this mark
		_, _ = c.publishMark(r)
		_ = c.awaitNodes(oneNode + c.id)
	}
	if _, err := c.sendHeartbeat(leaving, r); err == nil {
		c.sendControl(everyNode, controlVacant, c.id)
	}
}
