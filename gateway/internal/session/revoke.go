package session

import (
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

// RevokeSID is like Revoke, for the tokens with that sid claim, whatever their iat.
func (r *Registry) RevokeSID(user, sid string, reconnect bool) error {
	return r.Hub.Revoke(engine.Revocation{User: user, SID: sid, At: time.Now().Unix(), Reconnect: reconnect})
}

func reasonFor(revocation engine.Revocation) *Reason {
	if revocation.Reconnect {
		return Replaced
	}
	return Revoked
}

func (r *Registry) applyRevocation(heard engine.Revocation) {
	voided := map[*Session]*Reason{}
	r.mu.Lock()
	if r.remember(heard) {
		for _, s := range r.users[heard.User].sessions() {
			if why, err := r.voids(s.Identity()); err != nil {
				voided[s] = why
			}
		}
	}
	r.mu.Unlock()
	for s, why := range voided {
		s.Close(why)
	}
}

// remember reports whether a revocation is news. The caller holds r.mu.
func (r *Registry) remember(heard engine.Revocation) bool {
	if heard.SID != "" {
		return r.sids.Add(heard)
	}
	revocation := r.leads.adjust(heard)
	if known, has := r.revoked[revocation.User]; has && known.at >= revocation.At {
		return false
	}
	if r.revoked[revocation.User] = (cutoff{revocation.At, reasonFor(revocation)}); revocation != heard {
		r.announce(revocation)
	}
	return true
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
	why, err := r.voids(identity)
	if err == nil {
		r.leads.note(identity)
	}
	return why, err
}

// voids is checkRevoked for a caller that holds r.mu, and notes nothing.
func (r *Registry) voids(identity *auth.Identity) (*Reason, error) {
	if known, has := r.revoked[identity.User]; has && identity.IssuedAt <= known.at {
		return known.why, Refuse(Unauthorized, "the user's tokens were revoked, and this one's iat is not after %d", known.at)
	}
	return r.sids.voids(identity)
}

type revokedSIDs struct{ engine.RevokedSIDs }

func (sids *revokedSIDs) voids(identity *auth.Identity) (*Reason, error) {
	if identity.SID() == "" {
		return nil, nil
	}
	if revocation, found := sids.Find(identity.User, identity.SID()); found {
		return reasonFor(revocation), Refuse(Unauthorized, "the token's sid was revoked")
	}
	// Any token that is old enough may have a forgotten sid. If it has not, its holder can fetch a new one.
	if at, full := sids.ForgottenUntil(identity.User); full && identity.IssuedAt <= at+auth.ClockLeeway {
		return Replaced, Refuse(Unauthorized, "over %d of the user's sids were revoked, so a token with a sid needs an iat after %d",
			engine.MaxRevokedSIDs-1, at+auth.ClockLeeway)
	}
	return nil, nil
}
