package session

import (
	"cmp"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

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

// An ItemError is the refusal of the last message that a request's Items have yielded.
type ItemError struct{ Err error }

func (e *ItemError) Error() string { return e.Err.Error() }

func (e *ItemError) Unwrap() error { return e.Err }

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
