package hub

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/hub/queue"
)

// After each round of notifications the notifier pauses, so that changes are batched: the longer, the more watchers there are.
const (
	minNotifyPause        = 50 * time.Millisecond
	notifyPausePerWatcher = 50 * time.Microsecond
	maxNotifyPause        = time.Second

	// Everyone hears of a new total, so that pauses for longer: a channel sends 5,000 such events a second, whatever its size.
	totalPausePerWatcher = 200 * time.Microsecond
	maxTotalPause        = 10 * time.Second
)

// A notifier keeps a channel's roster up to date, and sends its changes to the watchers. One goroutine at a time runs it, so its own fields need no lock.
type notifier struct {
	*watchers
	views views

	listsDue    bool          // to everyone, after a read
	readWork    time.Duration // not yet charged
	totalStale  bool          // some watcher may have an old total
	nextTotalAt time.Time
	share       int // of the roster's memory, for each watcher
	congested   []*queue.Queue
}

// run goes on while there is something to send. Its first round is immediate, so that a quiet channel has no delay.
func (a *notifier) run() {
	for a.keepNotifying(a.totalStale) {
		pause := maxNotifyPause
		if a.readRoster() == nil {
			pause = min(max(minNotifyPause, time.Duration(a.round())*notifyPausePerWatcher), maxNotifyPause)
		}
		a.hub.queues.Evict()
		queue.AwaitWriters(a.congested, maxRelayWait)
		a.congested = nil
		select {
		case <-time.After(pause):
		case <-a.hub.closed:
			return
		}
	}
}

// readRoster reads the list from the engine, unless the roster is up to date. Changes are noted from before the read, so they cover all that it lacks.
func (a *notifier) readRoster() error {
	if !a.advance(rosterUnread, rosterReading) {
		return nil
	}
	entries, err := a.hub.Presence(a.channel)
	if err != nil {
		a.reloadRoster()
		return err
	}
	a.rosterMu.Lock()
	a.roster.replace(entries)
	a.rosterMu.Unlock()
	a.listsDue, a.readWork = true, 2*(&page{entries: entries}).work() // to read it, and to index it
	a.advance(rosterReading, rosterKnown)
	return nil
}

// round applies the backlog and sends what it changes, and returns the number of watchers.
func (a *notifier) round() int {
	before := a.roster.total()
	a.rosterMu.Lock()
	taken, size, known := a.takeBacklog()
	updates := a.roster.apply(slices.SortedFunc(maps.Values(taken.changes), func(x, y change) int { return cmp.Compare(x.number, y.number) }))
	a.rosterMu.Unlock()
	if !known || size == 0 {
		return size
	}
	for _, w := range taken.ended {
		a.views.remove(w)
	}
	newcomers := slices.Collect(maps.Keys(taken.newcomers))
	if a.listsDue {
		newcomers, a.listsDue = slices.AppendSeq(newcomers, a.views.watches), false
	} else if len(updates) > 0 {
		a.sendChanges(updates)
	}
	a.sendLists(newcomers)
	a.shareMemory(newcomers, size)
	if a.totalStale = a.totalStale || a.roster.total() != before; a.totalStale && !time.Now().Before(a.nextTotalAt) {
		a.sendTotal()
		a.totalStale, a.nextTotalAt = false, time.Now().Add(min(time.Duration(size)*totalPausePerWatcher, maxTotalPause))
	}
	return size
}

func (a *notifier) sendChanges(updates []update) {
	for v, updates := range a.views.affectedBy(updates) {
		event := a.newNotification(v.follow(&a.roster, updates))
		changed, work := len(event.Set)+len(event.Gone) > 0, time.Duration(len(updates))*stepWork+event.work()
		if changed {
			for w := range v.watches {
				a.send(w, event)
			}
		}
		// Following everyone is the price of any watched channel. Each other view is extra work, which its watchers share.
		if each := work / time.Duration(len(v.watches)); v.key.limit != everyone && each > copyWork {
			for w := range v.watches {
				w.subscriber.client().ChargeDelivery(each)
			}
		}
	}
}

func (a *notifier) sendLists(newcomers []*watch) {
	byView := map[*view][]*watch{}
	for _, w := range newcomers {
		v := a.views.add(w)
		byView[v] = append(byView[v], w)
	}
	for v, watches := range byView {
		list := a.newNotification(v.list(&a.roster))
		making := 2*list.work() + time.Duration(len(v.users))*itemWork // to collect it, and to encode it
		work := CopyWork(list.size()) + making/time.Duration(len(watches)) + a.readWork/time.Duration(len(newcomers))
		for _, w := range watches {
			w.send(list)
			w.subscriber.client().ChargeRead(work)
		}
		a.hub.queues.Evict() // many views make many lists
	}
	a.readWork = 0
}

func (a *notifier) sendTotal() {
	event := a.newNotification(PresenceChange{})
	for w := range a.views.watches {
		if w.total != event.Total {
			a.send(w, event)
		}
	}
}

func (a *notifier) newNotification(change PresenceChange) *notification {
	change.Channel, change.Total = a.channel, a.roster.total()
	return &notification{PresenceChange: change}
}

func (a *notifier) send(w *watch, event *notification) {
	if w.send(event) == queue.Congested {
		a.congested = append(a.congested, &w.subscriber.Queue)
	}
}

// shareMemory divides the roster among the watchers' holdings. It visits them all only when their share is off by an eighth.
func (a *notifier) shareMemory(newcomers []*watch, size int) {
	due := slices.Values(newcomers)
	if share := a.roster.bytes / size; max(share-a.share, a.share-share) > a.share/8 {
		a.share, due = share, a.views.watches
	}
	for w := range due {
		w.memory.Add(a.share - w.share)
		w.share = a.share
	}
}
