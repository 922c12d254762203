package redis

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

const keeperLease = 5 * time.Second

// A keeper subscribes to the kept channels, and stores the plain messages: those that a backend sends there with PUBLISH.
// Two nodes are keepers at a time, so that nothing is missed when one is lost.
//
// Each publishes a mark with every heartbeat. All nodes get marks and messages in one order, so "the third on
// this channel since that mark" identifies a message, and Redis stores it from whichever keeper brings it first.
// A mark also carries Redis's count of PUBLISH calls. If no keeper was subscribed from one mark to
// the next and their counts differ, earlier cursors are invalid and earlier values may be stale.
type keeper struct {
	queue      *workQueue[func(*backlog)]
	backlog    backlog     // owned by updateBacklog
	subscribed *rules      // those whose patterns it wants, or nil; owned by heartbeat
	senior     atomic.Bool // it has been a keeper for longer than the other

	// Owned by dispatch.
	active, next *rules // next takes over at a mark
	lastSeq      uint64 // the highest Seq that a kept message before this point can have, on the keeper's channels
}

// renewKeeper subscribes to what the rules keep, and takes or renews a keeper's lease if one is to be had.
func (c *connection) renewKeeper(r *rules) error {
	k := &c.keeper
	if k.subscribed == r {
		leased, err := c.publishMark(r)
		if err == nil && !leased {
			return c.stopKeeper()
		}
		return err
	}
	leased, err := false, c.subscribePatterns(r.keeperPatterns...)
	if err != nil {
		err = fmt.Errorf("subscribing to the kept channels %q: %w", r.keeperPatterns, err)
	} else {
		defer c.unsubscribeKeeper(k.subscribed)
		k.subscribed = r
		if err = c.settleThen(func() { k.next = r }); err == nil {
			leased, err = c.publishMark(r)
		}
	}
	if !leased {
		return errors.Join(err, c.stopKeeper())
	}
	return c.settle()
}

func (c *connection) publishMark(r *rules) (leased bool, err error) {
	rank, err := c.evalOn(c.leases, markScript, c.storeArgs(r, milliseconds(keeperLease), controlMark+" ")...).AsInt64()
	c.keeper.senior.Store(rank == 1)
	return rank > 0, err
}

func (c *connection) stopKeeper() error {
	k := &c.keeper
	if k.subscribed == nil {
		return nil
	}
	defer c.unsubscribeKeeper(k.subscribed)
	k.subscribed = nil
	return c.settleThen(func() {
		k.active, k.next = nil, nil
		k.queue.put(func(b *backlog) { b.current = nil }, 0)
	})
}

func (c *connection) unsubscribeKeeper(r *rules) {
	if r != nil {
		c.unsubscribePatterns(r.keeperPatterns...)
	}
}

// onMark reads a Seq, a space and a publish count.
func (k *keeper) onMark(detail string) {
	digits, publishCount, _ := strings.Cut(detail, " ")
	mark := number(digits)
	k.lastSeq = max(k.lastSeq, mark)
	if k.active = k.next; k.active != nil {
		k.queue.put(func(b *backlog) { b.begin(mark, publishCount) }, itemOverhead)
	}
}

// onMessage sees every message, and queues the plain ones that are to be kept.
func (k *keeper) onMessage(channel string, m *engine.Message, readable bool) {
	k.lastSeq = max(k.lastSeq, m.Position.Seq)
	if k.active == nil || m.Position.Epoch != 0 {
		return
	}
	rule := k.active.ruleFor(channel)
	if rule == nil || (engine.Name{Text: channel}).Check() != nil {
		return
	}
	plain := plainMessage{after: k.lastSeq, from: m.From, data: m.Data}
	k.queue.put(func(b *backlog) { b.add(channel, rule, plain, readable) }, plain.size()+len(channel))
}
