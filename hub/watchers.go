package hub

import (
	"sync"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// watchers are the subscribers on this node that watch one channel's presence. Whoever has news for them
// only notes it, under mu. One goroutine at a time, the announcer, does all that takes long, without that lock.
type watchers struct {
	hub     *Hub
	channel string

	mu sync.Mutex
	backlog
	state      rosterState
	size       int // the watches that have not ended
	changed    int // numbers the changes
	announcing bool

	rosterMu sync.RWMutex // before mu; the announcer is the only writer, and reads without it
	roster   roster

	announcer announcer
}

// A backlog is what has happened since the announcer's last round.
type backlog struct {
	changes   map[string]change // by ID
	newcomers map[*watch]struct{}
	ended     []*watch
}

type rosterState uint8

const (
	rosterUnread rosterState = iota // or in doubt
	rosterReading
	rosterKnown // with the backlog's changes, it is the engine's list
)

// A watch is one subscription's part in that.
type watch struct {
	selection
	watchers   *watchers
	subscriber *Subscriber
	opening    *queue.Latest  // nil unless the subscription has one
	memory     *queue.Holding // its view, and its share of the roster

	mu    sync.Mutex // held for each send, so that none follows the end
	ended bool

	total, share int // as it was last told and charged; the announcer's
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

func (h *Hub) watch(channel string, s *Subscriber, view PresenceView, opening *queue.Latest) *watch {
	added := &watch{selection: view.selection(), subscriber: s, opening: opening, memory: h.NewHolding(s.Owner())}
	added.memory.Add(added.size())
	h.watchersMu.Lock()
	defer h.watchersMu.Unlock()
	w := h.watchers[channel]
	if w == nil {
		w = &watchers{hub: h, channel: channel}
		w.announcer = announcer{watchers: w, views: newViews()}
		h.watchers[channel] = w
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.newcomers == nil {
		w.newcomers = map[*watch]struct{}{}
	}
	added.watchers, w.newcomers[added] = w, struct{}{}
	w.size++
	w.startAnnouncing()
	return added
}

func (h *Hub) unwatch(ended *watch) {
	ended.mu.Lock()
	ended.ended = true
	ended.mu.Unlock()
	ended.memory.End()

	h.watchersMu.Lock()
	defer h.watchersMu.Unlock()
	w := ended.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	_, isNew := w.newcomers[ended]
	delete(w.newcomers, ended)
	if w.size--; w.size == 0 {
		delete(h.watchers, w.channel)
	} else if !isNew {
		w.ended = append(w.ended, ended)
		w.startAnnouncing()
	}
}

func (w *watch) send(news *announcement) queue.Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.total = news.Total; w.ended {
		return queue.Refused
	}
	if news.Reset {
		defer w.opening.Listed()
	}
	return news.sendTo(w.subscriber)
}

func (w *watchers) note(id string, entry *engine.Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == rosterUnread { // the coming read will have it
		return
	}
	if w.changes == nil {
		w.changes = map[string]change{}
	}
	w.changed++
	w.changes[id] = change{id, entry, w.changed}
	w.startAnnouncing()
}

// resetAll has the roster read again, and everyone sent their whole list.
func (w *watchers) resetAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state, w.changes = rosterUnread, nil
	w.startAnnouncing()
}

func (w *watchers) startAnnouncing() {
	if !w.announcing {
		w.announcing = true
		w.hub.background.Go(w.announcer.run)
	}
}

// advance moves the roster from one state to the next, and reports whether it was in the first.
func (w *watchers) advance(from, to rosterState) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state != from {
		return false
	}
	w.state = to
	return true
}

// takeBacklog leaves it where it is while the roster is in doubt.
func (w *watchers) takeBacklog() (taken backlog, size int, known bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if known = w.state == rosterKnown; known {
		taken, w.backlog = w.backlog, backlog{}
	}
	return taken, w.size, known
}

// keepAnnouncing reports whether there is work. If not, the announcer must return.
func (w *watchers) keepAnnouncing(owesTotal bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.announcing = w.size > 0 && (owesTotal || w.state != rosterKnown || len(w.changes)+len(w.newcomers)+len(w.ended) > 0)
	return w.announcing
}
