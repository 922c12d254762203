package session

import (
	"slices"
	"sync"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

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
		replaced = l.evictionIndex(&r)
	}
	if replaced >= 0 {
		grown -= l.entries[replaced].size()
		l.entries = slices.Delete(l.entries, replaced, replaced+1)
	}
	l.entries = slices.Insert(l.entries, 0, r)
	return grown + r.size()
}

// evictionIndex returns the oldest entry of the commonest command of the commonest code, so that a flood pushes out only its like.
func (l *refusalLog) evictionIndex(next *Refusal) (index int) {
	most := 0
	for i := range l.entries {
		r := &l.entries[i]
		score := r.similarity(next)
		for j := range l.entries {
			score += r.similarity(&l.entries[j])
		}
		if score >= most {
			index, most = i, score
		}
	}
	return index
}

// similarity weighs a shared code above any number of shared commands.
func (r *Refusal) similarity(other *Refusal) int {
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
