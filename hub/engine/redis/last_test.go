//go:build unix

package redis

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/hub"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestOvertakenPlainMessagesKeepTheirPlace(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	keepers := redis.Proxy(nil)
	join(t, keepers.URL)
	join(t, keepers.URL)
	n, publish, want := join(t, redis.URL), publisher(t, redis), numbers(300)
	release := keepers.Hold() // so that the first two are overtaken for sure
	for _, channel := range []string{"log.a", "short.a"} {
		for i, payload := range want {
			if i%3 == 2 {
				n.Say(channel, payload)
				release()
			} else {
				publish(channel, payload)
			}
		}
	}
	Equal(t, "the history", n.Opening("log.a", History(1000)), strings.Join(want, " "))
	Equal(t, "some were overtaken", len(streamed(redis, "log.a")) < len(want), true)
	for _, limit := range []int{1, 4, 7} {
		var listed []string
		for list := (hub.HistoryList{}); listed == nil || list.Next.Channel != ""; {
			var err error
			list, err = n.History(hub.Unmetered{}, Name("log.a"), 1000, list.Next, limit)
			Equal(t, "the error, a gap and too many", []any{err, list.Gap, len(list.Messages) > max(limit, 3)}, []any{nil, false, false})
			for _, m := range list.Messages {
				listed = append(listed, string(m.Data))
			}
		}
		Equal(t, "as a list", listed, want)
	}
	Equal(t, "its end", n.Opening("log.a", History(5)), strings.Join(want[295:], " "))
	Equal(t, "a short one", n.Opening("short.a", History(1000)), "297 298 299")
	Equal(t, "what waits beside a short one", number(redis.CLI("ZCARD", own+"late:short.a")) < 3, true)
	Equal(t, "the newest", n.Opening("log.a", Latest), "299")

	for range 20 {
		publish("log.a", "plain")
		n.Delete("log.a")
	}
	Equal(t, "after a deletion", n.Opening("log.a", History(1000)), "")
	Equal(t, "what is left beside it", redis.CLI("EXISTS", own+"late:log.a"), "0")
}

func TestPlainMessagesLeaveNoHoleInAHistory(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, _ := join(t, redis.URL), join(t, redis.URL)
	publish := publisher(t, redis)
	stop := repeat(t, func(i int) { publish("log.a", strconv.Itoa(i)) })
	var readers []*Client
	for range 20 {
		readers = append(readers, n.Follow("log.*", History(100_000)))
	}
	want := numbers(stop())
	for _, c := range readers {
		Eventually(t, "the messages, apart from repeats", func() (first []string) {
			seen := map[string]bool{}
			for _, payload := range c.Payloads() {
				if !seen[payload] {
					first, seen[payload] = append(first, payload), true
				}
			}
			return first
		}, want)
	}
}

func TestDeletionBesideANodeOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("testdata/release-1.lua")
	Equal(t, "reading", err, nil)
	redis := redistest.Start(t)
	n, heard := join(t, redis.URL), listen(t, redis, prefix+"log.a")
	n.Say("log.a", "secret")
	n.Delete("log.a")
	<-heard
	line, payload, _ := strings.Cut(<-heard, "\n")
	Equal(t, "the envelope", []any{strings.HasPrefix(line, envelopeStart+"{"), payload}, []any{true, "null"})

	store, _, _ := strings.Cut(string(script), "-- Publishes and stores")
	Equal(t, "the value that it opens with", redis.CLI("EVAL", store+"return 'seq ' .. newest('log.a') .. '.'", "0", own, "released", "", "3600000", "0", "0"), "seq .")
	redis.CLI("EVAL", string(script), "0", own, "released", "", "3600000", "0", "0", envelopeStart, prefix+"log.a", "log.a", "100", "3600000000", "new", "", viaSluice, "")
	Equal(t, "once it has published", n.Opening("log.a", History(9)), "new")
}
