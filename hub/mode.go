package hub

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// A Mode is what may keep a subscription from bringing every message.
type Mode struct {
	Paused   bool
	Latest   bool
	Interval time.Duration
}

// ModeOf returns the zero Mode for a name that is not subscribed to.
func (s *Subscriber) ModeOf(name engine.Name) Mode {
	sub := s.lookUp(name)
	if _, paused := s.hub.paused.Load(sub); sub == nil || paused {
		return Mode{Paused: paused}
	}
	t := sub.topic
	t.mu.Lock()
	defer t.mu.Unlock()
	if th := t.throttleOf(sub); th != nil {
		return Mode{Latest: true, Interval: th.interval}
	}
	return Mode{Latest: t.members[sub.place].latest.Skips()}
}
