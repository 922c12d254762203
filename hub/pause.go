package hub

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A pause is what a subscription needs to go on as it was. It keeps its topic, and the engine's watch.
type pause struct {
	member   member
	interval time.Duration
	view     *PresenceView // nil without presence
}

// Pause stops all that a subscription brings, if there is one, until Resume or a new Join.
func (s *Subscriber) Pause(name engine.Name) {
	sub := s.lookUp(name)
	if _, paused := s.hub.paused.Load(sub); sub == nil || paused {
		return
	}
	p := &pause{}
	p.member, p.interval = sub.topic.leave(sub)
	if w := sub.watch; w != nil {
		p.view, sub.watch = &PresenceView{Limit: new(w.key.limit), Users: w.users}, nil
		s.hub.unwatch(w)
	}
	s.hub.paused.Store(sub, p)
}

// Resume continues a paused subscription as after any gap: with a gap event, a new snapshot and a new presence list.
func (s *Subscriber) Resume(name engine.Name) {
	sub := s.lookUp(name)
	p := s.hub.endPause(sub)
	if p == nil {
		return
	}
	gap := s.client().Missed(name)
	slot, snapshot := p.enter(sub.topic)
	if s.Fill(slot, gap); snapshot != nil {
		snapshot.Start(false)
	}
	if p.view != nil {
		sub.watch = s.hub.watch(name.Text, s, *p.view, p.member.latest)
	}
}

func (p *pause) enter(t *topic) (slot *queue.Slot, snapshot *queue.Feed) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := &p.member
	if m.latest = m.latest.Again(); m.latest != nil {
		snapshot = m.latest.NewSnapshot()
	}
	t.add(*m, p.interval)
	return m.subscriber.Reserve(), snapshot
}

// endPause returns nil for a subscription that is not paused.
func (h *Hub) endPause(sub *subscription) *pause {
	found, _ := h.paused.LoadAndDelete(sub)
	p, _ := found.(*pause)
	return p
}
