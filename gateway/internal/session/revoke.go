package session

import (
	"slices"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub/engine"
)

// A cutoff voids a user's tokens whose iat is not after it.
type cutoff struct {
	at  int64
	why *Reason // for the sessions that they let in
}

// Revoke voids the tokens issued to a user so far, and closes their sessions, on every node.
func (r *Registry) Revoke(user string, reconnect bool) error {
	r.mu.Lock()
	revocation := r.leads.adjust(engine.Revocation{User: user, At: time.Now().Unix(), Reconnect: reconnect})
	r.mu.Unlock()
	return r.Hub.Revoke(revocation)
}

// RevokeBefore is like Revoke, for the tokens whose iat is not after the given second.
func (r *Registry) RevokeBefore(user string, at int64, reconnect bool) error {
	return r.Hub.Revoke(engine.Revocation{User: user, At: at, Reconnect: reconnect, Exact: true})
}

func (r *Registry) applyRevocation(heard engine.Revocation) {
	why := Revoked
	if heard.Reconnect {
		why = Replaced
	}
	var voided []*Session
	r.mu.Lock()
	revocation := r.leads.adjust(heard)
	if known, has := r.revoked[revocation.User]; !has || known.at < revocation.At {
		r.revoked[revocation.User] = cutoff{revocation.At, why}
		voided = r.voidedBy(revocation)
		if revocation != heard {
			r.announce(revocation)
		}
	}
	r.mu.Unlock()
	for _, s := range voided {
		s.Close(why)
	}
}

// voidedBy returns the sessions that a revocation ends. The caller holds r.mu.
func (r *Registry) voidedBy(revocation engine.Revocation) []*Session {
	return slices.DeleteFunc(r.users[revocation.User].sessions(), func(s *Session) bool {
		identity := s.Identity()
		return identity.User != revocation.User || identity.IssuedAt > revocation.At
	})
}

// announce tells the other nodes of a cut-off that only this one could work out. The caller holds r.mu.
func (r *Registry) announce(revocation engine.Revocation) {
	select {
	case <-r.closed:
	default:
		r.background.Go(func() { _ = r.Hub.Revoke(revocation) }) // the engine tries again by itself
	}
}

// checkRevoked refuses a token that is void, and says how a session that has it must close.
// Any other is noted under the same lock, so that the next revocation is sure to cover it.
func (r *Registry) checkRevoked(identity *auth.Identity) (*Reason, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, has := r.revoked[identity.User]; has && identity.IssuedAt <= known.at {
		return known.why, Refuse(Unauthorized, "the user's tokens were revoked, and this one's iat is not after %d", known.at)
	}
	r.leads.note(identity)
	return nil, nil
}
