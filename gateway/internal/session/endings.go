package session

import (
	"slices"
	"sync"
	"time"
)

const (
	// endingAge is for how long an ending is told of.
	endingAge = time.Hour
	// endingBytes bounds each of a reason's two generations, to some 600 users.
	endingBytes    = 128 << 10
	endingOverhead = 200
)

// An Ending is the last time that one of a user's sessions ended for some reason, or that their token was refused.
type Ending struct {
	Time      time.Time `json:"time"`
	Session   string    `json:"session,omitempty"`
	Transport string    `json:"transport,omitempty"`
	Reason    string    `json:"reason"` // as in logs and metrics
	Message   string    `json:"message,omitempty"`
	Refusal   *Refusal  `json:"refusal,omitempty"` // the session's latest, of a subscription
}

// endings are those of one reason, so that a crowd that leaves does not push out a reader who was dropped.
type endings struct {
	mu                sync.Mutex
	current, previous map[string]*Ending // by user
	bytes             int                // in current
}

func (e *Ending) size(user string) int {
	size := endingOverhead + len(user) + len(e.Message)
	if e.Refusal != nil {
		size += e.Refusal.size()
	}
	return size
}

func (all *endings) put(user string, e *Ending) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if old := all.current[user]; old != nil {
		all.bytes -= old.size(user)
	} else if all.current == nil || all.bytes >= endingBytes {
		all.current, all.previous, all.bytes = map[string]*Ending{}, all.current, 0
	}
	all.current[user] = e
	all.bytes += e.size(user)
}

func (all *endings) get(user string) *Ending {
	all.mu.Lock()
	defer all.mu.Unlock()
	if e := all.current[user]; e != nil {
		return e
	}
	return all.previous[user]
}

func (r *Registry) noteEnding(user string, why *Reason, e Ending) {
	if user != "" {
		e.Time, e.Reason = time.Now(), why.Name
		r.endings[slices.Index(reasons[:], why)].put(user, &e)
	}
}

func (r *Registry) noteRefusedLogin(user string, err error) {
	r.noteEnding(user, Refused, Ending{Message: clip(err.Error(), maxRefusalText)})
}

func (s *Session) noteEnding(why *Reason) {
	e := Ending{Session: s.ID(), Transport: s.protocol.Name(), Message: why.Text}
	for _, r := range s.refusalLog().list() {
		if r.ofSubscription() && !r.Outdated {
			e.Refusal = &r
			break
		}
	}
	s.registry.noteEnding(s.Identity().User, why, e)
}

// Endings returns a user's recent ones on this node, one at most for each reason.
func (r *Registry) Endings(user string) (recent []Ending) {
	for i := range r.endings {
		if e := r.endings[i].get(user); e != nil && time.Since(e.Time) < endingAge {
			shown := *e
			if e.Refusal != nil {
				shown.Refusal = new(e.Refusal.redacted())
			}
			recent = append(recent, shown)
		}
	}
	return recent
}
