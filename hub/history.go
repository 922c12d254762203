package hub

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A history is the queue.Source of the last kept messages of every matching channel. The feed joins each to its live ones.
type history struct {
	subscriber *Subscriber
	name       engine.Name
	count      int
	marked     bool // its messages have Snapshot set
	throttled  bool // a newer value than the one that the feed holds may be waiting for its interval
	began      time.Time
	since      uint64 // by the pages' clock

	from   engine.Place
	opened string // the channels before this one have been sent
	warned bool   // that a message may be missing
}

func (s *history) NextPage(feed *queue.Feed) (done bool, _ error) {
	h, client := s.subscriber.hub, s.subscriber.client()
	if feed.BeginPage() {
		s.since = h.pages.now()
	}
	p, err := h.historyPage(client, s.name, s.count, s.from, s.since)
	if err != nil {
		return false, err
	}
	defer h.pages.release(p)
	if p.Broken || p.Doubtful && !s.warned {
		s.warned = s.warned || p.Doubtful
		s.restart(feed)
		return false, nil
	}
	next, opened, written, lost := cmp.Or(p.Next, queue.AfterAll), "", 0, false
	feed.InTurn(p.encoded.size, func() {
		encoded := h.runsOf(p, pageStyle{s.subscriber.format.Load(), s.marked})
		runs := make([]queue.Stored, len(encoded))
		for i, run := range encoded {
			runs[i] = run
		}
		if opened, lost = feed.DeliverHistory(runs, next, s.firstRecent(p)); lost {
			return
		}
		for _, run := range encoded {
			if last := run.Key(run.Len() - 1); last >= s.opened && run.Key(0) <= opened {
				written += run.all.Size
			}
		}
	})
	if lost {
		s.restart(feed)
		return false, nil
	}
	if client.ChargeRead(CopyWork(written)); opened == next {
		s.from = engine.Place{Channel: next, Bookmark: p.Within}
	} else if opened > next {
		s.from = engine.Place{Channel: opened}
	}
	s.opened = max(s.opened, opened)
	return opened == queue.AfterAll, nil
}

func (s *history) restart(feed *queue.Feed) {
	feed.Restart(s.subscriber.client().Missed(s.name))
	if t := s.subscriber.hub.find(s.name); t != nil && s.throttled {
		t.rejoinThrottle(s.subscriber)
	}
	s.from, s.opened, s.since, s.began = engine.Place{}, "", s.subscriber.hub.pages.now(), time.Now()
}

// firstRecent returns the Seq from which a page's messages may be newer than a live one that has no Seq to compare.
// Without an interval the newest is always on its way, and a repeat does no harm.
func (s *history) firstRecent(p *page) uint64 {
	first, running := uint64(math.MaxUint64), p.readAt.Sub(s.began)
	for i := 0; s.throttled && i < len(p.Messages); i++ {
		if m := &p.Messages[i]; m.Age <= running && m.Position.Seq != 0 {
			first = min(first, m.Position.Seq)
		}
	}
	return first
}

func (h *Hub) historyPage(payer Payer, name engine.Name, count int, from engine.Place, since uint64) (*page, error) {
	key := pageKey{kind: historyPage, name: name, from: from.Channel, within: from.Bookmark, count: count}
	return h.pages.get(pageRequest{pageKey: key, since: since, payer: payer, fetch: func(p *page) (err error) {
		p.Values, err = h.engine.History.Last(name, count, from)
		h.dropTooLarge(p)
		return err
	}})
}
