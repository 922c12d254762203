package session

import (
	"cmp"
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

// A Publish is one message as a client gave it. Its Data must stay unchanged until its reply.
type Publish struct {
	ID            []byte // for Commands.AppendResult
	Channel, Data []byte
	JSON          bool // Data is known to be JSON
	NoEcho        bool
	Delete        bool   // in place of Data
	Exclude       string // a session to leave out
}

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

// Publish takes a message that is within the session's grants and limits. Its reply comes through Commands.AppendResult.
func (s *Session) Publish(p Publish) error {
	w := s.workspace()
	err := s.stage(&w.batch, &p, s.SendPublishes)
	if err == nil {
		w.ids = append(w.ids, p.ID)
	}
	return err
}

// stage adds a message to a batch, which send empties before any wait.
func (s *Session) stage(b *batch, p *Publish, send func()) error {
	m, err := s.add(b, p, send)
	identity := s.Identity()
	if err != nil || !s.registry.metered(identity) {
		return err
	}
	wait, err := s.payToSend(identity, m, publishWork)
	if err == nil && wait == 0 {
		return nil
	}
	if b.dropLast(); err != nil {
		return err
	}
	// The permission may not outlast the wait.
	send()
	if s.wait(wait); s.Closing() {
		return errOverworked
	}
	b.forgetPermit()
	_, err = s.add(b, p, send)
	return err
}

func (s *Session) add(b *batch, p *Publish, send func()) (*engine.Message, error) {
	s.oweCheck()
	m, err := b.add(s.registry, s.Identity(), p, s.protocol.Commands(), send)
	if err == nil && p.NoEcho {
		m.Skip = s.subscriber.Sender()
	}
	return m, err
}

// payToSend charges for a message before it goes out, since many sessions at once could do much harm with one each.
func (s *Session) payToSend(identity *auth.Identity, m *engine.Message, work time.Duration) (wait time.Duration, err error) {
	if err := s.admitSend(identity, m); err != nil {
		return 0, err
	}
	return s.pay(work + s.registry.copiesWork(s.user, m))
}

// SendPublishes sends the messages that wait, and appends their replies. Any other command begins with it.
func (s *Session) SendPublishes() {
	w := s.work
	if w == nil || len(w.ids) == 0 {
		return
	}
	s.EndPrefetch() // a later subscribe begins after these
	results := w.batch.publish(s.registry.Hub)
	s.owe(startedWork(results))
	commands := s.protocol.Commands()
	for i, result := range results {
		if result.Err != nil {
			s.NoteRefusal("publish", engine.Name{Text: w.batch.messages[i].Channel}, result.Err)
		}
		w.replies = commands.AppendResult(w.replies, w.ids[i], result)
	}
	w.batch.empty()
	clear(w.ids)
	w.ids = w.ids[:0]
}

// CheckPublish checks a channel and the permission for it, for a command that will run later.
func (s *Session) CheckPublish(channel []byte) error {
	s.SendPublishes()
	s.oweCheck()
	name := engine.Name{Text: string(channel)}
	if _, err := s.askFor(MayPublish, name, s.protocol.Commands()); err != nil {
		return &nameError{err, name}
	}
	return nil
}

// PublishToEach sends one payload to several channels, each of which costs as much as a command. It stops at the first error.
func (s *Session) PublishToEach(channels [][]byte, data []byte) error {
	if err := s.admitMore(len(channels)); err != nil {
		return err
	}
	s.SendPublishes()
	var b batch
	var failure error
	send := func() {
		results := b.send(s.registry.Hub)
		s.owe(startedWork(results))
		for _, result := range results {
			failure = cmp.Or(failure, result.Err)
		}
	}
	for i, channel := range channels {
		if err := s.stage(&b, &Publish{Channel: channel, Data: data}, send); err != nil || failure != nil {
			return cmp.Or(failure, err)
		}
		if b.full() || i == len(channels)-1 {
			send()
		}
	}
	return failure
}
