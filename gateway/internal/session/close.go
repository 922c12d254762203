package session

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// Close ends the session, from any goroutine, and returns the reason that stands: the first one given.
// Details are further fields for the log.
func (s *Session) Close(why *Reason, details ...any) *Reason {
	index := slices.Index(reasons[:], why)
	if !s.why.CompareAndSwap(0, int32(index+1)) {
		return s.Reason()
	}
	s.registry.open.Add(-1)
	if why.discards {
		s.Queue().Discard()
	}
	s.noteEnding(why)
	s.forgetRefusals()
	s.conn().Stop()
	s.registry.closes[index].Add(1)
	s.registry.log.limited(why, why.level, "session closed", func() []any {
		return slices.Concat([]any{"reason", why.Name}, s.logFields(), details)
	})
	return why
}

// Reason returns why the session is closing, or nil.
func (s *Session) Reason() *Reason {
	if why := s.why.Load(); why != 0 {
		return reasons[why-1]
	}
	return nil
}

// Closing reports whether Close has been called. No further command may be given then.
func (s *Session) Closing() bool { return s.why.Load() != 0 }

// Dropped implements hub.Client.
func (s *Session) Dropped(limit queue.Limit, queuedBytes int) {
	for _, why := range reasons {
		if why.limit == limit && s.Close(why, "limit", limit, "queued_bytes", queuedBytes) == why {
			s.registry.noteDrop(Drop{time.Now(), s.ID(), s.Identity().User, limit, queuedBytes})
		}
	}
}

// Missed implements hub.Client. The queue of a client that cannot be told ends here, so that nothing arrives from beyond the gap.
func (s *Session) Missed(name engine.Name) []byte {
	frame := s.protocol.NoticeFrame(Notice{Type: GapNotice, Name: name})
	if frame == nil {
		s.Queue().Finish(nil)
		s.Close(Gap)
	}
	return frame
}

// Panicked implements hub.Client, and serves the Conn too.
func (s *Session) Panicked(value any) {
	s.registry.log.limited("panic", slog.LevelError, "recovered from a panic", func() []any {
		return append(s.logFields(), "cause", Redact(fmt.Sprint(value)), "stack", string(debug.Stack()))
	})
	s.Close(InternalError)
}
