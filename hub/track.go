package hub

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// The limits on one session's presence.
const (
	maxKeys    = 16  // entries in one channel
	maxEntries = 256 // entries in all
)

// trackOverhead is what the budget counts for an entry, beside its bytes.
const trackOverhead = 128

// ErrTooMany is wrapped by the error for an entry beyond the limits.
var ErrTooMany = errors.New("too many presence entries")

// tracks are a session's own entries.
type tracks struct {
	mu      sync.Mutex // an expiry comes from a goroutine of its own
	entries map[trackKey]*track
	memory  *queue.Holding
}

type trackKey struct{ channel, key string }

type track struct {
	entry    engine.Entry
	permit   *Permit
	deadline time.Time // zero without a ttl
	expiry   *time.Timer
}

// Track sets the session's entry under entry.Key, until Untrack, Leave or the ttl if that is not 0.
// It fills in ID and Session, and copies State. After an error from wait, which must be called, the entry is as it was.
func (s *Subscriber) Track(channel string, entry engine.Entry, ttl time.Duration, permit Permit) (wait func() error, err error) {
	if s.tracks == nil {
		s.tracks = &tracks{entries: map[trackKey]*track{}, memory: s.hub.NewHolding(s.Owner())}
	}
	s.tracks.mu.Lock()
	defer s.tracks.mu.Unlock()
	key := trackKey{channel, entry.Key}
	old := s.tracks.entries[key]
	if old == nil {
		if err := s.tracks.checkLimits(channel); err != nil {
			return nil, err
		}
	}
	entry.ID, entry.Session, entry.State = s.id+":"+entry.Key, s.id, bytes.Clone(entry.State)
	current := &track{entry: entry, permit: &permit}
	if ttl > 0 {
		current.deadline = time.Now().Add(ttl)
	}
	stored := s.setTrack(key, current)
	return func() error {
		s.hub.queues.Evict()
		err := stored()
		if err != nil {
			s.tracks.mu.Lock()
			defer s.tracks.mu.Unlock()
			if s.tracks.entries[key] == current {
				if old != nil {
					old.permit = current.permit
				}
				s.setTrack(key, old)
			}
		}
		return err
	}, nil
}

// setTrack replaces an entry, or with nil removes it. The caller holds tracks.mu.
func (s *Subscriber) setTrack(key trackKey, t *track) (wait func() error) {
	presence, old := s.hub.engine.Presence, s.tracks.entries[key]
	if old != nil && old.expiry != nil {
		old.expiry.Stop()
	}
	if s.tracks.memory.Add(t.size(key) - old.size(key)); t == nil {
		delete(s.tracks.entries, key)
		presence.Untrack(key.channel, old.entry.ID)
		return nil
	}
	if s.tracks.entries[key] = t; !t.deadline.IsZero() {
		t.expiry = s.AfterFunc(time.Until(t.deadline), func() { s.untrack(func(_ trackKey, other *track) bool { return other == t }) })
	}
	// The same state again only moves the expiry, so watchers are not told.
	if old != nil && bytes.Equal(old.entry.State, t.entry.State) && old.entry.User == t.entry.User {
		return func() error { return nil }
	}
	return presence.Track(key.channel, t.entry)
}

// size returns what the budget counts for an entry, which may be nil. An engine may hold a second copy.
func (t *track) size(key trackKey) int {
	if t == nil {
		return 0
	}
	return 2 * (entrySize(&t.entry) + len(key.channel) + trackOverhead)
}

func (t *tracks) checkLimits(channel string) error {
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

func (s *Subscriber) untrack(match func(trackKey, *track) bool) {
	if s.tracks == nil {
		return
	}
	s.tracks.mu.Lock()
	defer s.tracks.mu.Unlock()
	for key, t := range s.tracks.entries {
		if match(key, t) {
			s.setTrack(key, nil)
		}
	}
}

// appendUses may be called on nil.
func (t *tracks) appendUses(uses []Use) []Use {
	if t == nil {
		return uses
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, entry := range t.entries {
		uses = append(uses, Use{Name: engine.Name{Text: key.channel}, Tracked: true, Key: key.key, Permit: entry.permit})
	}
	return uses
}
