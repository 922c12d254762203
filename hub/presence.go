package hub

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// After announcing changes, the hub lets the next ones gather: the longer, the more watchers there are.
const (
	gatherAtLeast    = 50 * time.Millisecond
	gatherPerWatcher = 50 * time.Microsecond
	gatherAtMost     = time.Second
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

// watchers are the subscribers on this node that watch one channel's presence.
// They keep no list: newcomers get the engine's, and the others get the changes.
type watchers struct {
	hub     *Hub
	channel string

	mu         sync.Mutex
	current    map[*watch]struct{} // they have had the list
	newcomers  map[*watch]struct{}
	changes    map[string]change // by ID
	count      int               // of changes
	resets     int               // counts the calls of resetAll
	announcing bool              // a goroutine is at it
}

type change struct {
	entry  *engine.Entry // nil for gone
	number int
}

type watch struct {
	watchers   *watchers
	subscriber *Subscriber
}

// watchersOf returns nil if there are none.
func (h *Hub) watchersOf(name engine.Name) *watchers {
	if name.Pattern {
		return nil
	}
	h.watchersMu.RLock()
	defer h.watchersMu.RUnlock()
	return h.watchers[name.Text]
}

func (h *Hub) watch(channel string, s *Subscriber) *watch {
	h.watchersMu.Lock()
	defer h.watchersMu.Unlock()
	w := h.watchers[channel]
	if w == nil {
		w = &watchers{hub: h, channel: channel, current: map[*watch]struct{}{}, newcomers: map[*watch]struct{}{}}
		h.watchers[channel] = w
	}
	added := &watch{w, s}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.newcomers[added] = struct{}{}
	w.startAnnouncing()
	return added
}

func (h *Hub) unwatch(ended *watch) {
	h.watchersMu.Lock()
	defer h.watchersMu.Unlock()
	w := ended.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.current, ended)
	delete(w.newcomers, ended)
	if len(w.current)+len(w.newcomers) == 0 {
		delete(h.watchers, w.channel)
	}
}

func (w *watchers) changed(id string, entry *engine.Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changes == nil {
		w.changes = map[string]change{}
	}
	w.count++
	w.changes[id] = change{entry, w.count}
	w.startAnnouncing()
}

// resetAll sends everyone the whole list again.
func (w *watchers) resetAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.newcomers, w.current)
	clear(w.current)
	w.changes = nil
	w.resets++
	w.startAnnouncing()
}

func (w *watchers) startAnnouncing() {
	if !w.announcing {
		w.announcing = true
		w.hub.background.Go(w.announce)
	}
}

// announce runs while there is news. Its first round is immediate, so that a quiet channel has no delay.
func (w *watchers) announce() {
	for {
		w.mu.Lock()
		if len(w.changes) == 0 && len(w.newcomers) == 0 {
			w.announcing = false
			w.mu.Unlock()
			return
		}
		congested := w.sendChanges()
		newcomers, resets := slices.Collect(maps.Keys(w.newcomers)), w.resets
		pause := min(max(gatherAtLeast, time.Duration(len(w.current)+len(newcomers))*gatherPerWatcher), gatherAtMost)
		w.mu.Unlock()

		if len(newcomers) > 0 && w.sendList(newcomers, resets) != nil {
			pause = gatherAtMost
		}
		w.hub.queues.Evict()
		queue.AwaitWriters(congested, streamPatience)
		select {
		case <-time.After(pause):
		case <-w.hub.closed:
			return
		}
	}
}

func (w *watchers) sendChanges() (congested []*queue.Queue) {
	if len(w.changes) == 0 {
		return nil
	}
	news := announcement{PresenceChange: PresenceChange{Channel: w.channel}}
	oldestFirst := func(a, b string) int { return w.changes[a].number - w.changes[b].number }
	for _, id := range slices.SortedFunc(maps.Keys(w.changes), oldestFirst) {
		if entry := w.changes[id].entry; entry != nil {
			news.Set = append(news.Set, *entry)
		} else {
			news.Gone = append(news.Gone, id)
		}
	}
	w.changes = nil
	for each := range w.current {
		if news.sendTo(each.subscriber) == queue.Congested {
			congested = append(congested, &each.subscriber.Queue)
		}
	}
	return congested
}

// sendList reads the list after the last changes were sent, so that the next ones cover all that it lacks.
func (w *watchers) sendList(newcomers []*watch, resets int) error {
	entries, err := w.hub.Presence(w.channel)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil || resets != w.resets {
		return err
	}
	list := page{entries: entries}
	work := CopyWork(list.size()) + 2*list.work()/time.Duration(len(newcomers)) // to read it, and to encode it
	news := announcement{PresenceChange: PresenceChange{Channel: w.channel, Reset: true, Set: entries}}
	for _, each := range newcomers {
		if _, present := w.newcomers[each]; present {
			delete(w.newcomers, each)
			w.current[each] = struct{}{}
			news.sendTo(each.subscriber)
			each.subscriber.client().ChargeRead(work)
		}
	}
	return nil
}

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
	return len(entry.ID) + len(entry.Session) + len(entry.User) + len(entry.Key) + len(entry.State) + envelopeGuess
}

// An announcement is a change that is encoded once for each format.
type announcement struct {
	PresenceChange
	pages map[*Format][]*queue.Chunk
}

func (a *announcement) sendTo(s *Subscriber) queue.Outcome {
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

// encode returns frames of about that size.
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
