package session

import (
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// A batch is full at whichever of these comes first.
const (
	batchMessages = 1024
	batchBytes    = 256 << 10
)

// A batch is publishes that have passed their checks, and go to the hub together: that is what lets the hub
// join them, and an engine share a round trip. A client's batch is sent before any other command
// of its takes effect, and before its input is waited for. The zero value is ready, and can be reused.
type batch struct {
	messages []engine.Message
	results  []engine.Result
	bytes    int

	// The last channel that was permitted, since the next in the batch is likely to be the same.
	channel  string
	identity *auth.Identity
}

func (b *batch) full() bool { return len(b.messages) >= batchMessages || b.bytes >= batchBytes }

func (b *batch) forgetPermit() { b.identity = nil }

// add appends a message, if the identity may send it. Before it waits to learn that, it has send empty the batch,
// since the permission for the earlier ones may not outlast the wait.
func (b *batch) add(r *Registry, identity *auth.Identity, p *Publish, asker Asker, send func()) (*engine.Message, error) {
	if p.Delete && p.Data != nil && string(p.Data) != engine.Null {
		return nil, Refuse(BadRequest, `a message has "data" or "delete", and not both`)
	}
	if identity != b.identity || string(p.Channel) != b.channel {
		q := Question{Identity: identity, Action: MayPublish, Name: engine.Name{Text: string(p.Channel)}, Asker: asker, AtOnce: len(b.messages) > 0}
		_, err := r.authorize(q)
		if errors.Is(err, ErrMustWait) {
			send()
			q.AtOnce = false
			_, err = r.authorize(q)
		}
		if err != nil {
			return nil, err
		}
		b.channel, b.identity = q.Name.Text, identity
	}
	// The spare capacity is always zero, so only these fields need writing.
	b.messages = slices.Grow(b.messages, 1)[:len(b.messages)+1]
	m := &b.messages[len(b.messages)-1]
	m.Channel, m.Data, m.JSON, m.From, m.Anonymous = b.channel, p.Data, p.JSON, identity.User, identity.Anonymous
	if p.Delete {
		m.Data, m.JSON, m.Deleted = []byte(engine.Null), true, true
	}
	m.Skip, b.bytes = p.Exclude, b.bytes+len(m.Data)
	if err := r.Hub.CheckSize(m); err != nil {
		b.dropLast()
		return nil, err
	}
	return m, nil
}

func (b *batch) dropLast() {
	last := len(b.messages) - 1
	b.bytes -= len(b.messages[last].Data)
	b.messages = slices.Delete(b.messages, last, last+1)
}

// send empties the batch. Its results are valid until the next call.
func (b *batch) send(h *hub.Hub) []engine.Result {
	results := b.publish(h)
	b.empty()
	return results
}

func (b *batch) publish(h *hub.Hub) []engine.Result {
	b.results = slices.Grow(b.results[:0], len(b.messages))[:len(b.messages)]
	h.Publish(b.messages, b.results)
	return b.results
}

func (b *batch) empty() {
	clear(b.messages)
	b.messages, b.bytes = b.messages[:0], 0
	b.forgetPermit()
}

// startedWork returns the charge for the kept channels that a batch has begun.
func startedWork(results []engine.Result) (work time.Duration) {
	for i := range results {
		if results[i].Started {
			work += keptChannelWork
		}
	}
	return work
}
