package hub

import (
	"maps"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// Presence lists a channel's entries, the one that changed last at the end. The list is shared, and must not be changed.
func (h *Hub) Presence(channel string) ([]engine.Entry, error) {
	return h.PresenceFor(Unmetered{}, channel)
}

// PresenceFor is Presence at a payer's cost.
func (h *Hub) PresenceFor(payer Payer, channel string) ([]engine.Entry, error) {
	p, err := h.pages.get(pageRequest{pageKey: pageKey{kind: presencePage, name: engine.Name{Text: channel}}, since: h.pages.now(), payer: payer,
		fetch: func(p *page) (err error) {
			p.entries, err = h.engine.Presence.List(channel)
			return err
		}})
	if err != nil {
		return nil, err
	}
	defer h.pages.release(p)
	payer.ChargeRead(time.Duration(len(p.entries)) * itemWork)
	return p.entries, nil
}

func entrySize(entry *engine.Entry) int {
	return len(entry.ID) + len(entry.Session) + len(entry.User) + len(entry.Key) + len(entry.State) + framingEstimate
}

// PresenceOf returns the entries of some users, in no order, and the number of distinct users in the whole channel.
// A channel that is watched on this node is not read for it.
func (h *Hub) PresenceOf(payer Payer, channel string, users []string) (entries []engine.Entry, total int, err error) {
	wanted := make(map[person]bool, len(users))
	for _, user := range users {
		wanted[person{user: user}] = true
	}
	if w := h.watchersOf(engine.Name{Text: channel}); w != nil {
		if err := awaitAllowance(payer); err != nil {
			return nil, 0, err
		}
		if err := h.engine.Presence.Settle(channel); err != nil {
			return nil, 0, err
		}
		if entries, total, known := w.lookUp(payer, wanted); known {
			return entries, total, nil
		}
	}
	all, err := h.PresenceFor(payer, channel)
	for i := range all {
		if wanted[personOf(&all[i])] {
			entries = append(entries, all[i])
		}
	}
	return entries, CountUsers(all), err
}

// lookUp answers from the roster and the changes that wait for it, unless the roster has yet to be read.
func (w *watchers) lookUp(payer Payer, wanted map[person]bool) (entries []engine.Entry, total int, known bool) {
	var waiting map[string]change
	defer func() { payer.ChargeRead(readWork + time.Duration(len(wanted)+len(waiting)+len(entries))*itemWork) }()
	w.rosterMu.RLock()
	defer w.rosterMu.RUnlock()
	w.mu.Lock()
	waiting, known = maps.Clone(w.changes), w.state == rosterKnown
	w.mu.Unlock()
	if known {
		entries, total = w.roster.preview(waiting, wanted)
	}
	return entries, total, known
}

// CountUsers returns the number of distinct users. Each session without a user counts as one.
func CountUsers(entries []engine.Entry) int {
	people := map[person]struct{}{}
	for i := range entries {
		people[personOf(&entries[i])] = struct{}{}
	}
	return len(people)
}
