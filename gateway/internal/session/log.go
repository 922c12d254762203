package session

import (
	"context"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// A limitedLog gives each kind of line its own allowance, so that a flood of one kind hides no other.
type limitedLog struct {
	*slog.Logger
	kinds sync.Map // each *logAllowance, by its kind
}

type logAllowance struct {
	lines    *rate.Limiter
	unlogged atomic.Uint64
}

func (l *limitedLog) limited(kind any, level slog.Level, message string, fields func() []any) {
	if !l.Enabled(context.Background(), level) {
		return
	}
	stored, known := l.kinds.Load(kind)
	if !known {
		lines := rate.NewLimiter(1, 10)
		if why, _ := kind.(*Reason); why != nil && why.limit != "" { // an operator wants every drop
			lines = rate.NewLimiter(50, 5000)
		}
		stored, _ = l.kinds.LoadOrStore(kind, &logAllowance{lines: lines})
	}
	allowance := stored.(*logAllowance)
	if !allowance.lines.Allow() {
		allowance.unlogged.Add(1)
		return
	}
	all := fields()
	if unlogged := allowance.unlogged.Swap(0); unlogged > 0 {
		all = append(all, "unlogged_before", unlogged)
	}
	l.Log(context.Background(), level, message, all...)
}

func (s *Session) logFields() []any {
	return []any{"session", s.ID(), "user", s.Identity().User, "address", s.address}
}

func (r *Registry) logRefusal(message string, code Code, err error, who func() []any) {
	r.log.limited(code, slog.LevelInfo, message, func() []any { return append(who(), "code", code, "cause", Redact(err.Error())) })
}

// tokenLike matches a JWT, or the beginning of one: a JSON object in base64url.
var tokenLike = regexp.MustCompile(`\be[wy][\w-]{18}[\w.-]*`)

// Redact keeps a token that was sent in the wrong place out of a log, be it ours or the client's.
func Redact(text string) string { return tokenLike.ReplaceAllLiteralString(text, "(token)") }
