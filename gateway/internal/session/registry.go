package session

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/queue"
)

// Limits bind every client. Zero turns one off.
type Limits struct {
	MaxConnections, MaxSubscriptions    int
	MaxUserConnections, MaxUserPatterns int
	CommandRate                         int  // a second, in a session or from a user over HTTP; 0 turns off ByteRate too
	ByteRate                            int  // a second, published by a user
	AsksBackend                         bool // so a user may be allowed more than their grants
	Heartbeat, AuthTimeout              time.Duration
}

// Options configure a Registry.
type Options struct {
	Limits     Limits
	Hub        hub.Options // its Revoked is the registry's to set
	Verifier   *auth.Verifier
	Authorizer Authorizer
	Dev        bool // a client without a token may do everything
	Log        *slog.Logger
}

// A Registry is a node's sessions and users, and the hub that they share.
type Registry struct {
	Hub *hub.Hub

	verifier    *auth.Verifier
	authorizer  Authorizer
	dev         *auth.Identity // nil unless Options.Dev
	log         limitedLog
	started     time.Time
	limits      atomic.Pointer[Limits]
	closes      [len(reasons)]atomic.Uint64
	endings     [len(reasons)]endings
	refusals    [len(refusalCodes)]atomic.Uint64
	refusalLogs sync.Map // each *refusalLog, by its *Session, which so stays small
	tuning      sync.Mutex
	draining    atomic.Bool
	open        atomic.Int64 // sessions that are not closing

	accounts accounts

	mu       sync.Mutex
	sessions []listing // from Open until Closed
	users    map[string]*user
	revoked  map[string]cutoff // by user
	sids     revokedSIDs
	leads    clockLeads
	drops    []Drop // the latest, oldest first

	closed     chan struct{}
	background sync.WaitGroup
}

// A listing keeps a session's due time beside it, so that the sweep reads straight through.
type listing struct {
	*Session
	due time.Duration // when the sweep must next look
}

// NewRegistry starts a registry and its hub.
func NewRegistry(options Options) (*Registry, error) {
	r := &Registry{verifier: options.Verifier, authorizer: options.Authorizer, log: limitedLog{Logger: options.Log}, started: time.Now(),
		users: map[string]*user{}, revoked: map[string]cutoff{}, closed: make(chan struct{})}
	r.accounts.byKey = map[queue.Account]*account{}
	if options.Dev {
		r.dev = auth.Everything()
	}
	r.limits.Store(&options.Limits)
	options.Hub.Revoked = r.applyRevocation
	var err error
	if r.Hub, err = hub.New(options.Hub); err != nil {
		return nil, err
	}
	r.background.Go(r.sweep)
	r.background.Go(r.followKeys)
	return r, nil
}

// Close stops the registry and its hub. Drain comes first.
func (r *Registry) Close() {
	r.mu.Lock()
	close(r.closed) // under the lock, so that announce starts nothing later
	r.mu.Unlock()
	r.background.Wait()
	r.Hub.Close()
}

// Limits returns the limits in force.
func (r *Registry) Limits() Limits { return *r.limits.Load() }

// Reload binds open sessions to new limits, and to the keys and grants that the verifier now has.
func (r *Registry) Reload(limits Limits) {
	r.limits.Store(&limits)
	r.regrantAll()
}

func (r *Registry) followKeys() {
	for {
		select {
		case <-r.verifier.KeysChanged():
			r.regrantAll()
		case <-r.closed:
			return
		}
	}
}

// regrantAll takes the sessions one by one, so as to leave the other cores alone, but goes on beside any whose answer takes long.
func (r *Registry) regrantAll() {
	const longestWait = time.Millisecond
	var asking sync.WaitGroup
	timer := time.NewTimer(longestWait)
	for _, s := range r.all() {
		done := make(chan struct{})
		asking.Go(func() {
			defer close(done)
			s.regrant()
		})
		timer.Reset(longestWait)
		select {
		case <-done:
		case <-timer.C:
		}
	}
	asking.Wait()
}

// Count returns how many sessions are open.
func (r *Registry) Count() int { return int(r.open.Load()) }

// Connections returns how many sockets the sessions hold, those that are closing included.
func (r *Registry) Connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.sessions)
}

func (r *Registry) all() []*Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make([]*Session, len(r.sessions))
	for i, listed := range r.sessions {
		all[i] = listed.Session
	}
	return all
}

// now is the registry's monotonic clock.
func (r *Registry) now() time.Duration { return time.Since(r.started) }

func (r *Registry) anonymous() *auth.Identity {
	if r.dev != nil {
		return r.dev
	}
	return r.verifier.Anonymous()
}

// verified takes the verifier's answer, and refuses an identity that has been revoked.
func (r *Registry) verified(identity *auth.Identity, err error) (*auth.Identity, error) {
	if err != nil {
		if CodeOf(err) == Unavailable {
			return nil, err
		}
		r.noteRefusedLogin(auth.RefusedUser(err), err)
		return nil, Refuse(Unauthorized, "%v", err)
	}
	if _, err = r.checkRevoked(identity); err != nil {
		r.noteRefusedLogin(identity.User, err)
	}
	return identity, err
}

// regrant returns what an identity from before has become under the settings and keys now in force.
func (r *Registry) regrant(identity *auth.Identity) (*auth.Identity, error) {
	identity, err := r.verifier.Regrant(identity)
	if err != nil {
		return nil, Refuse(Unauthorized, "%v", err)
	}
	return identity, nil
}

// ErrDraining is the refusal of a node that is shutting down.
var ErrDraining = Refuse(Unavailable, "the node is shutting down")

// Ready reports why the node should not be sent new clients.
func (r *Registry) Ready() error {
	if r.draining.Load() {
		return ErrDraining
	}
	if err := r.verifier.Ready(); err != nil {
		return err
	}
	return r.Hub.Ready()
}
