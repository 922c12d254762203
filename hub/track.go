package hub

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"
)

// The limits on one session's presence.
const (
	MaxState   = 4 << 10 // bytes in an entry's state
	MaxKey     = 64      // bytes in its key
	maxKeys    = 16      // entries in one channel
	maxEntries = 256     // entries in all
)

// ErrTooMany is wrapped by the error for an entry beyond the limits.
var ErrTooMany = errors.New("too many presence entries")

// tracks are a session's own entries.
type tracks struct {
	mu      sync.Mutex // held across the engine's calls, so that an expiry cannot overtake a renewal
	entries map[trackKey]*track
}

type trackKey struct{ channel, key string }

type track struct {
	entry  Entry
	expiry *time.Timer // nil without a ttl
}

// Track sets the session's entry under entry.Key, until Untrack, Leave or the ttl if that is not 0.
// It fills in ID and Session, and copies State.
func (s *Subscriber) Track(channel string, entry Entry, ttl time.Duration) error {
	if s.tracks == nil {
		s.tracks = &tracks{entries: map[trackKey]*track{}}
	}
	s.tracks.mu.Lock()
	defer s.tracks.mu.Unlock()
	key := trackKey{channel, entry.Key}
	old := s.tracks.entries[key]
	if old == nil {
		if err := s.tracks.checkRoom(channel); err != nil {
			return err
		}
	}
	entry.ID, entry.Session, entry.State = s.id+":"+entry.Key, s.id, bytes.Clone(entry.State)

	// Someone who goes on typing only moves the expiry, which is nobody's news.
	if old == nil || !bytes.Equal(old.entry.State, entry.State) || old.entry.User != entry.User {
		if err := s.hub.engine.Track(channel, entry); err != nil {
			return err
		}
	}
	if old != nil && old.expiry != nil {
		old.expiry.Stop()
	}
	current := &track{entry: entry}
	s.tracks.entries[key] = current
	if ttl > 0 {
		current.expiry = time.AfterFunc(ttl, func() {
			s.untrack(func(_ trackKey, t *track) bool { return t == current })
		})
	}
	return nil
}

func (t *tracks) checkRoom(channel string) error {
	if len(t.entries) >= maxEntries {
		return fmt.Errorf("%w: a session may have %d", ErrTooMany, maxEntries)
	}
	keys := 0
	for key := range t.entries {
		if key.channel == channel {
			keys++
		}
	}
	if keys >= maxKeys {
		return fmt.Errorf("%w: a session may have %d keys in one channel", ErrTooMany, maxKeys)
	}
	return nil
}

// Untrack removes one entry, if it is there.
func (s *Subscriber) Untrack(channel, key string) {
	s.untrack(func(k trackKey, _ *track) bool { return k == trackKey{channel, key} })
}

// UntrackIf removes every entry in the channels that match.
func (s *Subscriber) UntrackIf(match func(channel string) bool) {
	s.untrack(func(k trackKey, _ *track) bool { return match(k.channel) })
}

func (s *Subscriber) untrack(match func(trackKey, *track) bool) {
	if s.tracks == nil {
		return
	}
	s.tracks.mu.Lock()
	defer s.tracks.mu.Unlock()
	for key, t := range s.tracks.entries {
		if match(key, t) {
			if t.expiry != nil {
				t.expiry.Stop()
			}
			delete(s.tracks.entries, key)
			s.hub.engine.Untrack(key.channel, t.entry.ID)
		}
	}
}
