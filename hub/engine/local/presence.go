package local

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/hub/engine"
)

// presence implements engine.Presence. Every change reaches the Receiver, watched or not.
type presence struct {
	receiver engine.Receiver
	webhook  *webhook

	mu      sync.Mutex
	entries map[string]map[string]numberedEntry // by channel and ID
	changes uint64                              // numbers the entries
}

type numberedEntry struct {
	engine.Entry
	change  uint64
	counted bool // by the webhook
}

func (*presence) Watch(string) error { return nil }
func (*presence) Unwatch(string)     {}

func (p *presence) Track(channel string, entry engine.Entry) (wait func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries[channel] == nil {
		p.entries[channel] = map[string]numberedEntry{}
	}
	p.changes++
	p.set(channel, numberedEntry{Entry: entry, change: p.changes})
	p.receiver.PresenceChanged(channel, entry.ID, &entry)
	return func() error { return nil }
}

// set counts the new entry before it uncounts the one that it replaces, so that a user who has both never seems away.
func (p *presence) set(channel string, entry numberedEntry) {
	entry.counted = p.webhook.addEntry(member{channel, entry.User})
	p.uncount(channel, entry.ID)
	p.entries[channel][entry.ID] = entry
}

func (p *presence) uncount(channel, id string) {
	if old := p.entries[channel][id]; old.counted {
		p.webhook.removeEntry(member{channel, old.User})
	}
}

func (p *presence) setRules(rules engine.Retention) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.webhook.setRules(rules) {
		return
	}
	for channel, entries := range p.entries {
		for _, entry := range entries {
			p.set(channel, entry)
		}
	}
}

func (p *presence) Untrack(channel, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uncount(channel, id)
	if delete(p.entries[channel], id); len(p.entries[channel]) == 0 {
		delete(p.entries, channel)
	}
	p.receiver.PresenceChanged(channel, id, nil)
}

func (p *presence) List(channel string) ([]engine.Entry, error) {
	p.mu.Lock()
	numbered := slices.Collect(maps.Values(p.entries[channel]))
	p.mu.Unlock()
	slices.SortFunc(numbered, func(a, b numberedEntry) int { return cmp.Compare(a.change, b.change) })
	entries := make([]engine.Entry, len(numbered))
	for i := range numbered {
		entries[i] = numbered[i].Entry
	}
	return entries, nil
}

// Settle has nothing to do, since a change reaches the Receiver before its call returns.
func (*presence) Settle(string) error { return nil }
