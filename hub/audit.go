package hub

import (
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// An audit samples deliveries to find the subscribers who make a message costly for its publisher.
// It takes notes under the hub's locks, and charges once those are released.
type audit struct {
	slowChannel string // whose search is to be blamed on someone, or ""
	steps       int

	copies   map[*Subscriber]int // of one message; nil unless they are being counted
	eachCopy time.Duration

	own []ownCopy
}

// An ownCopy stands for some that a user has sent to their own subscriber.
type ownCopy struct {
	subscriber *Subscriber
	work       time.Duration
}

// noteOwnCopies is told of a run that may come from another node, where its sender could not be charged for copies on this one.
// The caller holds the topic's lock.
func (a *audit) noteOwnCopies(t *topic, run []engine.Message) {
	m := &run[rand.IntN(len(run))]
	work := time.Duration(len(run)) * CopyWork(len(m.Data)+len(m.Channel))
	if m.From == "" || rand.N(ownAuditEvery) >= work {
		return
	}
	for member := range t.all {
		if s := member.subscriber; s.Owner().Account() == (queue.Account{Name: m.From}) && !s.leftOutBy(m.Skip) {
			a.own = append(a.own, ownCopy{s, max(work, ownAuditEvery)})
		}
	}
}

func (a *audit) noteSearch(channel string, steps int) {
	if steps > freeSteps && rand.IntN(auditEvery) == 0 {
		a.slowChannel, a.steps = channel, steps
	}
}

// noteOverlap is told of a message that goes to so many topics, before it does.
func (a *audit) noteOverlap(m *engine.Message, topics int) {
	switch {
	case topics <= freeCopies:
	case len(m.Data) >= largePayload:
		a.copies, a.eachCopy = map[*Subscriber]int{}, CopyWork(len(m.Data))
	case rand.IntN(auditEvery) == 0:
		a.copies, a.eachCopy = map[*Subscriber]int{}, auditEvery*CopyWork(estimateSize(m, engine.Name{}))
	}
}

// hasCharges is cheap enough to follow every run.
func (a *audit) hasCharges() bool { return a.slowChannel != "" || a.copies != nil || a.own != nil }

// charge is called under no lock.
func (a *audit) charge(h *Hub) {
	if a.slowChannel != "" {
		if t, found := h.patterns.Blame(a.slowChannel, rand.IntN(a.steps)); found {
			if members := t.list(); len(members) > 0 {
				members[rand.IntN(len(members))].subscriber.client().ChargeDelivery(auditEvery * time.Duration(a.steps) * stepWork)
			}
		}
	}
	for s, copies := range a.copies {
		if copies > freeCopies {
			s.client().ChargeDelivery(time.Duration(copies-freeCopies) * a.eachCopy)
		}
	}
	for _, c := range a.own {
		c.subscriber.client().ChargeDelivery(c.work)
	}
	*a = audit{}
}
