package hub

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
)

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
