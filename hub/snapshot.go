package hub

import (
	"slices"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A snapshot is the queue.Source of the newest kept message of every matching channel. Live messages flow all the while,
// and a channel that has had one is left out: since the engine's reads settle, the live one is at least as new.
type snapshot struct {
	subscriber *Subscriber
	name       engine.Name
	since      uint64 // when it began, by the pages' clock
	marked     bool   // its messages have Snapshot set
	from, next string // the channels that the page begins with, and to go on from
	warned     bool   // that a value is missing or may be stale
	synced     bool   // the reader gets a synced event, and then forgets every channel that it has not had since the last gap
}

func (s *snapshot) NextPage(feed *queue.Feed) (done bool, _ error) {
	h, client := s.subscriber.hub, s.subscriber.client()
	p, err := h.pages.get(pageRequest{pageKey: pageKey{kind: valuesPage, name: s.name, from: s.from}, since: s.since, payer: client, fetch: h.readValues})
	if err != nil {
		return false, err
	}
	defer h.pages.release(p)
	if p.Doubtful && !s.warned {
		if s.warned = true; s.synced {
			feed.Restart(client.Missed(s.name))
			s.from, s.next, s.since = "", "", h.pages.now()
			return false, nil
		}
		feed.Send(client.Missed(s.name))
	}
	written, whole := 0, false
	feed.InTurn(p.encoded.size, func() {
		written, whole = s.write(feed, h.runsOf(p, pageStyle{s.subscriber.format.Load(), s.marked}))
	})
	if client.ChargeRead(CopyWork(written)); whole {
		s.from = p.Next
	}
	return whole && p.Next == "", nil
}

// write stops when the feed is full, so that a stalled reader holds a name, and no page.
func (s *snapshot) write(feed *queue.Feed, runs packedRuns) (written int, whole bool) {
	for _, run := range runs {
		first, _ := slices.BinarySearch(run.keys, s.next)
		if first == len(run.keys) {
			continue
		}
		if feed.Full() {
			return written, false
		}
		feed.DeliverValues(run.keys[first:], func(from, to int) *queue.Delivery { return run.Part(first+from, first+to) })
		written, s.next = written+run.all.Size, run.keys[len(run.keys)-1]+"\x00"
	}
	return written, true
}

func (h *Hub) readValues(p *page) (err error) {
	p.Values, err = h.engine.History.Newest(p.key.name, p.key.from)
	h.dropTooLarge(p)
	return err
}

// dropTooLarge leaves out messages over this node's limits, which another node or a backend may have stored. It also notes the page's size.
func (h *Hub) dropTooLarge(p *page) {
	read := len(p.Messages)
	p.Messages = slices.DeleteFunc(p.Messages, func(m engine.Message) bool { return h.CheckSize(&m) != nil })
	p.Doubtful, p.encoded.size = p.Doubtful || len(p.Messages) < read, p.size()
}
