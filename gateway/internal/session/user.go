package session

import (
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/auth"
)

// A user is one sub's sessions on this node, and their patterns. A session without a sub has one to itself, which is not listed.
type user struct {
	name string

	mu       sync.Mutex
	first    *Session // or nil; most users have one, and need no map
	others   map[*Session]struct{}
	patterns map[string]int // how many sessions hold each
	held     int            // the sum of those
}

// connect adds a session to the identity's user.
func (r *Registry) connect(s *Session, identity *auth.Identity) (*user, error) {
	if identity.User == "" {
		return &user{}, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.users[identity.User]
	if u == nil {
		u = &user{name: identity.User}
		r.users[u.name] = u
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	switch limit := r.limits.Load().MaxUserConnections; {
	case limit > 0 && u.count() >= limit && !identity.Unlimited():
		return nil, Refuse(TooMany, "%q already has %d connections, which is max-user-connections", u.name, limit)
	case u.first == nil:
		u.first = s
	case u.others == nil:
		u.others = map[*Session]struct{}{s: {}}
	default:
		u.others[s] = struct{}{}
	}
	return u, nil
}

func (r *Registry) disconnect(s *Session, u *user) {
	if u.name == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	u.mu.Lock()
	defer u.mu.Unlock()
	if delete(u.others, s); u.first == s {
		u.first = nil
	}
	if u.count() == 0 {
		delete(r.users, u.name)
	}
}

// userNamed returns nil for one who has no session here.
func (r *Registry) userNamed(name string) *user {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.users[name]
}

// SessionsOf returns a user's.
func (r *Registry) SessionsOf(name string) []*Session { return r.userNamed(name).sessions() }

// count returns the number of sessions. The caller holds the lock.
func (u *user) count() int {
	if u.first == nil {
		return len(u.others)
	}
	return len(u.others) + 1
}

// sessions takes nil.
func (u *user) sessions() []*Session {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	sessions := slices.Collect(maps.Keys(u.others))
	if u.first != nil {
		sessions = append(sessions, u.first)
	}
	return sessions
}

// counts returns the numbers of sessions, and of their subscriptions to patterns.
func (u *user) counts() (sessions, patterns int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.count(), u.held
}

// holders returns how many of the sessions subscribe to a pattern.
func (u *user) holders(pattern string) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.patterns[pattern]
}

// ownUser returns the user that the session's patterns count against. The caller holds s.mu.
func (s *Session) ownUser() *user {
	if s.user == nil {
		s.user = &user{}
	}
	return s.user
}

// moveTo counts the session and its patterns against another user, or none. The caller holds s.mu.
func (s *Session) moveTo(u *user) {
	if old := s.user; old != nil {
		for _, name := range s.subscriber.Names() {
			if name.Pattern {
				if old.dropPattern(name.Text); u != nil {
					u.addPattern(name.Text, 0)
				}
			}
		}
		s.registry.disconnect(s, old)
	}
	s.user = u
}

// addPattern reports false if the pattern would be one distinct pattern more than the limit, if that is not 0.
func (u *user) addPattern(pattern string, limit int) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if limit > 0 && len(u.patterns) >= limit && u.patterns[pattern] == 0 {
		return false
	}
	if u.patterns == nil {
		u.patterns = map[string]int{}
	}
	u.patterns[pattern]++
	u.held++
	return true
}

func (u *user) dropPattern(pattern string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.held--
	if u.patterns[pattern]--; u.patterns[pattern] == 0 {
		delete(u.patterns, pattern)
	}
}
