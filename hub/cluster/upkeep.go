package cluster

import (
	"errors"
	"fmt"
	"time"
)

const (
	heartbeatEvery = time.Second
	// nodeLease is how long a node's presence entries outlive its last heartbeat.
	nodeLease = 10 * time.Second
	// leavePatience bounds a closing node's farewell. Its leases run out in any case.
	leavePatience = time.Second
)

var errLapsed = errors.New("the node's lease is gone: Redis was flushed, or the node stood still")

// A stage is where a link is in its life.
type stage string

const (
	joining stage = "joining"
	staying stage = "staying"
	leaving stage = "leaving"
)

func (l *link) wantUpkeep() {
	select {
	case l.upkeepNow <- struct{}{}:
	default:
	}
}

func (l *link) keepUp() {
	heartbeats, refreshes := time.Tick(heartbeatEvery), time.Tick(presenceRefresh)
	for {
		select {
		case <-l.alive.Done():
			return
		case <-refreshes:
			l.members.moveTo(l)
		case <-heartbeats:
		case <-l.upkeepNow:
		}
		l.overlook(l.upkeep(staying))
	}
}

// upkeep renews the node's leases, registers its rules, and takes a turn at removing what has expired.
func (l *link) upkeep(stage stage) error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if l.alive.Err() != nil {
		return errDown
	}
	r := l.engine.rules.Load()
	revocations := l.revocations.count()
	leased, stored, more, err := l.heartbeat(stage, r)
	if err != nil {
		return err
	}
	l.rules.Store(r)
	if more {
		l.wantUpkeep()
	}
	if stage == staying && (l.revocations.unsent.Swap(false) || stored < revocations) {
		if err := l.exchangeRevocations(); err != nil {
			l.revocations.unsent.Store(true)
			return err
		}
	}
	return l.keep(r, leased)
}

// heartbeat reports whether the node is the keeper, how many revocations Redis has, and whether there is more to remove.
func (l *link) heartbeat(stage stage, r *rules) (leased bool, revocations int, more bool, err error) {
	wantedLease := keeperLease
	if len(r.plain) == 0 || stage == leaving {
		wantedLease = 0
	}
	reply, err := l.run(heartbeatScript, string(stage), milliseconds(nodeLease), milliseconds(wantedLease), milliseconds(revocationLife)).AsIntSlice()
	if err == nil {
		more, err = l.run(tidyScript, l.storeArgs(r, string(stage), r.text)...).AsBool()
	}
	if err != nil {
		return false, 0, false, fmt.Errorf("the keys %s*: %w", l.own, err)
	}
	return reply[0] == 1, int(reply[1]), more || reply[2] == 1, nil
}

// leave spares the other nodes the wait for this one's leases.
func (l *link) leave() {
	defer time.AfterFunc(leavePatience, func() { l.end(errDown) }).Stop()
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if l.keeper.serving != nil {
		_ = l.flushPlainValues() // there is nothing else to try
	}
	if _, _, _, err := l.heartbeat(leaving, l.rules.Load()); err == nil {
		_ = l.tell(everyNode, saysVacant, l.id) // the next heartbeat finds it out too
	}
	l.end(errDown)
}
