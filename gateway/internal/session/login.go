package session

import (
	"time"

	"github.com/sluice/sluice/auth"
)

// Login authenticates the client, or renews its token. A refusal leaves the session as it was, unless the user has too many.
func (s *Session) Login(token string) error {
	s.SendPublishes()
	identity, err := s.registry.verified(s.registry.verifier.Verify(token))
	work, wait := loginWork+time.Duration(len(token))*tokenWork, time.Duration(0)
	if err == nil {
		user := identity.User
		if wait, err = s.payToLogin(identity, work); err == nil {
			identity, err = s.adopt(identity)
		}
		if err != nil {
			s.registry.noteRefusedLogin(user, err)
		}
	}
	if err != nil {
		s.owe(work)
		if CodeOf(err) == TooMany {
			s.Close(UserFull)
		}
		return err
	}
	// A revocation that came since verify has looked at the sessions too early to find this one.
	if why, err := s.registry.checkRevoked(identity); err != nil {
		s.Close(why)
		return err
	}
	if s.identityChanged(); wait > 0 {
		s.wait(wait)
	}
	return nil
}

// payToLogin charges the token's user beforehand, so that neither connecting again nor leaving early avoids it.
// That includes asking again about all that the session holds, though no amount of that is refused by itself.
func (s *Session) payToLogin(identity *auth.Identity, work time.Duration) (wait time.Duration, err error) {
	r := s.registry
	if !r.metered(identity) {
		return 0, nil
	}
	key := accountOf(identity, s.address)
	if wait, err = r.spendWork(key, work, true); err != nil {
		return 0, err
	}
	uses := len(s.Uses())
	if uses == 0 {
		return wait, nil
	}
	return r.spendWork(key, time.Duration(uses)*(commandWork+checkWork(identity)), false)
}

func (s *Session) adopt(identity *auth.Identity) (*auth.Identity, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A reload since verify may have passed this session already. One from here on waits for the lock.
	identity, err := s.registry.regrant(identity)
	if err != nil {
		return nil, err
	}
	if current := s.Identity(); current.Anonymous {
		u, err := s.registry.connect(s, identity)
		if err != nil {
			return nil, err
		}
		if s.moveTo(u); s.hasSent {
			s.closeAccount()
		}
	} else if current.User != identity.User {
		return nil, Refuse(Unauthorized, "the session is %q's, and a token for %q cannot renew it", current.User, identity.User)
	}
	s.identity.Store(identity)
	return identity, nil
}

// Reset ends all subscriptions and presence without a word, and logs the client out.
func (s *Session) Reset() {
	s.SendPublishes()
	s.leave()
	s.forgetRefusals()
	s.mu.Lock()
	if !s.Identity().Anonymous {
		s.anonymousAt.Store(int64(s.registry.now()))
	}
	s.identity.Store(s.registry.anonymous())
	s.mu.Unlock()
	s.identityChanged()
}

// regrant binds the session to the settings and keys now in force.
func (s *Session) regrant() {
	defer s.Queue().Recover()
	if err := s.replaceIdentity(); err != nil {
		s.Close(Untrusted, "cause", err.Error())
	} else {
		s.identityChanged()
	}
}

func (s *Session) replaceIdentity() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	identity, err := s.registry.regrant(s.Identity())
	if err == nil {
		s.identity.Store(identity)
	}
	return err
}

func (s *Session) identityChanged() {
	s.scheduleCheck(0)
	s.Recheck(FromGrants, "")
	s.TellLimits()
}
