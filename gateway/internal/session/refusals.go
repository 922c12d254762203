package session

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

const (
	// maxRefusals is how many a session remembers.
	maxRefusals = 10
	// maxRefusalText has room for a message that quotes the longest name.
	maxRefusalText = engine.MaxName + 128
	// refusalOverhead is what the budget counts for one, beside its text.
	refusalOverhead = 192
)

// A Refusal is a command that a session was refused, or something that it was allowed once and has lost.
type Refusal struct {
	Time    time.Time `json:"time"` // of the latest
	Code    Code      `json:"code"`
	Command string    `json:"command"` // "" if none could be made out
	Channel string    `json:"channel,omitempty"`
	Pattern string    `json:"pattern,omitempty"`
	Message string    `json:"message"`
	Count   int       `json:"count"` // of those with this code, command and name

	Withdrawn bool `json:"withdrawn,omitempty"` // by a renewal, a reload or a recheck
	Outdated  bool `json:"outdated,omitempty"`  // the session had that subscription already, or has had it since
}

func newRefusal(command string, name engine.Name, err error) Refusal {
	r := Refusal{Time: time.Now(), Code: CodeOf(err), Command: command, Message: clip(err.Error(), maxRefusalText), Count: 1}
	if text := clip(name.Text, engine.MaxName); name.Pattern {
		r.Pattern = text
	} else {
		r.Channel = text
	}
	return r
}

// clip copies what it cuts, so that the rest can be freed.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

func (r *Refusal) name() engine.Name {
	return engine.Name{Text: r.Channel + r.Pattern, Pattern: r.Pattern != ""}
}

func (r *Refusal) size() int {
	return refusalOverhead + len(r.Channel) + len(r.Pattern) + len(r.Message)
}

func (r *Refusal) sameKind(other *Refusal) bool {
	return r.Code == other.Code && r.Command == other.Command
}

func (r *Refusal) ofSubscription() bool { return r.Command == subscribeCommand(r.name()) }

func subscribeCommand(name engine.Name) string {
	if name.Pattern {
		return "psubscribe"
	}
	return "subscribe"
}

// redacted is for whatever is shown, since a client may have sent its token as a name.
func (r Refusal) redacted() Refusal {
	r.Channel, r.Pattern, r.Message = Redact(r.Channel), Redact(r.Pattern), Redact(r.Message)
	return r
}

// A nameError says which of a command's several names was refused.
type nameError struct {
	error
	name engine.Name
}

func (e *nameError) Unwrap() error { return e.error }

// NoteRefusal leaves a trace of a refused command, since the page may not show it to anyone.
// The command is one of the protocol's own words, or "". The name may be zero.
func (s *Session) NoteRefusal(command string, name engine.Name, err error) {
	s.registry.logRefusal("command refused", CodeOf(err), err, s.logFields)
	s.NoteRefusalUnlogged(command, name, err)
}

// NoteRefusalUnlogged is NoteRefusal for what clients try as a matter of course.
func (s *Session) NoteRefusalUnlogged(command string, name engine.Name, err error) {
	s.owe(refusalWork)
	s.registry.countRefusal(CodeOf(err))
	s.RememberRefusal(command, name, err)
}

// RememberRefusal is for a command whose refusal becomes a request's, and is counted and logged as that.
func (s *Session) RememberRefusal(command string, name engine.Name, err error) {
	if one, is := errors.AsType[*nameError](err); is {
		name = one.name
	}
	r := newRefusal(command, name, err)
	r.Outdated = r.ofSubscription() && s.has(name)
	s.remember(r)
}

func (s *Session) rememberWithdrawal(command string, name engine.Name, cause error) {
	r := newRefusal(command, name, cause)
	r.Withdrawn = true
	s.remember(r)
}

// NoteRefusal leaves a trace of a refused HTTP request.
func (r *Registry) NoteRefusal(route, address string, code Code, err error) {
	r.countRefusal(code)
	r.logRefusal("request refused", code, err, func() []any { return []any{"route", route, "address", address} })
}

func (r *Registry) countRefusal(code Code) {
	if i := slices.Index(refusalCodes[:], code); i >= 0 {
		r.refusals[i].Add(1)
	}
}

// Refusals returns how many commands and requests have been refused with each code.
func (r *Registry) Refusals() map[Code]uint64 {
	counts := map[Code]uint64{}
	for i, code := range refusalCodes {
		counts[code] = r.refusals[i].Load()
	}
	return counts
}
