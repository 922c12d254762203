package hub

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/hub/queue"
)

// After announcing changes, the hub lets the next ones gather: the longer, the more watchers there are.
const (
	gatherAtLeast    = 50 * time.Millisecond
	gatherPerWatcher = 50 * time.Microsecond
	gatherAtMost     = time.Second

	// Everyone hears of a new total, so it gathers for longer: a channel sends 5,000 such events a second, whatever its size.
	gatherTotalPerWatcher = 200 * time.Microsecond
	gatherTotalAtMost     = 10 * time.Second
)

// An announcer keeps a channel's roster, and tells the watchers. Its own fields need no lock.
type announcer struct {
	*watchers
	views views

	listsDue  bool          // to everyone, after a read
	readWork  time.Duration // not yet charged
	owesTotal bool          // someone may have an old one
	totalDue  time.Time
	share     int // of the roster's memory, for each watcher
	congested []*queue.Queue
}

// run goes on while there is news. Its first round is immediate, so that a quiet channel has no delay.
func (a *announcer) run() {
	for a.keepAnnouncing(a.owesTotal) {
		pause := gatherAtMost
		if a.readRoster() == nil {
			pause = min(max(gatherAtLeast, time.Duration(a.round())*gatherPerWatcher), gatherAtMost)
		}
		a.hub.queues.Evict()
		queue.AwaitWriters(a.congested, streamPatience)
		a.congested = nil
		select {
		case <-time.After(pause):
		case <-a.hub.closed:
			return
		}
	}
}

// readRoster reads it if it is in doubt. Changes are noted from before the read, so they cover all that it lacks.
func (a *announcer) readRoster() error {
	if !a.advance(rosterUnread, rosterReading) {
		return nil
	}
	entries, err := a.hub.Presence(a.channel)
	if err != nil {
		a.resetAll()
		return err
	}
	a.rosterMu.Lock()
	a.roster.replace(entries)
	a.rosterMu.Unlock()
	a.listsDue, a.readWork = true, 2*(&page{entries: entries}).work() // to read it, and to index it
	a.advance(rosterReading, rosterKnown)
	return nil
}

// round works off the backlog, and returns the number of watchers.
func (a *announcer) round() int {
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
	if a.owesTotal = a.owesTotal || a.roster.total() != before; a.owesTotal && !time.Now().Before(a.totalDue) {
		a.sendTotal()
		a.owesTotal, a.totalDue = false, time.Now().Add(min(time.Duration(size)*gatherTotalPerWatcher, gatherTotalAtMost))
	}
	return size
}

func (a *announcer) sendChanges(updates []update) {
	for v, updates := range a.views.concerned(updates) {
		news := a.announce(v.follow(&a.roster, updates))
		hasNews, work := len(news.Set)+len(news.Gone) > 0, time.Duration(len(updates))*stepWork+news.work()
		if hasNews {
			for w := range v.watches {
				a.send(w, news)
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

func (a *announcer) sendLists(newcomers []*watch) {
	byView := map[*view][]*watch{}
	for _, w := range newcomers {
		v := a.views.add(w)
		byView[v] = append(byView[v], w)
	}
	for v, watches := range byView {
		list := a.announce(v.list(&a.roster))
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

func (a *announcer) sendTotal() {
	news := a.announce(PresenceChange{})
	for w := range a.views.watches {
		if w.total != news.Total {
			a.send(w, news)
		}
	}
}

func (a *announcer) announce(change PresenceChange) *announcement {
	change.Channel, change.Total = a.channel, a.roster.total()
	return &announcement{PresenceChange: change}
}

func (a *announcer) send(w *watch, news *announcement) {
	if w.send(news) == queue.Congested {
		a.congested = append(a.congested, &w.subscriber.Queue)
	}
}

// shareMemory divides the roster among the watchers' holdings. It visits them all only when their share is off by an eighth.
func (a *announcer) shareMemory(newcomers []*watch, size int) {
	due := slices.Values(newcomers)
	if share := a.roster.bytes / size; max(share-a.share, a.share-share) > a.share/8 {
		a.share, due = share, a.views.watches
	}
	for w := range due {
		w.memory.Add(a.share - w.share)
		w.share = a.share
	}
}
