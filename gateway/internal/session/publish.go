package session

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub/engine"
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
