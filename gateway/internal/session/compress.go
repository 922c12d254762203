package session

import (
	"time"

	"github.com/sluice/sluice/hub/queue"
)

const (
	compressionWork = 30 * time.Microsecond // for each piece
	compressingWork = 12 * time.Nanosecond  // for each byte of it

	inflatedWork = inputWork + 5*time.Nanosecond // for each byte that input inflates to
	// For each byte of it as it came. That is far above the usual, but a dozen bytes can ask for new tables and yield nothing.
	deflatedWork = 100 * time.Nanosecond
)

var _ queue.CompressionPayer = (*Session)(nil)

// MayCompress implements queue.CompressionPayer.
func (s *Session) MayCompress() bool { return s.spendCompression(0) == 0 }

// ChargeCompression implements queue.CompressionPayer.
func (s *Session) ChargeCompression(bytes int) {
	s.spendCompression(compressionWork + time.Duration(bytes)*compressingWork)
}

func (s *Session) spendCompression(work time.Duration) (over time.Duration) {
	if r := s.registry; r.metered(s.Identity()) {
		r.accounts.with(s.Account(), func(a *account) { over = r.charge(&a.compression, work, compressionBurst) })
	}
	return over
}

// BeginInflating waits until the session may have so many bytes of compressed input inflated. It may be Closing by then.
func (s *Session) BeginInflating(bytes int) {
	s.owe(time.Duration(bytes) * deflatedWork)
	s.PayOrWait()
}

// NoteInflated is told how many bytes that made, even if they are refused.
func (s *Session) NoteInflated(bytes int) { s.owe(time.Duration(bytes) * inflatedWork) }
