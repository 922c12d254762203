package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/hub"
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

// Transport returns the connection under the session.
func (s *Session) Transport() Transport { return s.transport }

// Info describes the session as it is now.
func (s *Session) Info() Info {
	identity, backlog := s.Identity(), s.Queue().Backlog()
	return Info{
		ID: s.ID(), User: identity.User, Anonymous: identity.Anonymous,
		Transport: s.transport.Protocol(), Address: s.address, ConnectedAt: s.registry.started.Add(s.openedAt),
		Subscriptions: s.Subscriptions(), QueuedBytes: backlog.Bytes, OverSoftSeconds: backlog.OverSoft.Seconds(),
	}
}

// A Drop is a session that a slow-socket rule closed.
type Drop struct {
	Time        time.Time `json:"time"`
	Session     string    `json:"session"`
	User        string    `json:"user"`
	Limit       hub.Limit `json:"limit"`
	QueuedBytes int       `json:"queuedBytes"`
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

// SlowSettings are the two settings that can be changed at run time, by their names.
type SlowSettings struct {
	Buffer    *hub.BufferLimit `json:"client-output-buffer-limit"`
	MaxMemory *hub.Size        `json:"maxmemory-clients"`
}

// Tune changes those of the settings that are not nil, for open sessions too, and returns both.
func (r *Registry) Tune(change SlowSettings) SlowSettings {
	r.tuning.Lock()
	defer r.tuning.Unlock()
	limits := r.Hub.Limits()
	if change != (SlowSettings{}) {
		limits.Buffer = *cmp.Or(change.Buffer, &limits.Buffer)
		limits.MaxMemory = *cmp.Or(change.MaxMemory, &limits.MaxMemory)
		r.Hub.SetLimits(limits)
		r.log.Info("limits changed", "client-output-buffer-limit", limits.Buffer, "maxmemory-clients", limits.MaxMemory)
	}
	return SlowSettings{&limits.Buffer, &limits.MaxMemory}
}
