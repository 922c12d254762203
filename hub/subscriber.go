package hub

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

const (
	// minIndexed is the number of subscriptions from which a map is worth its memory, and from which the budget counts them.
	minIndexed = 16
	// subscriptionOverhead is what the budget counts for a subscription, beside its name, if it has a topic to itself.
	subscriptionOverhead = 256
)

// A Client is the session behind a Subscriber.
type Client interface {
	queue.Owner
	Payer

	// ChargeDelivery is told what the client's patterns, presence views or own copies have cost others. It is called under no lock, and never waits.
	ChargeDelivery(work time.Duration)

	// Missed returns the frame which says that messages for a name, or for any if it is the zero Name,
	// may have been lost. A client that cannot be told returns nil. It must not block.
	Missed(engine.Name) []byte
}

// A Subscriber is one session as the hub knows it: a queue, subscriptions and presence.
// Its subscriptions and entries are read and changed by one goroutine at a time, in calls that never wait.
// The Queue's methods, ID, Count, SetFormat, Untrack, Prepare and Confirm need no such care.
type Subscriber struct {
	format atomic.Pointer[Format]
	queue.Queue
	hub    *Hub
	id     string
	sender string // what a message's Skip must be to leave this subscriber out

	subscriptions []*subscription
	index         *subscriptionIndex // nil while there are few
	count         atomic.Int32
	tracks        *tracks // nil until something is tracked
}

type subscriptionIndex struct {
	byName map[engine.Name]*subscription
	memory *queue.Holding
}

func (x *subscriptionIndex) add(sub *subscription) {
	x.byName[sub.topic.name] = sub
	x.memory.Add(sub.size())
}

func (sub *subscription) size() int {
	if name := sub.topic.name; name.Pattern { // which the index of patterns and the user's list have too
		return 3 * (subscriptionOverhead + len(name.Text))
	}
	return subscriptionOverhead + len(sub.topic.name.Text)
}

type subscription struct {
	topic    *topic
	place    int32 // in topic.members, and guarded with them
	ownPlace int32 // in the subscriber's subscriptions
	watch    *watch
	permit   Permit
}

const notPlaced = -1

// A Permit is the caller's record of why a subscription or a presence entry is allowed. The hub only keeps it.
type Permit struct {
	Source     uint8
	Generation uint32
}

// A Use is one subscription or presence entry.
type Use struct {
	Name    engine.Name
	Tracked bool   // it is an entry
	Key     string // and this is its key
	Permit  *Permit
}

// Init readies a zero Subscriber. It must Leave in the end.
func (h *Hub) Init(s *Subscriber, id string, format *Format, writer queue.Writer, client Client) {
	s.Init(h.queues, &format.Framing, writer, client)
	s.hub, s.id, s.sender = h, id, id
	s.format.Store(format)
}

func (s *Subscriber) client() Client { return s.Owner().(Client) }

// Format returns how messages are written.
func (s *Subscriber) Format() *Format { return s.format.Load() }

// SetFormat changes that for later messages. The framing stays.
func (s *Subscriber) SetFormat(format *Format) { s.format.Store(format) }

// Sender returns the Skip that leaves this subscriber out. At first it is the ID.
func (s *Subscriber) Sender() string { return s.sender }

// leftOutBy reports whether a message with that Skip is not for this subscriber.
func (s *Subscriber) leftOutBy(skip string) bool {
	return skip != "" && (skip == s.sender || skip == s.id)
}

// SetSender lets one client's successive sessions share a Skip. The subscriber must have no subscriptions.
func (s *Subscriber) SetSender(sender string) { s.sender = sender }

// ID returns the id given to Init.
func (s *Subscriber) ID() string { return s.id }

// Count returns the number of channels plus patterns.
func (s *Subscriber) Count() int { return int(s.count.Load()) }

// Has reports whether the name is subscribed to.
func (s *Subscriber) Has(name engine.Name) bool { return s.lookUp(name) != nil }

// Names returns a new list of what is subscribed to.
func (s *Subscriber) Names() []engine.Name {
	names := make([]engine.Name, len(s.subscriptions))
	for i, sub := range s.subscriptions {
		names[i] = sub.topic.name
	}
	return names
}

// Uses lists the subscriptions and the presence entries.
func (s *Subscriber) Uses() []Use {
	uses := make([]Use, len(s.subscriptions))
	for i, sub := range s.subscriptions {
		uses[i] = Use{Name: sub.topic.name, Permit: &sub.permit}
	}
	return s.tracks.appendUses(uses)
}

// Unsubscribe ends a subscription, and reports whether there was one. Nothing of it goes behind what is queued afterwards.
func (s *Subscriber) Unsubscribe(name engine.Name) bool {
	sub := s.lookUp(name)
	if sub == nil {
		return false
	}
	if p := s.hub.endPause(sub); p == nil {
		sub.topic.leave(sub)
	} else if p.view != nil {
		s.hub.engine.Presence.Unwatch(name.Text)
	}
	s.unwatch(sub)
	s.forget(sub)
	s.hub.release(sub.topic)
	return true
}

// Leave ends every subscription and presence entry. The queue goes on until it is discarded.
func (s *Subscriber) Leave() {
	for _, name := range s.Names() {
		s.Unsubscribe(name)
	}
	s.untrack(func(trackKey, *track) bool { return true })
}

func (s *Subscriber) unwatch(sub *subscription) {
	if sub.watch != nil {
		s.hub.unwatch(sub.watch)
		s.hub.engine.Presence.Unwatch(sub.topic.name.Text)
		sub.watch = nil
	}
}

func (s *Subscriber) lookUp(name engine.Name) *subscription {
	if s.index != nil {
		return s.index.byName[name]
	}
	for _, sub := range s.subscriptions {
		if sub.topic.name == name {
			return sub
		}
	}
	return nil
}

func (s *Subscriber) remember(sub *subscription) {
	sub.ownPlace = int32(len(s.subscriptions))
	s.subscriptions = append(s.subscriptions, sub)
	s.count.Add(1)
	s.hub.subscriptions.Add(1)
	if s.index != nil {
		s.index.add(sub)
	} else if len(s.subscriptions) == minIndexed {
		s.index = &subscriptionIndex{make(map[engine.Name]*subscription, minIndexed), s.hub.NewHolding(s.Owner())}
		for _, sub := range s.subscriptions {
			s.index.add(sub)
		}
	}
}

func (s *Subscriber) forget(sub *subscription) {
	last := len(s.subscriptions) - 1
	s.subscriptions[last].ownPlace = sub.ownPlace
	s.subscriptions = swapRemove(s.subscriptions, int(sub.ownPlace))
	s.count.Add(-1)
	s.hub.subscriptions.Add(-1)
	if s.index != nil {
		delete(s.index.byName, sub.topic.name)
		if s.index.memory.Add(-sub.size()); last == 0 {
			s.index = nil
		}
	}
}
