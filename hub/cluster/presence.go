package cluster

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/hub"
)

// presenceRefresh is how often a node writes all its entries again. That renews
// their keys, which lua/members.lua lets live much longer, and mends any that were evicted.
const presenceRefresh = time.Minute

// members are the presence entries of this node's sessions. Redis holds a copy under the link's lease.
type members struct {
	mu      sync.Mutex
	entries map[memberKey]string // as stored
	link    *link                // the newest, which gets the changes
}

type memberKey struct{ channel, id string }

// A change sets an entry or, if that is empty, removes it. One with no key only marks a place in the line.
type change struct {
	memberKey
	entry   string
	outcome *outcome // may be nil
}

// A storedEntry has its state as a string, which keeps it byte for byte.
type storedEntry struct {
	ID        string `json:"id"`
	Session   string `json:"session"`
	User      string `json:"user,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"`
	Key       string `json:"key,omitempty"`
	State     string `json:"state"`
}

// readEntry reports false for anything that could not have come from Track.
func readEntry(text string) (hub.Entry, bool) {
	var s storedEntry
	if !fromJSON(text, &s) || len(s.State) > hub.MaxState || !json.Valid([]byte(s.State)) {
		return hub.Entry{}, false
	}
	return hub.Entry{ID: s.ID, Session: s.Session, User: s.User, Anonymous: s.Anonymous, Key: s.Key, State: []byte(s.State)}, s.ID != ""
}

func (e *engine) Track(channel string, entry hub.Entry) error {
	l, _, err := e.connectedFor(hub.Name{Text: channel})
	if err != nil {
		return err
	}
	c := change{memberKey{channel, entry.ID}, toJSON(storedEntry{entry.ID, entry.Session, entry.User, entry.Anonymous, entry.Key, string(entry.State)}), newOutcome()}
	before := e.members.apply(c)
	if err = l.await(c.outcome); err != nil {
		e.members.apply(change{memberKey: c.memberKey, entry: before})
	}
	return err
}

func (e *engine) Untrack(channel, id string) {
	e.members.apply(change{memberKey: memberKey{channel, id}})
}

func (m *members) apply(c change) (before string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before = m.entries[c.memberKey]
	if m.entries[c.memberKey] = c.entry; c.entry == "" {
		delete(m.entries, c.memberKey)
	}
	m.link.changes.put(c, 0)
	return before
}

// moveTo writes every entry under a link's lease, and returns what to wait for.
func (m *members) moveTo(l *link) *outcome {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.link = l
	for key, entry := range m.entries {
		l.changes.put(change{memberKey: key, entry: entry}, 0)
	}
	all := newOutcome()
	l.changes.put(change{outcome: all}, 0)
	return all
}

func (l *link) sendChanges(changes []change) {
	for some := range slices.Chunk(changes, pipelineLength) {
		args := make([]string, 0, 3*len(some))
		for _, c := range some {
			if c.channel != "" {
				args = append(args, c.channel, c.id, c.entry)
			}
		}
		err := l.run(trackScript, args...).Error()
		// Nobody would repeat a change that nobody waits for, so the next link has to write everything afresh.
		if err != nil && slices.ContainsFunc(some, func(c change) bool { return c.outcome == nil }) {
			l.end(err)
		}
		for _, c := range some {
			if c.outcome != nil {
				c.outcome.finish(l.explain(err))
			}
		}
	}
}

func (e *engine) Presence(channel string) ([]hub.Entry, error) {
	l, _, err := e.connectedFor(hub.Name{Text: channel})
	if err != nil {
		return nil, err
	}
	// The list must not hold what this node has just untracked.
	written := newOutcome()
	l.changes.put(change{outcome: written}, 0)
	if err := l.await(written); err != nil {
		return nil, err
	}
	texts, err := l.run(listScript, channel).AsStrSlice()
	if err != nil {
		return nil, l.explain(err)
	}
	entries := make([]hub.Entry, 0, len(texts))
	for _, text := range texts {
		if entry, ok := readEntry(text); ok {
			entries = append(entries, entry)
		}
	}
	return entries, l.settle()
}

// hearPresence reads "+" and an entry, or "-" and an id.
func (l *link) hearPresence(channel, message string) {
	if id, gone := strings.CutPrefix(message, "-"); gone {
		l.receiver.PresenceChanged(channel, strings.ToValidUTF8(id, ""), nil)
	} else if entry, ok := readEntry(strings.TrimPrefix(message, "+")); ok {
		l.receiver.PresenceChanged(channel, entry.ID, &entry)
	}
}
