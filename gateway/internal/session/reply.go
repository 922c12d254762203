package session

import (
	"sync"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/queue"
)

// maxReplies is the size at which replies are queued without waiting for the input to end.
const maxReplies = 16 << 10

// A workspace is what running commands needs. Replies gather in it, in order, and go out together.
type workspace struct {
	batch   batch
	ids     [][]byte // of the publishes in the batch
	replies []byte
	slot    *queue.Slot // where the replies go, if they must precede deliveries

	prefetch *hub.Prefetch // nil outside a frame, or a command, of several subscribes
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (w *workspace) full() bool { return w.batch.full() || len(w.replies) >= maxReplies }

func (s *Session) workspace() *workspace {
	if s.work == nil {
		s.work = workspaces.Get().(*workspace)
	}
	return s.work
}

// Replies returns where the next reply is appended: after those of the publishes that came before it.
func (s *Session) Replies() *[]byte {
	s.SendPublishes()
	return &s.workspace().replies
}

// HoldDeliveries keeps those from now on behind the replies, until the command ends.
func (s *Session) HoldDeliveries() {
	if w := s.workspace(); w.slot == nil {
		w.slot = s.Queue().Reserve()
	}
}

// EndCommand follows each command.
func (s *Session) EndCommand() {
	if w := s.work; w != nil && (w.slot != nil || w.full()) {
		s.Flush()
	}
	s.PayOrWait()
}

// LimitReplies is EndCommand for each step of a command that has many.
// Replies that hold deliveries back cannot be queued yet, and are bound as they would be in the queue.
func (s *Session) LimitReplies() {
	s.owe(commandWork)
	s.PayOrWait()
	switch w := s.workspace(); {
	case !w.full():
	case w.slot == nil:
		s.Flush()
	case s.registry.Hub.Limits().Buffer.Hard.Reached(len(*s.Replies())):
		s.Dropped(queue.HardLimit, len(w.replies))
	}
}

// takeReplies returns the frames of the replies so far, or nil.
func (s *Session) takeReplies() (frames []byte) {
	if replies := s.Replies(); len(*replies) > 0 {
		frames, *replies = s.protocol.FrameReplies(*replies), (*replies)[:0]
	}
	return frames
}

// Flush completes every command that has been given, after which none points into the input.
func (s *Session) Flush() {
	if w := s.work; w == nil {
		return
	} else if frames := s.takeReplies(); w.slot != nil {
		s.Queue().Fill(w.slot, frames)
		w.slot = nil
		s.paceInput()
	} else if frames != nil {
		s.Answer(frames)
	}
}

// Answer queues whole frames that the client's input has caused. It keeps them.
func (s *Session) Answer(frames []byte) {
	s.Queue().Send(frames)
	s.paceInput()
}

// paceInput bounds what a client that does not read can make us queue. Before login a byte of input can earn forty of errors.
func (s *Session) paceInput() {
	if s.Queue().AwaitWriter(); s.Unauthenticated() {
		if backlog := s.Queue().Backlog().Bytes; backlog >= unauthenticatedBytes {
			s.Dropped(queue.HardLimit, backlog)
		}
	}
}

// ReserveInput counts memory for unfinished input before it is allocated. A little is counted only once the input has to be waited for.
func (s *Session) ReserveInput(bytes int) {
	if bytes > unauthenticatedBytes {
		s.Queue().HoldInput(bytes)
	}
}

// Waiting says that no further command is at hand. It flushes, gives back
// what commands need, and counts unfinished input against the memory budget.
func (s *Session) Waiting() {
	if s.Flush(); s.work != nil {
		s.work.batch.forgetPermit()
		workspaces.Put(s.work)
		s.work = nil
	}
	s.Queue().HoldInput(s.protocol.Idle())
}
