package hub

import (
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A PresenceChange is one event about a channel's entries.
type PresenceChange struct {
	Channel string
	Reset   bool // Set begins the whole list
	More    bool // the next event goes on with this one, which was too large for a frame
	Set     []engine.Entry
	Gone    []string // by ID
	Total   int      // the distinct users in the channel
}

// A notification is a change that is encoded once for each format.
type notification struct {
	PresenceChange
	pages map[*Format][]*queue.Chunk
}

func (a *notification) sendTo(s *Subscriber) queue.Outcome {
	defer s.Recover()
	format := s.format.Load()
	if a.pages[format] == nil {
		if a.pages == nil {
			a.pages = map[*Format][]*queue.Chunk{}
		}
		a.pages[format] = a.encode(format, max(s.hub.queues.Step(), engine.MaxState))
	}
	if a.Reset {
		return s.SendPages(a.pages[format])
	}
	return s.SendShared(a.pages[format]...)
}

// encode splits the change into frames of about so many bytes each.
func (c PresenceChange) encode(format *Format, bytes int) (pages []*queue.Chunk) {
	for c.More = true; c.More; {
		size, set, gone := 0, 0, 0
		for ; set < len(c.Set) && size < bytes; set++ {
			size += entrySize(&c.Set[set])
		}
		for ; gone < len(c.Gone) && size < bytes; gone++ {
			size += len(c.Gone[gone]) + len(`"",`)
		}
		page := PresenceChange{c.Channel, c.Reset && pages == nil, set < len(c.Set) || gone < len(c.Gone), c.Set[:set], c.Gone[:gone], c.Total}
		pages = append(pages, queue.NewChunk(format.Presence(&page), true))
		c.More, c.Set, c.Gone = page.More, c.Set[set:], c.Gone[gone:]
	}
	return pages
}

// size returns about how many bytes the change takes.
func (c PresenceChange) size() int {
	size := framingEstimate
	for i := range c.Set {
		size += entrySize(&c.Set[i])
	}
	for _, id := range c.Gone {
		size += len(id)
	}
	return size
}
