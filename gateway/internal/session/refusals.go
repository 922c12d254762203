package session

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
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

// A refusalLog is one session's latest refusals. The registry holds it, so that a session without any has no field for it.
type refusalLog struct {
	memory *queue.Holding

	mu      sync.Mutex
	entries []Refusal // newest first
}

// add returns by how many bytes the log has grown.
func (l *refusalLog) add(r Refusal) (grown int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	replaced := slices.IndexFunc(l.entries, func(old Refusal) bool {
		return old.sameKind(&r) && old.Channel == r.Channel && old.Pattern == r.Pattern
	})
	if replaced >= 0 {
		r.Count += l.entries[replaced].Count
	} else if len(l.entries) == maxRefusals {
		replaced = l.leastMissed(&r)
	}
	if replaced >= 0 {
		grown -= l.entries[replaced].size()
		l.entries = slices.Delete(l.entries, replaced, replaced+1)
	}
	l.entries = slices.Insert(l.entries, 0, r)
	return grown + r.size()
}

// leastMissed returns the oldest entry of the commonest command of the commonest code, so that a flood pushes out only its like.
func (l *refusalLog) leastMissed(next *Refusal) (index int) {
	most := 0
	for i := range l.entries {
		r := &l.entries[i]
		likes := r.likeness(next)
		for j := range l.entries {
			likes += r.likeness(&l.entries[j])
		}
		if likes >= most {
			index, most = i, likes
		}
	}
	return index
}

// likeness weighs a shared code above any number of shared commands.
func (r *Refusal) likeness(other *Refusal) int {
	const sharedCode = maxRefusals + 2
	switch {
	case r.Code != other.Code:
		return 0
	case r.Command != other.Command:
		return sharedCode
	}
	return sharedCode + 1
}

// list takes nil.
func (l *refusalLog) list() []Refusal {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// outdate notes that the session has made a subscription. It takes nil.
func (l *refusalLog) outdate(name engine.Name) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.entries {
		if r := &l.entries[i]; r.ofSubscription() && r.name() == name {
			r.Outdated = true
		}
	}
}

// refusalLog returns nil for a session that has had no refusal.
func (s *Session) refusalLog() *refusalLog {
	found, _ := s.registry.refusalLogs.Load(s)
	log, _ := found.(*refusalLog)
	return log
}

func (s *Session) remember(r Refusal) {
	log := s.refusalLog()
	if log == nil {
		stored, _ := s.registry.refusalLogs.LoadOrStore(s, &refusalLog{memory: s.registry.Hub.NewHolding(s)})
		log = stored.(*refusalLog)
	}
	if grown := log.add(r); grown != 0 {
		log.memory.Add(grown)
	}
	if s.Closing() { // Close may have looked before the log was there
		s.forgetRefusals()
	}
}

func (s *Session) forgetRefusals() {
	if log, had := s.registry.refusalLogs.LoadAndDelete(s); had {
		log.(*refusalLog).memory.End()
	}
}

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
