package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/hub"
)

// The longest times that a command may name, in milliseconds.
const (
	maxInterval = int64(time.Hour / time.Millisecond)
	maxTTL      = int64(24 * time.Hour / time.Millisecond)
)

// Admit counts one command against the rate limit. Every command comes here first.
func (s *Session) Admit() error { return s.registry.spendCommands(s.Identity(), &s.commands, 1) }

// Interval checks a subscription's interval.
func Interval(milliseconds int64) (time.Duration, error) {
	return duration("interval", milliseconds, maxInterval)
}

func duration(field string, milliseconds, limit int64) (time.Duration, error) {
	if milliseconds < 0 || milliseconds > limit {
		return 0, Refuse(BadRequest, "%q is from 0 to %d milliseconds, and this one is %d", field, limit, milliseconds)
	}
	return time.Duration(milliseconds) * time.Millisecond, nil
}

// MayPublish checks a channel and the grant for it, for a command that will run later.
func (s *Session) MayPublish(channel string) error {
	return s.registry.permit(s.Identity(), publishing, hub.Name{Text: channel})
}

// MaySubscribe checks names, their grants and the room for them all, for a command that takes every one or none.
func (s *Session) MaySubscribe(names []hub.Name) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	limits, adding := s.registry.limits.Load(), map[hub.Name]bool{}
	for _, name := range names {
		if err := s.registry.permit(s.Identity(), subscribing, name); err != nil {
			return err
		}
		if !s.subscriber.Has(name) {
			adding[name] = true
		}
		if limits.MaxSubscriptions > 0 && len(adding) > 0 && s.subscriber.Count()+len(adding) > limits.MaxSubscriptions {
			return Refuse(TooMany, "the session would have more than %d subscriptions, which is max-subscriptions", limits.MaxSubscriptions)
		}
	}
	if limit := limits.MaxUserPatterns; limit > 0 && !s.Identity().Unlimited() && !s.account().hasRoomFor(adding, limit) {
		return Refuse(TooMany, "the user would have more than %d different patterns, which is max-user-patterns", limit)
	}
	return nil
}

// Subscribe is hub.Subscriber.Subscribe within the session's grants and limits.
func (s *Session) Subscribe(name hub.Name, options hub.SubscribeOptions, confirm func(hub.Confirmation) []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.registry.permit(s.Identity(), subscribing, name); err != nil {
		return err
	}
	limits, adding := s.registry.limits.Load(), !s.subscriber.Has(name)
	if adding && limits.MaxSubscriptions > 0 && s.subscriber.Count() >= limits.MaxSubscriptions {
		return Refuse(TooMany, "the session already has %d subscriptions, which is max-subscriptions", limits.MaxSubscriptions)
	}
	if adding && name.Pattern {
		limit := limits.MaxUserPatterns
		if s.Identity().Unlimited() {
			limit = 0
		}
		if !s.account().addPattern(name.Text, limit) {
			return Refuse(TooMany, "the user already has %d different patterns, which is max-user-patterns", limit)
		}
	}
	err := s.subscriber.Subscribe(name, options, confirm)
	if err != nil && adding && name.Pattern {
		s.user.dropPattern(name.Text)
	}
	return err
}

// Unsubscribe ends a subscription, if there is one, and returns how many are left.
func (s *Session) Unsubscribe(name hub.Name) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsubscribe(name)
	return s.subscriber.Count()
}

func (s *Session) unsubscribe(name hub.Name) {
	if s.subscriber.Unsubscribe(name) && name.Pattern {
		s.user.dropPattern(name.Text)
	}
}

// Names lists the patterns, or the channels, that are subscribed to.
func (s *Session) Names(patterns bool) []hub.Name {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(s.subscriber.Names(), func(name hub.Name) bool { return name.Pattern != patterns })
}

// Track sets a presence entry. A ttl of 0 is none.
func (s *Session) Track(channel, key string, state []byte, ttlMilliseconds int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, identity := s.registry, s.Identity()
	ttl, err := duration("ttl", ttlMilliseconds, maxTTL)
	if err = cmp.Or(r.permit(identity, publishing, hub.Name{Text: channel}), err); err != nil {
		return err
	}
	if len(key) > hub.MaxKey {
		return Refuse(BadRequest, "a key is at most %d bytes, and this one is %d", hub.MaxKey, len(key))
	}
	if len(state) > hub.MaxState {
		return Refuse(TooLarge, "a state is at most %d bytes, and this one is %d", hub.MaxState, len(state))
	}
	if r.limitsBytes(identity) {
		if err := r.spendBytes(s.account(), len(state)); err != nil {
			return err
		}
	}
	return s.subscriber.Track(channel, hub.Entry{User: identity.User, Anonymous: identity.Anonymous, Key: key, State: state}, ttl)
}

// Untrack removes a presence entry, if it is there.
func (s *Session) Untrack(channel, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriber.Untrack(channel, key)
}
