package session

import (
	"cmp"
	"sync"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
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

// Stranger returns a caller that goes by its address, since what it brings is for a session to judge and to pay for.
func (r *Registry) Stranger(address string, abort func()) *Request {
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

// Items are the messages of one request.
type Items interface {
	All(yield func(Publish, error) bool)
	Asker
}

// One is the Items of a single message.
type One Publish

// All implements Items.
func (one *One) All(yield func(Publish, error) bool) { yield(Publish(*one), nil) }

// Upcoming implements Items.
func (*One) Upcoming(func(Action, string) bool) {}

var batches = sync.Pool{New: func() any { return new(batch) }}

// Publish sends all the items in order, or none if one is refused. It ranges over them twice,
// so that no number of them needs more memory than a batch. An item with an error is refused.
// After an error from the engine, any of them may have been delivered.
func (req *Request) Publish(items Items, sent func(receivers int)) error {
	if err := req.Recheck(); err != nil {
		return err
	}
	b := batches.Get().(*batch)
	b.forgetPermit()
	defer batches.Put(b)
	r, limits, metered := req.registry, req.registry.limits.Load(), req.registry.metered(req.identity)
	var u *user
	if metered {
		u = r.userNamed(req.identity.User)
	}
	count, checked, bytes, work := 0, 0, 0, time.Duration(0)
	defer func() { req.note(time.Duration(2*checked) * checkWork(req.identity)) }() // for both passes, be it refused or not
	for p, err := range items.All {
		if checked++; metered && count > limits.commandBurst() {
			return limits.overCommandRate(count) // whatever follows
		}
		var m *engine.Message
		if err == nil {
			m, err = b.add(r, req.identity, &p, items, nil) // the batch stays empty
		}
		if err != nil {
			return &ItemError{err}
		}
		if count++; metered && work <= maxWait { // beyond which it is refused anyway
			bytes, work = bytes+r.sizeOf(m), work+publishWork+r.copiesWork(u, m)
		}
		b.dropLast()
	}
	if err := req.spend(max(count, 1), bytes, work); err != nil {
		return err
	}
	if metered { // so it may have waited
		if err := req.Recheck(); err != nil {
			return err
		}
	}
	for p := range items.All { //nolint:errcheck // the first pass found no error
		var failure error
		send := func() {
			count -= len(b.messages)
			failure = cmp.Or(failure, req.send(b, sent))
		}
		if _, err := b.add(r, req.identity, &p, items, send); err != nil { // only if a limit or a permission has changed this instant
			b.send(req.registry.Hub)
			return Refuse(Unavailable, "something changed in the middle of the request: %v", err)
		}
		if len(b.messages) == count || b.full() || failure != nil {
			send()
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}

// send empties a batch, and reports on its messages up to the first that has failed.
func (req *Request) send(b *batch, sent func(receivers int)) error {
	results := b.send(req.registry.Hub)
	req.note(startedWork(results))
	for _, result := range results {
		if result.Err != nil {
			return result.Err
		}
		sent(result.Receivers)
	}
	return nil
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

// An ItemError is the refusal of the last message that a request's Items have yielded.
type ItemError struct{ Err error }

func (e *ItemError) Error() string { return e.Err.Error() }
func (e *ItemError) Unwrap() error { return e.Err }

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
