package session

import (
	"errors"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// maxPrefetch is how many subscribes are looked at for one round of calls to the engine.
const maxPrefetch = 500

// A Frame is commands that have come together. EndPrefetch follows the last, even after a panic.
type Frame interface {
	// Intents yields the subscribes to channels that follow the command being run, up to the next publish or login.
	Intents(yield func(hub.Intent) bool)
}

// prefetch returns what serves the command's name at an index. If nothing does yet, it has the engine do
// in one go what that and the next subscribes would each wait for. It decides nothing: each is checked again in its turn.
func (s *Session) prefetch(c *Subscribe, index int) *hub.Prefetch {
	name := c.Names[index]
	if !s.registry.Hub.Prefetches() || name.Pattern {
		return nil
	}
	w := s.workspace()
	if w.prefetch.Has(name.Text) {
		return w.prefetch
	}
	s.EndPrefetch()
	var intents []hub.Intent
	for _, name := range c.Names[index:min(index+maxPrefetch, len(c.Names))] {
		if !name.Pattern {
			intents = append(intents, hub.Intent{Channel: name.Text, Since: c.Since, Presence: c.Presence})
		}
	}
	if c.Frame != nil {
		intents = s.appendPermitted(intents, c.Frame)
	}
	if len(intents) > 1 {
		w.prefetch = s.subscriber.NewPrefetch(intents)
		w.prefetch.Fetch()
	}
	return w.prefetch
}

// appendPermitted stops at one that is over a limit, or that would wait for its permission.
func (s *Session) appendPermitted(intents []hub.Intent, frame Frame) []hub.Intent {
	r, identity, allowance := s.registry, s.Identity(), s.commands
	count, most, seen := s.Subscriptions()+len(intents), r.Limits().MaxSubscriptions, len(intents)
	for intent := range frame.Intents {
		if seen++; seen > maxPrefetch || r.spendCommands(identity, &allowance, 1) != nil {
			break
		}
		s.owe(commandWork + checkWork(identity))
		name := engine.Name{Text: intent.Channel}
		if _, err := r.authorize(Question{Identity: identity, Action: MaySubscribe, Name: name, AtOnce: true}); errors.Is(err, ErrMustWait) {
			break
		} else if err != nil {
			continue
		}
		if !s.has(name) {
			if count++; most > 0 && count > most {
				break
			}
		}
		intents = append(intents, intent)
	}
	return intents
}

// EndPrefetch gives up what is held for subscribes to come, and charges for those that did not.
func (s *Session) EndPrefetch() {
	if w := s.work; w != nil && w.prefetch != nil {
		ended := w.prefetch
		w.prefetch = nil
		s.owe(time.Duration(ended.End()) * subscribeWork)
	}
}
