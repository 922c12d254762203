package hub

import (
	"sync"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// watchers are the subscribers on this node that watch one channel's presence. A change is only added
// to the backlog, under mu. The notifier does all that takes long, without that lock.
type watchers struct {
	hub     *Hub
	channel string

	mu sync.Mutex
	backlog
	state     rosterState
	size      int // the watches that have not ended
	changed   int // numbers the changes
	notifying bool

	rosterMu sync.RWMutex // before mu; the notifier is the only writer, and reads without it
	roster   roster

	notifier notifier
}

// A backlog is what has happened since the notifier's last round.
type backlog struct {
	changes   map[string]change // by ID
	newcomers map[*watch]struct{}
	ended     []*watch
}

type rosterState uint8

const (
	rosterUnread rosterState = iota // or it may have missed a change
	rosterReading
	rosterKnown // with the backlog's changes, it is the engine's list
)

// A watch is one subscription to a channel's presence.
type watch struct {
	selection
	watchers   *watchers
	subscriber *Subscriber
	opening    *queue.Latest  // nil unless the subscription has one
	memory     *queue.Holding // its view, and its share of the roster

	mu    sync.Mutex // held for each send, so that none follows the end
	ended bool

	total, share int // as it was last told and charged; owned by the notifier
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
		w.notifier = notifier{watchers: w, views: newViews()}
		h.watchers[channel] = w
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.newcomers == nil {
		w.newcomers = map[*watch]struct{}{}
	}
	added.watchers, w.newcomers[added] = w, struct{}{}
	w.size++
	w.startNotifying()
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
		w.startNotifying()
	}
}

func (w *watch) send(event *notification) queue.Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.total = event.Total; w.ended {
		return queue.Refused
	}
	if event.Reset {
		defer w.opening.ListQueued()
	}
	return event.sendTo(w.subscriber)
}

func (w *watchers) noteChange(id string, entry *engine.Entry) {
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
	w.startNotifying()
}

// reloadRoster has the roster read again, and everyone sent their whole list.
func (w *watchers) reloadRoster() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state, w.changes = rosterUnread, nil
	w.startNotifying()
}

func (w *watchers) startNotifying() {
	if !w.notifying {
		w.notifying = true
		w.hub.background.Go(w.notifier.run)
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

// takeBacklog takes nothing until the roster has been read.
func (w *watchers) takeBacklog() (taken backlog, size int, known bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if known = w.state == rosterKnown; known {
		taken, w.backlog = w.backlog, backlog{}
	}
	return taken, w.size, known
}

// keepNotifying reports whether there is work. If not, the notifier must return.
func (w *watchers) keepNotifying(totalStale bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notifying = w.size > 0 && (totalStale || w.state != rosterKnown || len(w.changes)+len(w.newcomers)+len(w.ended) > 0)
	return w.notifying
}
