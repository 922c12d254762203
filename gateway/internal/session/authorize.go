package session

import (
	"errors"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// An Action is what a client wants to do with a name.
type Action string

// The actions.
const (
	MayPublish   Action = "publish"
	MaySubscribe Action = "subscribe"
	MayTrack     Action = "presence"
)

// A Source is what has allowed something.
type Source = uint8

// FromGrants is the Source for a token's grants and the settings'.
const FromGrants Source = 0

// A Question is whether someone may do something.
type Question struct {
	Identity *auth.Identity
	Action   Action
	Name     engine.Name
	Asker    Asker
	AtOnce   bool // an Authorizer that would wait returns ErrMustWait instead
}

// ErrMustWait is the answer to a Question that cannot have one AtOnce. It never reaches a client.
var ErrMustWait = errors.New("the answer is not known yet")

// An Asker knows which channels will be asked about next, so that they can share a slow answer.
type Asker interface {
	Upcoming(yield func(action Action, channel string) bool)
}

// An Authorizer returns what allows an action, or a refusal. It is called under no lock, and may wait, which holds up that session alone.
type Authorizer func(Question) (Source, error)

// Granted reports whether the identity alone allows it.
func (q *Question) Granted() bool {
	switch {
	case q.Action == MayPublish:
		return q.Identity.CanPublish(q.Name.Text)
	case q.Action == MayTrack:
		return q.Identity.CanTrack(q.Name.Text)
	case q.Name.Pattern:
		return q.Identity.CanPSubscribe(q.Name.Text)
	}
	return q.Identity.CanSubscribe(q.Name.Text)
}

// Grants is the Authorizer that goes by the identity alone.
func Grants(q Question) (Source, error) {
	switch action, name := q.Action, q.Name; {
	case q.Granted():
		return FromGrants, nil
	case q.Identity.Anonymous:
		return 0, Refuse(Forbidden, "without a token there is no grant to %s on %q", action, name.Text)
	case name.Pattern:
		return 0, Refuse(Forbidden, "the token does not grant subscribe on all that the pattern %q can match", name.Text)
	}
	return 0, Refuse(Forbidden, "the token does not grant %s on %q", q.Action, q.Name.Text)
}

// ErrUnauthenticated is the refusal of anything but a login from a client that needs one.
var ErrUnauthenticated = Refuse(Unauthorized, "this needs a token, and none has been given")

func unauthenticated(identity *auth.Identity) bool {
	return identity.Anonymous && !identity.HasGrants()
}

// Unauthenticated reports whether the client has no token where it needs one to do anything.
func (s *Session) Unauthenticated() bool { return unauthenticated(s.Identity()) }

// authorize checks a name, and then the permission for it.
func (r *Registry) authorize(q Question) (Source, error) {
	if unauthenticated(q.Identity) {
		return 0, ErrUnauthenticated
	}
	if err := q.Name.Check(); err != nil {
		return 0, err
	}
	source, err := r.authorizer(q)
	if err == nil {
		err = r.Hub.Allows(q.Name)
	}
	return source, err
}

// askFor returns a permit. It holds only if the generation is still its own when the session's lock has been taken.
func (s *Session) askFor(action Action, name engine.Name, asker Asker) (permit hub.Permit, err error) {
	permit.Generation = s.generation.Load() // first, since a new identity comes before its generation
	permit.Source, err = s.registry.authorize(Question{Identity: s.Identity(), Action: action, Name: name, Asker: asker})
	return permit, err
}

// ifCurrent runs apply under the session's lock, unless permission may have changed since the permit was asked for.
func (s *Session) ifCurrent(permit hub.Permit, apply func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := permit.Generation == s.generation.Load()
	if current {
		apply()
	}
	return current
}
