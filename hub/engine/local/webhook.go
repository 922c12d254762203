package local

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// A webhook decides who has joined and left, and is the engine.Outbox of those events.
type webhook struct {
	filled chan struct{}

	mu      sync.Mutex
	rules   engine.Retention
	entries map[member]int         // how many each has, if any
	away    map[member]*time.Timer // those who have none, until their grace ends
	events  []engine.PresenceEvent
}

// A member is a user in a channel.
type member struct{ channel, user string }

func newWebhook() *webhook {
	return &webhook{filled: make(chan struct{}, 1), entries: map[member]int{}, away: map[member]*time.Timer{}}
}

// addEntry counts an entry, and reports whether the rules call for that.
func (w *webhook) addEntry(m member) (counted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if m.user == "" || !w.rules.Announces(m.channel) {
		return false
	}
	w.entries[m]++
	if timer := w.away[m]; timer != nil {
		timer.Stop()
		delete(w.away, m)
	} else if w.entries[m] == 1 {
		w.add("joined", m)
	}
	return true
}

// removeEntry undoes an addEntry that counted.
func (w *webhook) removeEntry(m member) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.entries[m]--; w.entries[m] > 0 {
		return
	}
	delete(w.entries, m)
	switch {
	case !w.rules.Announces(m.channel):
	case len(w.away) >= engine.MaxAway:
		w.add("left", m)
	default:
		var timer *time.Timer
		timer = time.AfterFunc(w.rules.Grace, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.away[m] == timer { // Stop may have come too late
				delete(w.away, m)
				w.add("left", m)
			}
		})
		w.away[m] = timer
	}
}

// setRules reports whether the entries need to be counted again.
func (w *webhook) setRules(rules engine.Retention) (recount bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.rules
	if w.rules = rules; !rules.AnnouncesAny() {
		for _, timer := range w.away {
			timer.Stop()
		}
		clear(w.away)
		w.events = nil
	} else if rules.AnnouncesMore(&old) { // as at every start, since a lone node cannot know that it is the first
		w.add("gap", member{})
	}
	return (old.AnnouncesAny() || rules.AnnouncesAny()) && !slices.Equal(old.Rules, rules.Rules)
}

func (w *webhook) add(kind string, m member) {
	if len(w.events) >= engine.MaxEvents {
		kind, m = "gap", member{}
	}
	// A gap beyond the first batch has not been sent yet, and so stands for this one too.
	if n := len(w.events); kind == "gap" && n > engine.EventBatch && w.events[n-1].Type == "gap" {
		return
	}
	w.events = append(w.events, engine.PresenceEvent{
		ID: rand.Text(), Type: kind, Channel: m.channel, User: m.user, Time: time.Now().UTC().Truncate(time.Millisecond),
	})
	select {
	case w.filled <- struct{}{}:
	default:
	}
}

func (w *webhook) Oldest() []engine.PresenceEvent {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.events[:min(len(w.events), engine.EventBatch)])
}

func (w *webhook) Remove(last engine.PresenceEvent, lost bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	count := slices.Index(w.events, last) + 1
	clear(w.events[:count])
	if w.events = w.events[count:]; len(w.events) == 0 {
		w.events = nil
	}
	if lost && count > 0 {
		w.add("gap", member{})
	}
}
