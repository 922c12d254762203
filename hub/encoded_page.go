package hub

import (
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// maxAgeError is how far behind the ages in an encodedPage may fall before it is encoded again.
const maxAgeError = 200 * time.Millisecond

// An encodedPage is a page of a snapshot or a history, encoded once for each style that is wanted.
type encodedPage struct {
	size int // estimated before encoding

	mu     sync.Mutex
	styles map[pageStyle]packedRuns
	made   time.Time // when the first style was encoded
	bytes  int
}

type pageStyle struct {
	format *Format
	marked bool // the messages have Snapshot set
}

// runsOf returns a page's messages in a style, which it encodes for the first reader who wants that.
func (h *Hub) runsOf(p *page, style pageStyle) packedRuns {
	e := &p.encoded
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.made) > maxAgeError {
		h.pages.grow(p, -e.bytes)
		e.styles, e.bytes, e.made = map[pageStyle]packedRuns{}, 0, time.Now()
	}
	runs, known := e.styles[style]
	if known || len(p.Messages) == 0 {
		return runs
	}
	runs = h.encodePage(p, style)
	bytes := runs.seal()
	h.pages.grow(p, bytes)
	e.styles[style], e.bytes = runs, e.bytes+bytes
	return runs
}

func (h *Hub) encodePage(p *page, style pageStyle) (runs packedRuns) {
	f, one := h.newFanout(), make([]engine.Message, 1)
	defer f.release()
	m, waited := &one[0], time.Since(p.readAt)
	for i := range p.Messages {
		*m = p.Messages[i]
		m.Snapshot, m.Age = style.marked, m.Age+waited
		// A history pauses only between channels, so its runs end there if they can.
		step := h.queues.Step()
		if p.key.kind == historyPage && i > 0 && m.Channel != p.Messages[i-1].Channel {
			step /= 2
		}
		if f.load(p.key.name, one); len(m.Data) >= largePayload {
			runs.addLarge(m.Channel, m.Position.Seq, f.in(style.format).All())
		} else {
			runs.add(style.format, m.Channel, m.Position.Seq, f.borrow(style.format, one), h.compressionOf(style.format, one), step)
		}
	}
	return runs
}
