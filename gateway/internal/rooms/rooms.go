// Package rooms is the source of permission for channels that no grant covers: it asks the application's backend, and remembers its answers.
//
// The channels of one frame share a call. A user's sessions and requests on a node share the answers, refusals too.
// When an answer expires it is asked for again if it is in use, and stands until the backend says otherwise.
//
// A recheck voids answers, and returns only once nothing is delivered by a void one. Subscriptions that it cannot
// come to in time are paused, and go on with a gap if they are still allowed.
//
// Nothing is stored. A node that may have missed a recheck, as when it has lost Redis, asks everything again.
//
// The lock of Rooms is held alone, apart from the memory budget's.
package rooms

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// fromBackend is the source of what the backend has allowed.
const fromBackend session.Source = 1

var errNoAnswer = session.Refuse(session.Unavailable, "the application's backend has not said who may use the channel")

// Rooms are a node's answers from the backend.
type Rooms struct {
	// Sessions must be set before the first question.
	Sessions *session.Registry

	backend *hooks.Backend
	running context.Context
	stop    context.CancelFunc

	calls      chan struct{} // taken by those under way
	ahead      chan struct{} // hands one of those places to an urgent call
	rechecking chan struct{} // taken by each user whom a recheck asks about
	reviewing  chan struct{} // and by each whose expired answers are asked for again

	mu         sync.Mutex
	users      map[string]*user
	byChannel  map[string]map[*user]struct{} // those who have an answer about it, or wait for one
	rechecks   map[engine.Recheck]*recheck   // the last of each that was asked for
	answeredAt time.Time                     // when the backend last gave a usable answer
}

// New returns Rooms that must be closed.
func New(backend *hooks.Backend) *Rooms {
	r := &Rooms{backend: backend, calls: make(chan struct{}, hooks.MaxCalls), ahead: make(chan struct{}),
		rechecking: make(chan struct{}, recheckUsers), reviewing: make(chan struct{}, reviewUsers),
		users: map[string]*user{}, byChannel: map[string]map[*user]struct{}{}, rechecks: map[engine.Recheck]*recheck{}}
	r.running, r.stop = context.WithCancel(context.Background())
	return r
}

// Close ends the calls that are under way.
func (r *Rooms) Close() {
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, u := range r.users {
		u.forgetAll()
	}
}

// Authorize is a session.Authorizer.
func (r *Rooms) Authorize(q session.Question) (session.Source, error) {
	if !r.backend.Authorizes() || q.Name.Pattern || q.Identity.User == "" {
		return session.Grants(q)
	}
	if q.Granted() {
		return session.FromGrants, nil
	}
	// An answer that a recheck voids on its way is asked for again.
	for deadline := time.Now().Add(hooks.AuthorizeTimeout); ; {
		pending, err := r.lookUp(&q)
		if pending == nil && !errors.Is(err, errNotAsked) {
			return fromBackend, err
		}
		if q.AtOnce {
			return 0, session.ErrMustWait
		}
		if pending == nil {
			pending = r.ask(q)
		}
		if !pending.await(deadline) {
			return 0, errNoAnswer
		}
	}
}

var errNotAsked = errors.New("not asked yet")

// lookUp returns the call to wait for, or else the answer.
func (r *Rooms) lookUp(q *session.Question) (pending *call, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch a := r.users[q.Identity.User].current(q.Name.Text); {
	case a == nil:
		return nil, errNotAsked
	case a.pending != nil:
		return a.pending, nil
	case a.failed:
		return nil, errNoAnswer
	case a.allows(q.Action):
		a.usedAt = time.Now()
		return nil, nil
	default:
		a.refused = true
		return nil, session.Refuse(session.Forbidden, "neither the token nor the application's backend grants %s on %q", q.Action, q.Name.Text)
	}
}
