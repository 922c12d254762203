package session

import (
	"slices"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// The most that a subscription may name.
const (
	maxInterval = time.Hour
	// MaxUsers is for presence.
	MaxUsers = 1000
	// MaxHistory is for each channel.
	MaxHistory = 1_000_000
)

// Subscribe is a command for one or more names, which takes all of them or none.
type Subscribe struct {
	Names                      []engine.Name
	Latest, Snapshot, Presence bool
	View                       hub.PresenceView
	Interval                   int64   // milliseconds
	Since                      *string // a cursor
	History                    int64   // messages for each channel
	Synced                     bool
	Frame                      Frame // that it is part of, or nil
}

func duration(field string, milliseconds int64, limit time.Duration) (time.Duration, error) {
	if milliseconds < 0 || milliseconds > limit.Milliseconds() {
		return 0, Refuse(BadRequest, "%q is from 0 to %d milliseconds, and this one is %d", field, limit.Milliseconds(), milliseconds)
	}
	return time.Duration(milliseconds) * time.Millisecond, nil
}

func (c *Subscribe) options() (hub.SubscribeOptions, error) {
	interval, err := duration("interval", c.Interval, maxInterval)
	switch view := c.View; {
	case err != nil:
	case c.History < 0 || c.History > MaxHistory:
		err = Refuse(BadRequest, `"history" is from 0 to %d messages, and this one is %d`, MaxHistory, c.History)
	case c.Names[0].Pattern && (c.Since != nil || c.Presence):
		err = Refuse(BadRequest, `"since" and "presence" work on a channel, not on a pattern`)
	case view.Limit != nil && (*view.Limit < 0 || view.Users != nil):
		err = Refuse(BadRequest, `"presence" has a "limit" from 0, or "users", and not both`)
	case len(view.Users) > MaxUsers:
		err = Refuse(TooMany, `"presence" may name %d users, and this names %d`, MaxUsers, len(view.Users))
	}
	return hub.SubscribeOptions{Latest: c.Latest, Interval: interval, Snapshot: c.Snapshot, Since: c.Since, Presence: c.Presence, View: c.View,
		History: int(c.History)}, err
}

// Subscribe adds subscriptions, or replaces their options. For each it has confirm
// append the reply, which goes out ahead of everything that the subscription brings.
func (s *Session) Subscribe(c Subscribe, confirm func(hub.Confirmation)) error {
	s.SendPublishes()
	options, err := c.options()
	if err != nil {
		return err
	}
	s.owe(time.Duration(len(c.Names))*subscribeWork + time.Duration(len(c.View.Users))*commandWork)
	permits, err := s.permitAll(c.Names)
	if err == nil {
		err = s.admitMore(len(c.Names))
	}
	pending, joined := make([]hub.Pending, 0, 1), 0
	defer func() {
		for i := joined; i < len(pending); i++ {
			pending[i].Cancel()
		}
		if c.Frame == nil {
			s.EndPrefetch()
		}
	}()
	for i := 0; err == nil && i < len(c.Names); i++ {
		if c.Synced {
			options.Synced = s.protocol.NoticeFrame(Notice{Type: SyncedNotice, Name: c.Names[i]})
		}
		options.Prefetch = s.prefetch(&c, i)
		var p hub.Pending
		if p, err = s.subscriber.Prepare(c.Names[i], options); err == nil {
			pending = append(pending, p)
		} else if i > 0 { // clients of the Redis port have been promised a close here since the first release
			s.Close(Gap, "cause", err.Error())
		}
	}
	join := func() {
		for _, err = s.claim(c.Names); err == nil && joined < len(pending); {
			joined++ // first, so that one which panics is not cancelled too
			pending[joined-1].Join(permits[joined-1])
			s.refusalLog().outdate(c.Names[joined-1])
		}
	}
	for err == nil && !s.ifCurrent(permits[0], join) {
		permits, err = s.permitAll(c.Names)
	}
	for i := range joined {
		pending[i].Confirm(func(confirmation hub.Confirmation) []byte {
			if confirm(confirmation); s.workspace().slot != nil {
				return nil // they go in the earlier slot
			}
			return s.takeReplies()
		})
	}
	return err
}

// CheckSubscribe checks names, the permission and the limits for them, for a command that will run later.
func (s *Session) CheckSubscribe(names []engine.Name) error {
	s.SendPublishes()
	_, err := s.permitAll(names)
	return err
}

// permitAll checks the limits too, so that what cannot be had costs the engine nothing.
func (s *Session) permitAll(names []engine.Name) (permits []hub.Permit, err error) {
	permits = make([]hub.Permit, len(names))
	for i, name := range names {
		s.oweCheck()
		if permits[i], err = s.askFor(MaySubscribe, name, s.protocol.Commands()); err != nil {
			return nil, &nameError{err, name}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	claimed, err := s.claim(names)
	s.unclaim(claimed...)
	return permits, err
}

// claim counts the names that are new to the session against its limits and its user's, all or none. The caller holds s.mu.
func (s *Session) claim(names []engine.Name) (claimed []engine.Name, err error) {
	limits, seen := s.registry.Limits(), map[engine.Name]bool{}
	if s.Identity().Unlimited() {
		limits.MaxUserPatterns = 0
	}
	for _, name := range names {
		switch {
		case seen[name] || s.subscriber.Has(name):
			continue
		case limits.MaxSubscriptions > 0 && s.subscriber.Count()+len(seen) >= limits.MaxSubscriptions:
			err = Refuse(TooMany, "the session would have more than %d subscriptions, which is max-subscriptions", limits.MaxSubscriptions)
		case !name.Pattern:
		case s.ownUser().addPattern(name.Text, limits.MaxUserPatterns):
			claimed = append(claimed, name)
		default:
			err = Refuse(TooMany, "the user would have more than %d different patterns, which is max-user-patterns", limits.MaxUserPatterns)
		}
		if seen[name] = true; err != nil {
			s.unclaim(claimed...)
			return nil, err
		}
	}
	return claimed, nil
}

func (s *Session) unclaim(names ...engine.Name) {
	for _, name := range names {
		if name.Pattern {
			s.user.dropPattern(name.Text)
		}
	}
}

// Unsubscribe ends a subscription, if there is one, and returns how many are left.
func (s *Session) Unsubscribe(name engine.Name) int {
	s.SendPublishes()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsubscribe(name)
	return s.subscriber.Count()
}

func (s *Session) unsubscribe(name engine.Name) bool {
	ended := s.subscriber.Unsubscribe(name)
	if ended {
		s.unclaim(name)
	}
	return ended
}

// Names lists the patterns, or the channels, that are subscribed to.
func (s *Session) Names(patterns bool) []engine.Name {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(s.subscriber.Names(), func(name engine.Name) bool { return name.Pattern != patterns })
}
