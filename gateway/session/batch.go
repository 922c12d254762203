package session

import (
	"slices"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
)

// A batch is full at whichever of these comes first.
const (
	batchMessages = 1024
	batchBytes    = 256 << 10
)

// A Publish is one message as a client gave it. Its Data must stay unchanged until the Batch is sent.
type Publish struct {
	Channel, Data []byte
	JSON          bool // Data is known to be JSON
	NoEcho        bool
}

// A Batch is publishes that have passed their checks, and go to the hub together: that is what lets the hub
// join them, and an engine share a round trip. A client's batch is sent before any other command
// of its takes effect, and before its input is waited for. The zero value is ready, and can be reused.
type Batch struct {
	messages []hub.Message
	results  []hub.Result
	bytes    int

	// The last channel that was permitted, since the next is likely to be the same.
	channel  string
	identity *auth.Identity
}

// Len returns the number of messages that wait.
func (b *Batch) Len() int { return len(b.messages) }

// Full reports whether it is time to send.
func (b *Batch) Full() bool { return len(b.messages) >= batchMessages || b.bytes >= batchBytes }

// check turns a publish into a message, if the identity may send it.
func (b *Batch) check(r *Registry, identity *auth.Identity, p Publish) (hub.Message, error) {
	if identity != b.identity || string(p.Channel) != b.channel {
		channel := string(p.Channel)
		if err := r.permit(identity, publishing, hub.Name{Text: channel}); err != nil {
			return hub.Message{}, err
		}
		b.channel, b.identity = channel, identity
	}
	m := hub.Message{Channel: b.channel, Data: p.Data, JSON: p.JSON, From: identity.User, Anonymous: identity.Anonymous}
	return m, r.Hub.CheckSize(&m)
}

func (b *Batch) add(m hub.Message) {
	b.messages = append(b.messages, m)
	b.bytes += len(m.Data)
}

// send empties the batch. Its results are valid until the next call.
func (b *Batch) send(h *hub.Hub) []hub.Result {
	b.results = slices.Grow(b.results[:0], len(b.messages))[:len(b.messages)]
	h.Publish(b.messages, b.results)
	clear(b.messages)
	b.messages, b.bytes = b.messages[:0], 0
	return b.results
}

// Stage adds a publish to the batch, if it is within the session's grants and limits.
func (s *Session) Stage(b *Batch, p Publish) error {
	r, identity := s.registry, s.Identity()
	m, err := b.check(r, identity, p)
	if err == nil && r.limitsBytes(identity) {
		s.mu.Lock()
		err = r.spendBytes(s.account(), len(p.Data))
		s.mu.Unlock()
	}
	if err != nil {
		return err
	}
	if p.NoEcho {
		m.Skip = s.ID()
	}
	b.add(m)
	return nil
}

// Send publishes the batch, and returns a result for each message, valid until the batch is next sent.
func (s *Session) Send(b *Batch) []hub.Result { return b.send(s.registry.Hub) }
