package session

import (
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
)

// Revoke closes a user's sessions on every node, and voids the tokens issued to the user so far.
func (r *Registry) Revoke(user string, reconnect bool) error {
	return r.Hub.Revoke(hub.Revocation{User: user, At: time.Now().Unix(), Reconnect: reconnect})
}

func (r *Registry) applyRevocation(revocation hub.Revocation) {
	why := Revoked
	if revocation.Reconnect {
		why = Replaced
	}
	var doomed []*Session
	r.mu.Lock()
	r.revoked[revocation.User] = max(r.revoked[revocation.User], revocation.At)
	if r.users[revocation.User] != nil {
		for _, s := range r.sessions {
			// The time of login catches a token from an issuer whose clock is ahead.
			if id := s.Identity(); id.User == revocation.User && min(id.IssuedAt, s.loggedInAt.Load()) <= revocation.At {
				doomed = append(doomed, s.Session)
			}
		}
	}
	r.mu.Unlock()
	for _, s := range doomed {
		s.Close(why)
	}
}

func (r *Registry) checkRevoked(identity *auth.Identity) error {
	r.mu.Lock()
	at, revoked := r.revoked[identity.User]
	r.mu.Unlock()
	if revoked && identity.IssuedAt <= at {
		return Refuse(Unauthorized, "the user's tokens were revoked, and this one's iat is not after %d", at)
	}
	return nil
}
