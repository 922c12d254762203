//go:build unix

package redis

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestAKeyOfTheWrongTypeFailsOnlyItsOwnMessages(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	c, start := n.Follow("log.*", Plain), n.Cursor("log.b")
	redis.CLI("SET", own+"stream:log.bad", "text")
	var errs []error
	for _, result := range n.Try(Message("log.a", "1"), Message("log.bad", "x"), Message("log.b", "2"), Message("log.bad", "y")) {
		errs = append(errs, result.Err)
	}
	const refusal = "unavailable: a key of Sluice's in Redis holds another type"
	Equal(t, "the errors", fmt.Sprint(errs), "[<nil> "+refusal+" <nil> "+refusal+"]")
	c.Expect("1", "2")
	Equal(t, "the replay", n.Replay("log.b", start), "2")

	redis.CLI("DEL", own+"stream:log.bad")
	n.Say("log.bad", "3")
	c.Expect("1", "2", "3")
}

func TestAKeyOfTheWrongTypeDoesNotStopTheKeeper(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	var log logtest.Buffer
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix, Logger: slog.New(slog.NewTextHandler(&log, nil))}), Rules)
	redis.CLI("SET", own+"stream:log.bad", "text")
	redis.CLI("EVAL", "for _, channel in ipairs(ARGV) do redis.call('PUBLISH', channel, 'plain') end", "0", prefix+"log.a", prefix+"log.bad", prefix+"log.c")
	n.Follow("log.a", Latest).Expect("plain")
	n.Follow("log.c", Latest).Expect("plain")
	Equal(t, "a script has failed", strings.Contains(log.String(), "WRONGTYPE"), false)
}

func TestAKeyOfTheWrongTypeIsEvictedLikeAnyOther(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{Rules: Rules.Rules, MaxChannels: 1})
	n.Say("log.bad", "1")
	redis.CLI("SET", own+"stream:log.bad", "text")
	n.Say("log.a", "2")
	Equal(t, "the channels", redis.CLI("ZRANGE", own+"kept:names", "0", "-1"), "log.a")
}

// The index shows that the key is Sluice's, and looking at each would slow every publish.
func TestAStreamThatWasOverwrittenBeginsAgain(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	for _, channel := range []string{"log.a", "value.a"} {
		for _, size := range []string{"", "200 1024"} { // as this release leaves it, and as the first does
			cursor := n.Cursor(channel)
			n.Say(channel, "1")
			if redis.CLI("SET", own+"stream:"+channel, "text"); size != "" {
				redis.CLI("HSET", own+"kept:sizes", channel, size)
			}
			n.Say(channel, "2")
			Equal(t, "the replay", n.Replay(channel, cursor), Lost)
			n.Follow(channel, Latest).Expect("2")
		}
	}
}
