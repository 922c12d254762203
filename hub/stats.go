package hub

import (
	"github.com/sluice/sluice/hub/engine"
)

// An Audience is a name and how many subscribe to it on this node.
type Audience struct {
	Name        engine.Name
	Subscribers int
}

// Audiences lists every name that has a subscriber, in no order.
func (h *Hub) Audiences() []Audience {
	topics := h.topics()
	audiences := make([]Audience, 0, len(topics))
	for _, t := range topics {
		if count := t.count(""); count > 0 {
			audiences = append(audiences, Audience{t.name, count})
		}
	}
	return audiences
}

// Subscribers returns how many subscribe to exactly that name on this node.
func (h *Hub) Subscribers(name engine.Name) int {
	if t := h.find(name); t != nil {
		return t.count("")
	}
	return 0
}

// Stats are a hub's running totals and present load.
type Stats struct {
	Published, PublishedBytes uint64 // accepted by this node
	Delivered                 uint64 // copies queued on this node
	Subscriptions             int
	QueuedBytes               int   // summed over the sessions that are behind
	HeldBytes                 int64 // what maxmemory-clients counts
}

// Stats returns the current figures.
func (h *Hub) Stats() Stats {
	stats := Stats{Subscriptions: int(h.subscriptions.Load())}
	for i := range h.shards {
		stats.Published += h.shards[i].published.Load()
		stats.PublishedBytes += h.shards[i].publishedBytes.Load()
		stats.Delivered += h.shards[i].delivered.Load()
	}
	stats.QueuedBytes, stats.HeldBytes = h.queues.Usage()
	return stats
}
