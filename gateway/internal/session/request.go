package session

import (
	"cmp"
	"sync"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/queue"
)

// bodyFactor is how many largest messages a request's body may hold.
const bodyFactor = 16

// A Request is a client that is here for one call. One goroutine uses it, and then calls Done.
type Request struct {
	registry *Registry
	identity *auth.Identity
	account  queue.Account
	address  string

	held   int            // against the account
	memory *queue.Holding // nil until something is reserved

	mu    sync.Mutex
	abort func() // nil once it is done
}

// Request identifies a caller by its token, or else by its address, and may make it wait.
// abort is called, before Done returns if at all, when the request must give up its memory.
func (r *Registry) Request(token, address string, abort func()) (*Request, error) {
	req := &Request{registry: r, identity: r.anonymous(), address: address, abort: abort}
	var refusal error
	if token != "" {
		if identity, err := r.verified(r.verifier.VerifyCached(token)); err != nil {
			refusal = err
		} else {
			req.identity = identity
		}
	} else if unauthenticated(req.identity) {
		refusal = Refuse(Unauthorized, "this needs a token, in the header Authorization: Bearer")
	}
	req.account = accountOf(req.identity, address)
	if err := req.work(requestWork + time.Duration(len(token))*inputWork); err != nil || refusal != nil {
		return nil, cmp.Or(refusal, err)
	}
	return req, nil
}

// work waits until the caller's account allows for it. A refusal is slow too, since the caller would otherwise ask again at once.
func (req *Request) work(work time.Duration) error {
	if !req.registry.metered(req.identity) {
		return nil
	}
	wait, err := req.registry.spendWork(req.account, work, true)
	if err != nil {
		wait = maxWait / 2
	}
	time.Sleep(wait)
	return err
}

// AnonymousRequest returns a caller that goes by its address, since what it brings is for a session to judge and to pay for.
func (r *Registry) AnonymousRequest(address string, abort func()) *Request {
	identity := r.anonymous()
	return &Request{registry: r, identity: identity, account: accountOf(identity, address), address: address, abort: abort}
}

// Trusted returns a caller inside the process, which may do everything and has no name.
func (r *Registry) Trusted() *Request { return &Request{registry: r, identity: trusted} }

var trusted = &auth.Identity{Admin: true}

// Done ends the request.
func (req *Request) Done() {
	if req.held > 0 {
		req.registry.accounts.with(req.account, func(a *account) { a.held -= req.held })
	}
	req.memory.End()
	req.mu.Lock()
	defer req.mu.Unlock()
	req.abort = nil
}

// Account implements queue.Holder.
func (req *Request) Account() queue.Account { return req.account }

// Dropped implements queue.Holder.
func (req *Request) Dropped(queue.Limit, int) { req.Abort() }

// Abort ends the request's waits for its client. Any goroutine may call it, even after Done.
func (req *Request) Abort() {
	req.mu.Lock()
	defer req.mu.Unlock()
	if req.abort != nil {
		req.abort()
	}
}

// RequireAdmin refuses any other identity.
func RequireAdmin(identity *auth.Identity) error {
	switch {
	case identity.Admin:
		return nil
	case identity.Anonymous:
		return Refuse(Unauthorized, "this needs an admin token")
	}
	return Refuse(Forbidden, "this needs an admin token, and this one is not")
}

// RequireBackend refuses any identity but a backend's or an admin's.
func RequireBackend(identity *auth.Identity) error {
	switch {
	case identity.Unlimited():
		return nil
	case identity.Anonymous:
		return Refuse(Unauthorized, "this needs a backend or an admin token")
	}
	return Refuse(Forbidden, "this needs a backend or an admin token, and this one is neither")
}

// Identity returns who is calling.
func (req *Request) Identity() *auth.Identity { return req.identity }

// MaxBody returns the size of the largest body that the caller may send.
func (req *Request) MaxBody() int { return req.registry.maxInput(req.identity, bodyFactor) }

// Reserve counts memory for a body or an answer against the budget, before it is allocated.
func (req *Request) Reserve(bytes int) error {
	if req.memory == nil {
		req.memory = req.registry.Hub.NewHolding(req)
	}
	if !req.memory.Reserve(bytes) {
		return Refuse(Unavailable, "the node is at maxmemory-clients")
	}
	return nil
}

// Hold counts n more bytes of a body or an answer against the user, so that one user's requests cannot fill the budget.
func (req *Request) Hold(n int) (err error) {
	if req.identity.Unlimited() || n == 0 {
		return nil
	}
	limit := 2 * req.MaxBody()
	req.registry.accounts.with(req.account, func(a *account) {
		// One request alone may have any answer.
		if a.held > req.held && a.held+n > limit {
			err = Refuse(RateLimited, "a user's requests and their answers may hold %v at one time", queue.Size(limit))
		} else {
			a.held, req.held = a.held+n, req.held+n
		}
	})
	return err
}

func (req *Request) spend(commands, bytes int, work time.Duration) (err error) {
	r := req.registry
	if !r.metered(req.identity) {
		return nil
	}
	r.accounts.with(req.account, func(a *account) {
		if err = r.spendCommands(req.identity, &a.requests, commands); err == nil {
			err = r.spendBytes(a, bytes)
		}
	})
	if err != nil {
		return err
	}
	return req.work(work)
}

// Recheck judges the caller again, since its body may have taken long.
func (req *Request) Recheck() error {
	if req.identity == trusted {
		return nil
	}
	identity, err := req.registry.regrant(req.identity)
	if err != nil {
		return err
	}
	switch req.identity = identity; {
	case identity.Anonymous:
		return nil
	case time.Now().Unix() >= identity.ExpiresAt:
		return Refuse(Unauthorized, "the token expired before the body had arrived")
	}
	_, err = req.registry.checkRevoked(identity)
	return err
}

func (req *Request) payer() hub.Payer {
	return payer{req.registry, req.identity, req.address, func(wait time.Duration) bool {
		time.Sleep(wait)
		return true
	}}
}

// NoteBytes charges for reading a body or for making an answer, once that is done.
func (req *Request) NoteBytes(n int) { req.note(time.Duration(n) * inputWork) }

// note charges for work that has been done. The next request waits for it.
func (req *Request) note(work time.Duration) {
	if r := req.registry; work > 0 && r.metered(req.identity) {
		_, _ = r.spendWork(req.account, work, false) // it refuses only if it may
	}
}
