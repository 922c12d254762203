package hub

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A Confirmation is what the reply to a subscription says.
type Confirmation struct {
	Name      engine.Name
	Count     int
	Position  engine.Position // on a kept channel, unless a history follows: just before the first message that follows
	Recovered *bool           // after Since
	Replayed  int             // how many missed messages follow
}

// A Pending is a subscription in the making. It takes three steps, so that the caller can check its permission
// and Join under one lock, which it does not hold while Prepare and Confirm wait for the engine.
type Pending struct {
	subscriber   *Subscriber
	options      SubscribeOptions
	topic        *topic
	gaps         uint32 // the topic's, before the position was read
	confirmation Confirmation
	slot         *queue.Slot
	opening      *queue.Feed
	lost         bool // messages that waited for the history of the subscription that this replaces
}

// Prepare does the part of subscribing that can fail. Join and Confirm must follow, or else Cancel.
func (s *Subscriber) Prepare(name engine.Name, options SubscribeOptions) (p Pending, err error) {
	h := s.hub
	if err := h.engine.Bus.Subscribe(name); err != nil {
		return p, err
	}
	options.Latest = options.Latest || options.Interval > 0
	p = Pending{subscriber: s, options: options, topic: h.hold(name), confirmation: Confirmation{Name: name}}
	if p.gaps = p.topic.gaps.Load(); !name.Pattern {
		if p.confirmation.Position = options.Prefetch.positionOf(p.topic, p.gaps); p.confirmation.Position.Epoch == 0 {
			p.confirmation.Position, err = h.engine.History.Position(name.Text)
		}
	}
	if err == nil && options.Presence {
		// The list is read for all newcomers together, so this one waits for its allowance now.
		if err = awaitAllowance(s.client()); err == nil {
			err = h.engine.Presence.Watch(name.Text)
		}
	}
	if err != nil {
		h.release(p.topic)
	}
	return p, err
}

// Cancel undoes Prepare.
func (p *Pending) Cancel() {
	if p.subscriber.hub.release(p.topic); p.options.Presence {
		p.subscriber.hub.engine.Presence.Unwatch(p.topic.name.Text)
	}
}

// Join adds the subscription, or replaces its options. Its messages wait until Confirm.
func (p *Pending) Join(permit Permit) {
	s, name := p.subscriber, p.topic.name
	sub := s.lookUp(name)
	if sub == nil {
		sub = &subscription{topic: p.topic, place: notPlaced}
		s.remember(sub)
	} else {
		s.Resume(name)
		s.hub.release(p.topic)
		s.unwatch(sub)
	}
	values := p.newLatest()
	p.enter(sub, values)
	if sub.permit, p.confirmation.Count = permit, s.Count(); p.options.Presence {
		sub.watch = s.hub.watch(name.Text, s, p.options.View, values)
	}
}

// newLatest returns nil for a plain subscription.
func (p *Pending) newLatest() *queue.Latest {
	s, name, o := p.subscriber, p.topic.name, &p.options
	if !o.opensFromStore() && o.Synced == nil {
		return nil
	}
	opening := queue.Opening{Synced: o.Synced, Listed: o.Presence}
	var stored func() queue.Source
	if count, marked, throttled, synced := o.History, o.Snapshot, o.Interval > 0, o.Synced != nil; count > 0 {
		opening.Kept, stored = s.hub.Keeps, func() queue.Source {
			return &history{subscriber: s, name: name, count: count, marked: marked, throttled: throttled, began: time.Now(), since: s.hub.pages.now()}
		}
	} else if o.opensFromStore() {
		stored = func() queue.Source {
			return &snapshot{subscriber: s, name: name, marked: marked, synced: synced, since: s.hub.pages.now()}
		}
	}
	values := s.NewLatest(!o.Latest, stored)
	values.SetOpening(opening)
	return values
}

// enter starts the live messages, behind a slot for the reply. Both happen under the topic's lock,
// so the position divides what was missed from what arrives, with nothing on both sides.
func (p *Pending) enter(sub *subscription, values *queue.Latest) {
	t := p.topic
	t.mu.Lock()
	defer t.mu.Unlock()
	var replaced member
	if sub.place != notPlaced {
		replaced, _ = t.remove(sub, true)
	}
	t.add(member{p.subscriber, values, sub}, p.options.Interval)
	if values != nil && !p.options.syncsInSlot() {
		p.opening = values.NewSnapshot()
	}
	successor := p.opening
	if p.options.replays() {
		successor = nil // it would repeat a part of the replay
	}
	p.lost = replaced.latest.ReplaceWith(successor)
	p.confirmation.Position = t.advance(p.confirmation.Position)
	if p.slot = p.subscriber.Reserve(); values != nil && p.options.syncsInSlot() {
		p.subscriber.Send(p.options.Synced)
	}
}

// Confirm queues the frames that reply returns, ahead of everything that the subscription brings.
func (p *Pending) Confirm(reply func(Confirmation) []byte) {
	s := p.subscriber
	if p.lost {
		s.Put(p.slot, s.client().Missed(p.confirmation.Name))
	}
	if !p.options.replays() {
		s.Fill(p.slot, reply(p.withoutCursor(p.confirmation)))
	} else {
		p.catchUp(reply)
	}
	if s.hub.queues.Evict(); p.opening != nil {
		p.opening.Start(true)
	}
}

// withoutCursor keeps a client that is cut off before its history from resuming after it.
func (p *Pending) withoutCursor(c Confirmation) Confirmation {
	if p.options.History > 0 && c.Position.Epoch != 0 && (p.options.Latest || !p.hasEmptyHistory()) {
		c.Position = engine.Position{}
	}
	return c
}

// hasEmptyHistory reads one message at most, since the session's output waits for the reply.
func (p *Pending) hasEmptyHistory() bool {
	h := p.subscriber.hub
	first, err := h.historyPage(p.subscriber.client(), p.topic.name, 1, engine.Place{}, h.pages.now())
	if err != nil {
		return false
	}
	defer h.pages.release(first)
	return len(first.Messages) == 0 && !first.Doubtful && p.gaps == p.topic.gaps.Load()
}

func (p *Pending) catchUp(reply func(Confirmation) []byte) {
	s, c := p.subscriber, p.confirmation
	missed := &replay{subscriber: s, name: c.Name, after: engine.ParseCursor(*p.options.Since, c.Name.Text), through: c.Position, since: s.hub.pages.now()}
	var onlyPage []engine.Message
	// What a gap lost between reading the position and entering would be neither replayed nor live.
	if c.Recovered = new(false); mayReplay(missed.after, c.Position) && p.gaps == p.topic.gaps.Load() {
		c.Replayed, onlyPage, *c.Recovered = missed.check(p.options.Prefetch)
	}
	if !*c.Recovered {
		c = p.withoutCursor(c)
	} else if p.options.History > 0 {
		missed.opening, p.opening = p.opening, nil
	}
	if c.Replayed > 0 {
		c.Position = missed.after // the client may store it before the replay has arrived
	}
	if s.Put(p.slot, reply(c)); c.Replayed > len(onlyPage) {
		s.FillFrom(p.slot, missed, missed.bytes)
		return
	}
	missed.encode(onlyPage, func(d *queue.Delivery) { s.PutDelivery(p.slot, d) })
	if s.Fill(p.slot, nil); missed.opening != nil {
		missed.opening.Cancel()
	}
}
