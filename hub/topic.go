package hub

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A topic is the subscriptions to one name.
type topic struct {
	name    engine.Name
	holders int // subscriptions, made or in the making; guarded by the table that lists the topic

	gaps atomic.Uint32 // so that a Pending, which is no member yet, can tell that one has passed

	mu        sync.Mutex
	members   []member        // dense, so that a fan-out reads straight through
	throttles []*throttle     // which have the members with an interval
	last      engine.Position // of the newest kept message that the members were given
}

type member struct {
	subscriber   *Subscriber
	latest       *queue.Latest // nil on a plain subscription
	subscription *subscription
}

// all yields the members, throttled or not. The caller holds the lock.
func (t *topic) all(yield func(member) bool) {
	for _, m := range t.members {
		if !yield(m) {
			return
		}
	}
	for _, th := range t.throttles {
		for _, v := range th.viewers {
			if !yield(v.member) {
				return
			}
		}
	}
}

func (t *topic) list() []member {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(t.all)
}

// count returns the number of members that a message with that Skip reaches.
func (t *topic) count(skip string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := len(t.members)
	for i := 0; skip != "" && i < len(t.members); i++ {
		if t.members[i].subscriber.leftOutBy(skip) { // there may be several: the sessions of one client share a Skip
			count--
		}
	}
	for _, th := range t.throttles {
		count += th.count(skip)
	}
	return count
}

// advance moves a position past the messages that the members have been given. The caller holds the lock.
func (t *topic) advance(position engine.Position) engine.Position {
	if t.last.Epoch == position.Epoch {
		position.Seq = max(position.Seq, t.last.Seq)
	}
	return position
}

// noteUnnumbered counts a run from outside as a gap if a message has no position, since no replay will bring that. The caller holds the lock.
func (t *topic) noteUnnumbered(run []engine.Message) {
	for i := range run {
		if run[i].Position.Epoch == 0 {
			t.gaps.Add(1)
			return
		}
	}
}

// add takes in a member, at most so often for each channel. The caller holds the lock.
func (t *topic) add(m member, interval time.Duration) {
	if interval > 0 {
		t.throttleFor(m.subscriber, interval).add(m)
		return
	}
	m.subscription.place = int32(len(t.members))
	t.members = append(t.members, m)
}

// remove takes a subscription out by moving the last member into its place, and returns what add was given. With flush,
// its Latest gets the values that wait for an interval. The caller holds the lock.
func (t *topic) remove(sub *subscription, flush bool) (removed member, interval time.Duration) {
	place, last := int(sub.place), len(t.members)-1
	if th := t.throttleOf(sub); th != nil {
		interval = th.interval
		removed = th.remove(place, flush)
	} else {
		removed = t.members[place]
		t.members[last].subscription.place = sub.place
		t.members = swapRemove(t.members, place)
	}
	return removed, interval
}

// throttleOf returns nil for a member without an interval. The caller holds the lock.
func (t *topic) throttleOf(sub *subscription) *throttle {
	place := int(sub.place)
	if place < len(t.members) && t.members[place].subscription == sub {
		return nil
	}
	return t.throttles[slices.IndexFunc(t.throttles, func(th *throttle) bool { return place < len(th.viewers) && th.viewers[place].subscription == sub })]
}

func (t *topic) leave(sub *subscription) (member, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m, interval := t.remove(sub, false)
	m.latest.End()
	return m, interval
}

// rejoinThrottle gives a viewer the values that wait for their intervals, and numbers it as a newcomer.
// If they came later, they would repeat the end of its new history.
func (t *topic) rejoinThrottle(s *Subscriber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, th := range t.throttles {
		if i := slices.IndexFunc(th.viewers, func(v viewer) bool { return v.subscriber == s }); i >= 0 {
			th.flush(th.viewers[i : i+1])
			th.joins++
			th.viewers[i].number = th.joins
		}
	}
}

// interrupt follows a gap, and returns the members. Values from before it must not follow the new snapshots.
func (t *topic) interrupt() []member {
	t.gaps.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, th := range t.throttles {
		th.flush(th.viewers)
		th.clear()
	}
	return slices.Collect(t.all)
}
