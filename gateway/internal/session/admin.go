package session

import (
	"slices"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/queue"
)

// recentDrops is how many drops are remembered.
const recentDrops = 50

// Info describes a session to an operator.
type Info struct {
	ID              string    `json:"id"`
	User            string    `json:"user"`
	Anonymous       bool      `json:"anonymous"`
	Transport       string    `json:"transport"`
	Address         string    `json:"address"`
	ConnectedAt     time.Time `json:"connectedAt"`
	Subscriptions   int       `json:"subscriptions"`
	QueuedBytes     int       `json:"queuedBytes"`
	OverSoftSeconds float64   `json:"overSoftSeconds"`
}

// Sessions returns those that are open, in no order.
func (r *Registry) Sessions() []*Session { return slices.DeleteFunc(r.all(), (*Session).Closing) }

// Protocol returns what the session was given.
func (s *Session) Protocol() Protocol { return s.protocol }

// Info describes the session as it is now.
func (s *Session) Info() Info {
	identity, backlog := s.Identity(), s.Queue().Backlog()
	return Info{
		ID: s.ID(), User: identity.User, Anonymous: identity.Anonymous,
		Transport: s.protocol.Name(), Address: s.address, ConnectedAt: s.registry.started.Add(s.openedAt),
		Subscriptions: s.Subscriptions(), QueuedBytes: backlog.Bytes, OverSoftSeconds: backlog.OverSoft.Seconds(),
	}
}

// Find returns the open session with an id, or nil. There is no index by id, for which every idle connection would pay.
func (r *Registry) Find(id string) *Session {
	for _, s := range r.all() {
		if s.ID() == id && !s.Closing() {
			return s
		}
	}
	return nil
}

// Uses lists the session's subscriptions and presence entries, whose permits the caller must leave alone.
func (s *Session) Uses() []hub.Use {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subscriber.Uses()
}

// Refusals returns the session's latest, newest first.
func (s *Session) Refusals() []Refusal {
	shown := []Refusal{}
	for _, r := range s.refusalLog().list() {
		shown = append(shown, r.redacted())
	}
	return shown
}

// A Drop is a session that a slow-socket rule closed.
type Drop struct {
	Time        time.Time   `json:"time"`
	Session     string      `json:"session"`
	User        string      `json:"user"`
	Limit       queue.Limit `json:"limit"`
	QueuedBytes int         `json:"queuedBytes"`
}

func (r *Registry) noteDrop(drop Drop) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drops = append(r.drops[max(len(r.drops)+1-recentDrops, 0):], drop)
}

// Drops returns the latest drops, newest first.
func (r *Registry) Drops() []Drop {
	r.mu.Lock()
	defer r.mu.Unlock()
	drops := append([]Drop{}, r.drops...)
	slices.Reverse(drops)
	return drops
}
