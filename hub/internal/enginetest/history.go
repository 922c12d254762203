package enginetest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

func historyOpensWithTheLastMessages(t *testing.T, a, b *Node) {
	a.Say("log.b", "b1", "b2", "b3")
	a.Say("log.a", "a1")
	a.Say("short.a", "1", "2", "3", "4")
	for _, c := range []struct {
		name  string
		count int
		want  string
	}{{"log.b", 2, "b2 b3"}, {"log.*", 2, "a1 b2 b3"}, {"*.a", 1_000_000, "a1 2 3 4"}, {"log.none", 5, ""}, {"chat", 5, ""}, {"chat*", 5, ""}} {
		Equal(t, c.name, b.Opening(c.name, History(c.count)), c.want)
	}
	c := b.Connect()
	Equal(t, "the reply's cursor", c.Follow("log.a", History(5)).Cursor, "")
	a.Say("log.a", "a2")
	Eventually(t, "then live", c.Story, "a1 synced a2")
}

func emptyHistoryGivesACursor(t *testing.T, a, b *Node) {
	c := b.Connect()
	cursor := c.Follow("log.a", History(1)).Cursor
	c.Close()
	a.Say("log.a", "1", "2")
	Equal(t, "from it", b.Opening("log.a", hub.SubscribeOptions{History: 1, Since: &cursor}), "1 2")
}

// behindOnHistory returns a stalled reader of log.*, whose history has not come to log.z.
func behindOnHistory(a, b *Node, count int) *Client {
	for _, channel := range counted("log.a", 100) {
		a.Say(channel, "0"+strings.Repeat(" ", 20<<10))
	}
	a.Say("log.z", "0")
	return stalledInHistory(b, "log.*", History(count))
}

// storyOfZ waits for the last of so many messages, and returns the gaps and the runs of log.z, as in "1-4 gap 4-4".
func storyOfZ(c *Client, last int) string {
	c.Stall(false)
	Eventually(c.node.t, "the last message", func() string { return strings.TrimSpace(c.Values()["log.z"]) }, strconv.Itoa(last))
	c.AwaitSynced(1)
	var words []string
	from, to := 0, -2
	for _, e := range c.Events("message", "gap", "dropped") {
		switch value, _ := strconv.Atoi(strings.TrimSpace(e.Data)); {
		case e.Type != "message":
			words, to = append(words, e.Type), -2
		case e.Channel != "log.z":
		case value == to+1:
			words[len(words)-1], to = fmt.Sprint(from, "-", value), value
		default:
			words, from, to = append(words, fmt.Sprint(value, "-", value)), value, value
		}
	}
	return strings.Join(words, " ")
}

func givenUpMessagesAreMadeUpOrTold(t *testing.T, a, b *Node) {
	b.SetLimits(queue.Limits{Buffer: queue.BufferLimit{Hard: 1 << 20}})
	long, short := behindOnHistory(a, b, 1000), stalledInHistory(b, "log.*", History(1))
	for value := 1; value <= 40; value++ {
		b.Say("log.z", strconv.Itoa(value)+strings.Repeat(" ", 10<<10))
	}
	Equal(t, "a history that goes back to them", storyOfZ(long, 40), "0-40")
	story := storyOfZ(short, 40)
	Equal(t, "one that does not: "+story, strings.HasPrefix(story, "gap ") && strings.Count(story, " ") == 1, true)
}

func newOptionsLoseNoHeldMessage(t *testing.T, a, b *Node) {
	again, plain := behindOnHistory(a, b, 1), stalledInHistory(b, "log.*", History(1))
	b.Say("log.z", "1", "2", "3")
	again.Follow("log.*", History(2))
	plain.Follow("log.*", Synced(Plain))
	b.Say("log.z", "4")
	Equal(t, "with a history", storyOfZ(again, 4), "1-4")
	Equal(t, "without", storyOfZ(plain, 4), "gap 4-4")
}

func historyYieldsToSince(t *testing.T, a, b *Node) {
	a.Say("log.a", "1", "2")
	start := a.Cursor("log.a")
	since := func(cursor string) hub.SubscribeOptions { return hub.SubscribeOptions{History: 2, Since: &cursor} }
	Equal(t, "with nothing missed", b.Opening("log.a", since(start)), "")
	a.Say("log.a", "3")
	Equal(t, "with one missed", b.Opening("log.a", since(start)), "3")
	Equal(t, "with a bad cursor", b.Opening("log.a", since("garbled")), "2 3")
	many := counted("", 2000)
	a.Say("log.a", many...)
	Equal(t, "with pages missed", b.Opening("log.a", since(start)), "3 "+strings.Join(many, " "))
}

func longHistoryIsPaged(t *testing.T, a, b *Node) {
	tokens, large := counted("", 8000), strings.Repeat("x", engine.PageBytes+1)
	a.Say("log.a", "first")
	a.Say("log.answer", tokens...)
	a.Say("log.large", large, large, large, "small")
	a.Say("log.z", "last")
	for _, count := range []int{3, 5000, 8000, 9000} {
		want := slices.Concat([]string{"first"}, tokens[max(len(tokens)-count, 0):], slices.Repeat([]string{large}, min(count-1, 3)), []string{"small", "last"})
		Equal(t, fmt.Sprint("the last ", count), b.Opening("log.*", History(count)), strings.Join(want, " "))
	}
	for from := (engine.Place{Channel: "log.answer"}); from.Channel == "log.answer"; {
		page, err := b.Engine.History.Last(Name("log.answer"), 5000, from)
		Equal(t, "the error", err, nil)
		Equal(t, "the page is small", len(page.Messages) <= engine.PageBytes/engine.MessageOverhead, true)
		from = engine.Place{Channel: page.Next, Bookmark: page.Within}
	}
}

func historyIsListed(t *testing.T, a, b *Node) {
	tokens := counted("", 4000)
	a.Say("log.a", "1", "2", "3")
	a.Say("log.b", tokens...)
	a.Say("log.c", "4")
	var got []string
	for list, limit := (hub.HistoryList{}), 2; got == nil || list.Next.Channel != ""; limit = 700 {
		var err error
		list, err = b.History(hub.Unmetered{}, Name("log.*"), 3500, list.Next, limit)
		Equal(t, "the error, a gap and too many", []any{err, list.Gap, len(list.Messages) > limit}, []any{nil, false, false})
		for _, m := range list.Messages {
			got = append(got, string(m.Data))
		}
	}
	Equal(t, "the list", got, slices.Concat([]string{"1", "2", "3"}, tokens[500:], []string{"4"}))
}

// stalledInHistory returns a reader whose socket has taken nothing, and whose first page is in its queue.
func stalledInHistory(n *Node, name string, options hub.SubscribeOptions) *Client {
	c := n.Connect()
	c.Stall(true)
	c.Follow(name, options)
	c.Stall(true) // as a writer says when it is refused
	return c
}

func trimmedHistoryOpensAgain(t *testing.T, a, b *Node) {
	for _, n := range []*Node{a, b} {
		n.Retain(engine.Retention{Rules: []engine.Rule{{Match: "log.*", Keep: 3000, TTL: time.Hour}}})
	}
	tokens := counted("", 9000)
	a.Say("log.a", tokens[:3000]...)
	c := stalledInHistory(b, "log.a", History(3000))
	b.Say("log.a", tokens[3000:]...)
	c.Stall(false)
	c.AwaitSynced(1)
	before, after, _ := strings.Cut(c.Story(), " gap ")
	Equal(t, "before the gap", strings.Fields(before), tokens[:len(strings.Fields(before))])
	Equal(t, "after it", strings.HasSuffix(after, strings.Join(tokens[6000:], " ")+" synced"), true)
	Equal(t, "with what was held before that", strings.HasSuffix(strings.Join(tokens, " ")+" synced", after), true)
}

func slowReaderGetsThroughAHistory(t *testing.T, a, b *Node) {
	const hard, rounds = 256 << 10, 30
	channels, padding := counted("log.", 200), strings.Repeat(" ", 200)
	publish := func(round int, channels ...string) {
		var batch []engine.Message
		for _, channel := range channels {
			batch = append(batch, Message(channel, strconv.Itoa(round)+padding))
		}
		b.Send(batch...)
	}
	for round := range rounds {
		publish(round, channels...)
	}
	b.SetLimits(queue.Limits{Buffer: queue.BufferLimit{Hard: hard}})
	c := stalledInHistory(b, "log.*", History(3*rounds))
	late := channels[50:100] // by name, these are far from the first
	for round := rounds; round < 3*rounds; round++ {
		publish(round, late...)
	}
	Equal(t, "a stalled reader holds little", b.Stats().HeldBytes < hard, true)
	c.Stall(false)
	c.AwaitSynced(1)
	got := byChannel(c.Events("message"))
	for _, channel := range channels {
		values, end := got[channel], rounds
		if slices.Contains(late, channel) {
			end = 3 * rounds
		}
		Equal(t, channel, values, sequence(0, end))
	}
	Equal(t, "gaps and drops", len(c.Events("gap", "dropped")), 0)
	c.Close()
	Eventually(t, "what is held", func() int64 { return b.Stats().HeldBytes }, 0)
}

func byChannel(events []Event) map[string][]int {
	values := map[string][]int{}
	for _, e := range events {
		value, _ := strconv.Atoi(strings.TrimSpace(e.Data))
		values[e.Channel] = append(values[e.Channel], value)
	}
	return values
}

func sequence(from, to int) (values []int) {
	for ; from < to; from++ {
		values = append(values, from)
	}
	return values
}

func syncedFollowsEveryOpening(t *testing.T, a, b *Node) {
	start := a.Cursor("log.a")
	a.Say("log.a", "1", "2")
	for _, c := range []struct {
		options      hub.SubscribeOptions
		first, again string
	}{
		{Plain, "", ""}, {Latest, "2 ", "2 "}, {hub.SubscribeOptions{Snapshot: true}, "2 ", "2 "}, {Since(start), "1 2 ", ""}, {Since("garbled"), "", ""},
		{History(5), "1 2 ", "1 2 "}, {hub.SubscribeOptions{History: 5, Interval: time.Hour}, "1 2 ", "1 2 "},
		{hub.SubscribeOptions{History: 1, Since: &start}, "1 2 ", "2 "}, {Presence, "presence ", "presence "},
	} {
		reader := b.Follow("log.a", Synced(c.options))
		Eventually(t, "at first", reader.Story, c.first+"synced")
		b.receiver.Gap(engine.Name{})
		Eventually(t, "after a gap", reader.Story, c.first+"synced gap "+c.again+"synced")
		reader.Close()
	}
	both := strings.Fields(b.Opening("log.a", hub.SubscribeOptions{Latest: true, Presence: true}))
	slices.Sort(both)
	Equal(t, "a value and a list", both, []string{"2", "presence"})
	Equal(t, "no values", b.Opening("value.*", Latest), "")
}

func storedMessagesHaveAnAge(t *testing.T, a, b *Node) {
	const pause = 300 * time.Millisecond
	start, began := a.Cursor("log.a"), time.Now()
	a.Say("log.a", "old")
	time.Sleep(pause)
	for _, options := range []hub.SubscribeOptions{Latest, Since(start), History(1)} {
		c := b.Follow("log.a", options)
		c.Expect("old")
		if e := c.Events("message")[0]; !e.Stored || e.Age < pause || e.Age > time.Since(began) {
			t.Errorf("a message of %v ago: %+v", time.Since(began), e)
		}
	}
}

func deletionIsNotHidden(t *testing.T, a, b *Node) {
	live, start := b.Follow("*", Plain), a.Cursor("log.a")
	a.Say("log.a", "1")
	seen := a.Cursor("log.a")
	a.Say("log.b", "other")
	a.Delete("log.a")
	a.Delete("chat")
	Eventually(t, "live", live.Story, "1 other deleted deleted")
	Equal(t, "from before a deleted message", b.Replay("log.a", start), Lost)
	Equal(t, "from just before the deletion", b.Opening("log.a", Since(seen)), "deleted")
	for _, options := range []hub.SubscribeOptions{Latest, History(1), History(9)} {
		Equal(t, "what is kept", b.Opening("log.*", options), "other")
	}
	a.Send(Message("log.a", "2"), engine.Message{Channel: "log.a", Data: []byte(engine.Null), Deleted: true}, Message("log.a", "3"), Message("log.a", "4"))
	Equal(t, "after one in a batch", b.Opening("log.a", History(9)), "3 4")
}

func deletionIsTheLastValue(t *testing.T, a, b *Node) {
	var batch []engine.Message
	for _, channel := range counted("value.", 3000) {
		batch = append(batch, Message(channel, strings.Repeat("1", 200)))
	}
	a.Send(append(batch, Message("value.z", "old"))...)
	var viewers []*Client
	for _, options := range []hub.SubscribeOptions{Latest, {Interval: 20 * time.Millisecond}, {Latest: true, History: 5}, {History: 5}} {
		viewers = append(viewers, stalledInHistory(b, "value.*", Synced(options)))
	}
	b.Say("value.z", "newer")
	b.Delete("value.z")
	for _, c := range viewers {
		c.Stall(false)
		c.AwaitSynced(1)
		Eventually(t, "the last value", func() string { return c.Values()["value.z"] }, engine.Null)
		Equal(t, "channels", len(c.Values()), 3001)
	}
}

// historyPlusLive opens histories of several pages while their channels grow and are trimmed.
func historyPlusLive(r *race) {
	const rounds, readers = 60, 12
	channels, padding := slices.Concat(counted("log.race.", 3), counted("short.race.", 3)), strings.Repeat(" ", 3000)
	batch := func(channel string, round int) (messages []engine.Message) {
		for _, value := range sequence(3*round, 3*round+3) {
			messages = append(messages, Message(channel, strconv.Itoa(value)+padding))
		}
		return messages
	}
	for _, channel := range channels {
		r.nodes[0].Send(batch(channel, 0)...)
	}
	r.spawn(len(channels), func(a actor, i int) {
		for round := 1; round < rounds; round++ {
			a.node().Send(batch(channels[i], round)...)
			a.pause()
		}
	})
	clients, asked := make([]*Client, readers), make([]hub.SubscribeOptions, readers)
	r.spawn(readers, func(a actor, i int) {
		for range a.IntN(rounds) {
			a.pause()
		}
		asked[i] = History([]int{1, 3, 100, 1000}[a.IntN(4)])
		asked[i].Latest, asked[i].Interval = i%3 > 0, time.Duration(i%3/2)*5*time.Millisecond
		clients[i] = a.node().Follow("*.race.*", asked[i])
		for range 10 {
			a.maybeStall(clients[i])
		}
	})
	r.actors.Wait()
	for i, c := range clients {
		c.AwaitSynced(1)
		for _, channel := range channels {
			Eventually(r, "the last message", func() string { return strings.TrimSpace(c.Values()[channel]) }, strconv.Itoa(3*rounds-1))
		}
		Equal(r, "gaps", len(c.Events("gap")), 0)
		for channel, values := range byChannel(c.Events("message")) {
			if asked[i].Latest {
				Equal(r, channel+" rises", values, slices.Compact(slices.Sorted(slices.Values(values))))
				continue
			}
			Equal(r, channel, values, sequence(values[0], 3*rounds))
			wanted := min(asked[i].History, 3*rounds)
			if strings.HasPrefix(channel, "short.") {
				wanted = min(wanted, 3)
			}
			Equal(r, channel+" goes back far enough", len(values) >= wanted, true)
		}
	}
}
