package hub

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A snapshot is the queue.Source of the newest kept message of every matching channel. Live messages flow all the while,
// and a channel that has had one is left out: since the engine's reads settle, the live one is at least as new.
type snapshot struct {
	subscriber *Subscriber
	name       engine.Name
	since      uint64 // when it began, by the pages' clock
	marked     bool   // its messages say that they are a snapshot's
	from, next string // the channels that the page begins with, and to go on from
	warned     bool   // that a value is missing or may be stale
	synced     bool   // the reader takes what does not follow a gap as gone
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
		written, whole = s.write(feed, p.encoded.in(h, p, valueStyle{s.subscriber.format.Load(), s.marked}))
	})
	if client.ChargeRead(CopyWork(written)); whole {
		s.from = p.Next
	}
	return whole && p.Next == "", nil
}

// write stops when the feed is full, so that a stalled reader holds a name, and no page.
func (s *snapshot) write(feed *queue.Feed, runs []*values) (written int, whole bool) {
	for _, run := range runs {
		first, _ := slices.BinarySearch(run.keys, s.next)
		if first == len(run.keys) {
			continue
		}
		if feed.Full() {
			return written, false
		}
		feed.DeliverValues(run.keys[first:], func(from, to int) *queue.Delivery { return run.part(first+from, first+to) })
		written, s.next = written+run.all.Size, run.keys[len(run.keys)-1]+"\x00"
	}
	return written, true
}

func (h *Hub) readValues(p *page) (err error) {
	p.Values, err = h.engine.History.Newest(p.key.name, p.key.from)
	h.dropTooLarge(p)
	return err
}

// dropTooLarge leaves out what came by another way than this node.
func (h *Hub) dropTooLarge(p *page) {
	read := len(p.Messages)
	p.Messages = slices.DeleteFunc(p.Messages, func(m engine.Message) bool { return h.CheckSize(&m) != nil })
	p.Doubtful, p.encoded.size = p.Doubtful || len(p.Messages) < read, p.size()
}

// ageError is how far behind the ages in an encodedPage may fall before it is encoded again.
const ageError = 200 * time.Millisecond

// An encodedPage is a page of values, encoded once for each style that is wanted.
type encodedPage struct {
	size int // about

	mu     sync.Mutex
	styles map[valueStyle][]*values
	made   time.Time // when the first of them was
	bytes  int
}

type valueStyle struct {
	format *Format
	marked bool
}

func (e *encodedPage) in(h *Hub, p *page, style valueStyle) []*values {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.made) > ageError {
		h.pages.grow(p, -e.bytes)
		e.styles, e.bytes, e.made = map[valueStyle][]*values{}, 0, time.Now()
	}
	runs, known := e.styles[style]
	if known || len(p.Messages) == 0 {
		return runs
	}
	f, one := h.newFanout(), make([]engine.Message, 1)
	defer f.release()
	waited := time.Since(p.readAt)
	for i := range p.Messages {
		one[0] = p.Messages[i]
		one[0].Snapshot, one[0].Age = style.marked, one[0].Age+waited
		// A history pauses only between channels, so its runs end there if they can.
		step := h.queues.Step()
		if p.key.kind == historyPage && i > 0 && one[0].Channel != p.Messages[i-1].Channel {
			step /= 2
		}
		if f.load(p.key.name, one); len(one[0].Data) >= largePayload {
			runs = append(runs, largeValue(one[0].Channel, f.in(style.format).All()))
		} else {
			runs = appendValue(runs, style.format, one[0].Channel, f.borrow(style.format, one), h.compressionOf(style.format, one), step)
		}
		number(runs, one[0].Position.Seq)
	}
	bytes := seal(runs)
	h.pages.grow(p, bytes)
	e.styles[style], e.bytes = runs, e.bytes+bytes
	return runs
}
