package local

import (
	"slices"
	"sort"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
)

func (h *history) Last(name engine.Name, count int, from engine.Place) (page engine.Values, _ error) {
	channels := h.matching(name, from.Channel, &page)
	if from.Midway() && !slices.Contains(channels, from.Channel) {
		return engine.Values{Next: from.Channel, Broken: true}, nil
	}
	room := engine.PageBytes
	for i, channel := range channels {
		if room <= 0 || i > 0 && from.Midway() {
			page.Next = channel
			break
		}
		before := len(page.Messages)
		whole := h.addLast(&page, channel, count, from.Bookmark, &room)
		if h.settle(channel); whole {
			continue
		}
		if page.Next = channel; before > 0 {
			page.Messages = slices.Delete(page.Messages, before, len(page.Messages))
		} else {
			page.Within.Seq = page.Messages[len(page.Messages)-1].Position.Seq
		}
		break
	}
	return page, nil
}

// matching returns a page's channels. A client can choose a pattern that is slow to match, so that is done without the lock.
func (h *history) matching(name engine.Name, from string, page *engine.Values) []string {
	if !name.Pattern {
		return slices.DeleteFunc([]string{name.Text}, func(channel string) bool { return channel < from })
	}
	channels, matches := h.listChannels(glob.Prefix(name.Text), from, page), page.Filter(name.Text)
	return slices.DeleteFunc(channels, func(channel string) bool { return !matches(channel) })
}

func (h *history) listChannels(prefix, from string, page *engine.Values) (channels []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.scan(prefix, from, pageLength, page, func(l *log) (full bool) {
		channels = append(channels, l.channel)
		return false
	})
	return channels
}

// addLast adds one channel's messages while there is room, and reports whether that was all.
func (h *history) addLast(page *engine.Values, channel string, count int, from engine.Bookmark, room *int) (whole bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var records []*record
	l, now := h.logOf(channel), time.Since(h.started)
	if l != nil {
		records = l.records[max(len(l.records)-l.list.Keep, 0):] // a reload may have yet to drop some
		records = records[sort.Search(len(records), func(i int) bool { return !records[i].expired(now) }):]
	}
	switch {
	case from.Midway():
		after := func(records []*record) []*record {
			return records[sort.Search(len(records), func(i int) bool { return records[i].seq > from.Seq }):]
		}
		records = after(records)
		page.Broken = len(records) == 0 || !records[0].deleted && (l.droppedSeq > from.Seq || len(records) < len(after(l.records)))
	case len(records) > count:
		records = records[len(records)-count:]
	case len(records) > 0 && records[0].deleted:
		records = records[1:]
	}
	for _, r := range records {
		if *room <= 0 {
			return false
		}
		page.Messages, *room = append(page.Messages, h.message(r, now)), *room-len(r.data)-len(channel)-engine.MessageOverhead
	}
	return true
}
