//go:build unix

package redis

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestMaxKeptMemoryCountsWhatRedisSpends(t *testing.T) {
	t.Parallel()
	const channels = 300
	for name, c := range map[string]struct {
		keep, writes int
		budget       int64
		cheap        bool // 100,000 such channels must fit in the default of 256 MB
	}{
		"one value":                            {1, 1, 0, true},
		"a changing value":                     {1, 12, 1 << 20, true},
		"a changing value, with room to spare": {1, 12, 0, false},
		"a young history":                      {100, 3, 0, true},
		"a full history":                       {3, 14, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{Rules: []engine.Rule{{Match: "*", Keep: c.keep, TTL: time.Hour}}, MaxMemory: c.budget})
			// Redis packs a value whenever it renews its expiry, once a minute. A counter that is ahead of the clock stays within one.
			redis.CLI("HSET", own+"kept", "seq", decimal(time.Now().Add(10*time.Minute).Truncate(time.Minute).Add(time.Second).UnixMicro()))
			round := make([]engine.Message, channels)
			for range c.writes {
				for i := range round {
					round[i] = Message(fmt.Sprint("metrics.host-", i), strings.Repeat("x", 200))
				}
				n.Send(round...)
			}
			counted := number(redis.CLI("HGET", own+"kept", "memory")) / channels
			n.Close()

			used := func() uint64 {
				return number(regexp.MustCompile(`used_memory:(\d+)`).FindStringSubmatch(redis.CLI("INFO", "memory"))[1])
			}
			Eventually(t, "the node has gone", func() bool { return strings.Contains(redis.CLI("CLIENT", "LIST"), "name=sluice") }, false)
			used() // a command's first run takes memory
			full := used()
			redis.CLI("FLUSHALL", "SYNC")
			spent := (full - used()) / channels
			t.Logf("for each channel, %d bytes are counted and %d spent", counted, spent)
			Equal(t, "the count is neither too low nor double", counted >= spent && counted < 2*spent, true)
			Equal(t, "cheap", counted*100_000 <= 256<<20, c.cheap)
		})
	}
}

// The flood's oldest channel lies behind more channels of another rule than one script looks at.
func TestRoomIsMadeBehindManyChannelsOfAnotherRule(t *testing.T) {
	t.Parallel()
	const quiet, bound = 1000, 2500
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{Rules: Rules.Rules, MaxChannels: bound})
	n.Say("log.first", "")
	sayToEach(n, "value.", quiet)
	sayToEach(n, "log.", bound)
	Equal(t, "channels", number(redis.CLI("ZCARD", own+"kept:ages")), bound)
	Equal(t, "those of the other rule", countKept(redis, "value."), quiet)
}

func sayToEach(n *Node, prefix string, channels int) {
	batch := make([]engine.Message, channels)
	for i := range batch {
		batch[i] = Message(fmt.Sprint(prefix, i), "1")
	}
	n.Send(batch...)
}

func countKept(redis *redistest.Server, prefix string) int {
	return int(number(redis.CLI("ZLEXCOUNT", own+"kept:names", "["+prefix, "("+prefix+"~")))
}

func TestPackingKeepsGroupsAndTheirReaders(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, stream := join(t, redis.URL), own+"stream:value.a"
	redis.CLI("XGROUP", "CREATE", stream, "billing", "0", "MKSTREAM")
	for _, value := range []string{"first", "second"} {
		read := make(chan string, 1)
		go func() {
			read <- redis.CLI("XREADGROUP", "GROUP", "billing", "worker", "BLOCK", "20000", "STREAMS", stream, ">")
		}()
		Eventually(t, "a reader waits", func() bool { return strings.Contains(redis.CLI("INFO", "clients"), "blocked_clients:1") }, true)
		n.Say("value.a", value)
		Equal(t, "it reads "+value, strings.Contains(<-read, "data\n"+value), true)
	}
	Equal(t, "pending", strings.Fields(redis.CLI("XPENDING", stream, "billing"))[0], "2")
	Equal(t, "the stream never expires", redis.CLI("PTTL", stream) == "-1", false)
}
