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
	marked     bool // its messages say that they are a snapshot's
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
		encoded := p.encoded.in(h, p, valueStyle{s.subscriber.format.Load(), s.marked})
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
		t.readmit(s.subscriber)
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

// maxListPages is how many pages one call of History reads, and so bounds the size of its answer.
const maxListPages = 4

// A HistoryList is a part of a history, for a reader that has no subscription.
type HistoryList struct {
	Messages []engine.Message // whose Data is shared, and must not be changed
	Next     engine.Place     // zero at the end
	Gap      bool             // some may be missing
}

// History returns up to limit of the messages that a subscription with that option opens with.
func (h *Hub) History(payer Payer, name engine.Name, count int, from engine.Place, limit int) (HistoryList, error) {
	list, since := HistoryList{Next: from}, h.pages.now()
	for range maxListPages {
		p, err := h.historyPage(payer, name, count, list.Next, since)
		if err != nil {
			return HistoryList{}, err
		}
		full := list.add(p, limit)
		if h.pages.release(p); full || list.Next.Channel == "" {
			break
		}
	}
	payer.ChargeRead(time.Duration(len(list.Messages)) * itemWork)
	return list, nil
}

func (l *HistoryList) add(p *page, limit int) (full bool) {
	length, waited := min(limit-len(l.Messages), len(p.Messages)), time.Since(p.readAt)
	// There is no place to go on from after a message that has no Seq. The list ends before it, unless it would be empty.
	step := -1
	for length > 0 && length < len(p.Messages) && p.Messages[length-1].Position.Seq == 0 {
		if length += step; length == 0 && len(l.Messages) > 0 {
			return true
		} else if length == 0 {
			length, step = 1, 1
		}
	}
	for _, m := range p.Messages[:length] {
		m.Age += waited
		l.Messages = append(l.Messages, m)
	}
	switch l.Gap = l.Gap || p.Broken || p.Doubtful; {
	case length == len(p.Messages):
		l.Next = engine.Place{Channel: p.Next, Bookmark: p.Within}
		return len(l.Messages) >= limit
	case p.Messages[length].Channel == p.Messages[length-1].Channel:
		l.Next = engine.Place{Channel: p.Messages[length].Channel, Bookmark: engine.Bookmark{Seq: p.Messages[length-1].Position.Seq}}
	default:
		l.Next = engine.Place{Channel: p.Messages[length].Channel}
	}
	return true
}
