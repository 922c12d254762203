package session

import "strings"

const maxClientID = 64

// SetClient names the client, which may have had earlier sessions. What any of them published without an echo leaves this one out too.
// From now on it is told of its limits and of large frames.
func (s *Session) SetClient(id string) error {
	if id == "" || len(id) > maxClientID {
		return Refuse(BadRequest, `"client" is 1 to %d bytes, and this one is %d`, maxClientID, len(id))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if sender := clientMark + id; sender != s.subscriber.Sender() {
		if s.hasClient() || s.Subscriptions() > 0 {
			return Refuse(BadRequest, `"client" comes before any subscription, and cannot change`)
		}
		s.subscriber.SetSender(sender)
		s.Queue().AnnounceLargeFrames()
	}
	return nil
}

// clientMark is in no session's id, so a client cannot pass for someone else's session.
const clientMark = "~"

func (s *Session) hasClient() bool { return strings.HasPrefix(s.subscriber.Sender(), clientMark) }

// Allowance is the limits that a session's input must keep within. A rate of 0 is no limit.
type Allowance struct {
	FrameBytes                int
	CommandRate, CommandBurst int
	ByteRate                  int
}

// TellLimits sends the session's Allowance, if the client has named itself.
func (s *Session) TellLimits() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasClient() {
		s.Queue().Send(s.protocol.NoticeFrame(Notice{Type: LimitsNotice, Allowance: s.allowance()}))
	}
}

func (s *Session) allowance() Allowance {
	r, a := s.registry, Allowance{FrameBytes: s.MaxInput()}
	if limits := r.Limits(); limits.CommandRate != 0 && !s.Identity().Unlimited() {
		a.CommandRate, a.CommandBurst, a.ByteRate = limits.CommandRate, limits.commandBurst(), limits.ByteRate
	}
	return a
}
