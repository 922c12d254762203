package session

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// maxTTL is the longest that a presence entry may name.
const maxTTL = 24 * time.Hour

// Track sets a presence entry. A ttl of 0 is none.
func (s *Session) Track(channel, key string, state []byte, ttlMilliseconds int64) error {
	s.SendPublishes()
	s.oweCheck()
	permit, err := s.askFor(MayTrack, engine.Name{Text: channel}, s.protocol.Commands())
	ttl, badTTL := duration("ttl", ttlMilliseconds, maxTTL)
	switch err = cmp.Or(err, badTTL); {
	case err != nil:
	case len(key) > engine.MaxKey:
		err = Refuse(BadRequest, "a key is at most %d bytes, and this one is %d", engine.MaxKey, len(key))
	case len(state) > engine.MaxState:
		err = Refuse(TooLarge, "a state is at most %d bytes, and this one is %d", engine.MaxState, len(state))
	case s.registry.metered(s.Identity()):
		var pause time.Duration
		if pause, err = s.payToSend(s.Identity(), &engine.Message{Channel: channel, Data: state, From: s.Identity().User, Skip: key}, subscribeWork); pause > 0 {
			if s.wait(pause); s.Closing() {
				return errOverworked
			}
		}
	}
	var wait func() error
	track := func() {
		identity := s.Identity()
		wait, err = s.subscriber.Track(channel, engine.Entry{User: identity.User, Anonymous: identity.Anonymous, Key: key, State: state}, ttl, permit)
	}
	for err == nil && !s.ifCurrent(permit, track) {
		permit, err = s.askFor(MayTrack, engine.Name{Text: channel}, s.protocol.Commands())
	}
	if err != nil {
		return err
	}
	return wait()
}

// Untrack removes a presence entry, if it is there.
func (s *Session) Untrack(channel, key string) error {
	s.SendPublishes()
	s.subscriber.Untrack(channel, key)
	return engine.Name{Text: channel}.Check()
}
