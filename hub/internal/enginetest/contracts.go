package enginetest

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/hub/engine"
)

// These tests call an engine directly, for promises of its interfaces that a hub would hide.

// Position returns the present of a kept channel.
func (n *Node) Position(channel string) engine.Position {
	n.t.Helper()
	position, err := n.Engine.History.Position(channel)
	Equal(n.t, "reading the position", err, nil)
	return position
}

// Pages reads a history to its end, checks each page, and returns the payloads and the number of pages.
func (n *Node) Pages(channel string, after, through engine.Position) (payloads []string, pages int) {
	n.t.Helper()
	for {
		page, more, err := n.Engine.History.Since(channel, after, through)
		Equal(n.t, "reading a page", err, nil)
		checkPageSize(n.t, page)
		for _, m := range page {
			payloads, after = append(payloads, string(m.Data)), m.Position
		}
		if pages++; !more {
			return payloads, pages
		}
		Equal(n.t, "an empty page with more after it", len(page) == 0, false)
	}
}

// checkPageSize allows only the last message to take a page past PageBytes.
func checkPageSize(t testing.TB, page []engine.Message) {
	t.Helper()
	size := 0
	for _, m := range page {
		Equal(t, "a message after the page was full", size >= engine.PageBytes, false)
		size += len(m.Data)
	}
}

func sinceIsPaged(t *testing.T, a, b *Node) {
	large := strings.Repeat("x", engine.PageBytes)
	for channel, want := range map[string][]string{
		"log.none":  nil,
		"log.many":  counted("", 1024), // ends just where a page does
		"log.large": counted(large, 4),
		"log.mixed": append(counted("", 3), counted(large[:100_000], 7)...),
	} {
		a.Say(channel, "before")
		after := b.Position(channel)
		a.Say(channel, want...)
		through := b.Position(channel)
		for _, later := range [][]string{nil, counted("later", 600)} {
			a.Say(channel, later...)
			got, pages := b.Pages(channel, after, through)
			Equal(t, channel, got, want)
			Equal(t, "several pages of "+channel, pages > 1, want != nil)
		}
	}
}

func sinceReportsALossBetweenPages(t *testing.T, a, b *Node) {
	after := b.Position("short.a")
	a.Say("short.a", counted(strings.Repeat("x", engine.PageBytes), 3)...)
	through := b.Position("short.a")
	page, more, err := b.Engine.History.Since("short.a", after, through)
	Equal(t, "the first page", []any{len(page), more, err}, []any{1, true, nil})
	a.Say("short.a", "trims the first", "and the second")
	_, _, err = b.Engine.History.Since("short.a", page[0].Position, through)
	Equal(t, "the second page", err, engine.ErrMissing)
}

func sinceRefusesOtherEpochsAndChannels(t *testing.T, a, _ *Node) {
	now := a.Position("log.a")
	_, _, err := a.Engine.History.Since("log.a", engine.Position{Epoch: now.Epoch + 1, Seq: now.Seq}, now)
	Equal(t, "another epoch", err, engine.ErrMissing)
	_, _, err = a.Engine.History.Since("log.exempt", now, now)
	Equal(t, "a channel that is not kept", err, engine.ErrMissing)
}

func newestIsPaged(t *testing.T, a, b *Node) {
	want := counted("value.", 8)
	for _, channel := range want {
		a.Say(channel, strings.Repeat("x", 100_000))
	}
	var got []string
	for from, more := "", true; more; more = from != "" {
		page, err := b.Engine.History.Newest(Name("value.*"), from)
		Equal(t, "reading a page", err, nil)
		checkPageSize(t, page.Messages)
		for _, m := range page.Messages {
			got = append(got, m.Channel)
		}
		from = page.Next
	}
	Equal(t, "the channels", got, want)
}

func aSlowPatternEndsAPageEarly(t *testing.T, a, b *Node) {
	want := counted("value."+strings.Repeat("a", 490), 200)
	slices.Sort(want)
	for _, channel := range want {
		a.Say(channel, "1")
	}
	got, pages := []string(nil), 0
	for from, more := "", true; more; more, pages = from != "", pages+1 {
		page, err := b.Engine.History.Newest(Name("value."+strings.Repeat("*a?", 150)+"*"), from)
		Equal(t, "reading a page", err, nil)
		for _, m := range page.Messages {
			got = append(got, m.Channel)
		}
		from = page.Next
	}
	Equal(t, "the channels, on several pages", []any{got, pages > 1}, []any{want, true})
}

// Entry returns one with nothing but an ID and a state.
func Entry(id, state string) engine.Entry { return engine.Entry{ID: id, State: []byte(state)} }

func trackNeedsNoWaitAndKeepsItsOrder(t *testing.T, a, b *Node) {
	watcher, presence := b.Follow("chat", Presence), a.Engine.Presence
	for _, state := range counted("", 600) {
		presence.Track("chat", Entry("stays", state))
		presence.Track("chat", Entry("leaves", state))
		presence.Untrack("chat", "leaves")
	}
	presence.Untrack("chat", "never tracked")
	Equal(t, "the list on the same node", a.Listed("chat"), []string{"599"})

	presence.Track("chat", Entry("other", "1"))
	presence.Track("chat", Entry("stays", "2"))
	wait := presence.Track("chat", Entry("stays", "599"))
	Equal(t, "waiting, twice", []error{wait(), wait()}, []error{nil, nil})
	Equal(t, "the list elsewhere, after a change and its undoing", b.Listed("chat"), []string{"1", "599"})
	Eventually(t, "the watcher", watcher.Present, []string{"1", "599"})
}
