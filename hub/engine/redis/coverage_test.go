//go:build unix

package redis

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestOverlappingPatternsDoNotMultiplyWhatRedisSends(t *testing.T) {
	t.Parallel()
	for _, allowed := range [][]string{nil, {"other.*", "chat.*"}} {
		redis := redistest.Start(t)
		n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix, Channels: allowed}), engine.Retention{})
		channel := "chat." + strings.Repeat("a", 40)
		copiesFromRedis := func() int {
			copies, _ := strconv.Atoi(redis.CLI("PUBLISH", prefix+channel, "x"))
			return copies
		}

		c, matching := n.Connect(), 0
		for length := len(channel); length >= len("chat."); length-- {
			for _, end := range []string{"*", "**", "*a", "*b"} {
				pattern := channel[:length] + end
				if c.Follow(pattern, hub.SubscribeOptions{}); glob.Match(pattern, channel) {
					matching++
				}
			}
		}
		Equal(t, "copies from Redis", copiesFromRedis(), 1)
		n.Say(channel, "y")
		Eventually(t, "deliveries", func() string { return strings.Join(c.Payloads(), "") }, strings.Repeat("x", matching)+strings.Repeat("y", matching))

		c.Leave()
		Eventually(t, "copies once the session has left", copiesFromRedis, 0)
	}
}

func TestManyPatternsShareAFewCovers(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{})
	copies := func(channel string) string { return redis.CLI("PUBLISH", prefix+channel, "x") }
	n.Follow("status.*.cpu", Plain)
	n.FollowUsers(10_000)
	Equal(t, "patterns in Redis are bounded", number(redis.CLI("PUBSUB", "NUMPAT")) <= maxCovers, true)
	Equal(t, "copies", []string{copies("user:77:a"), copies("chat"), copies("status.a.cpu"), copies("status.a.disk")}, []string{"1", "0", "1", "1"})

	everything := n.Follow("*", Plain)
	Equal(t, "patterns beside a star", redis.CLI("PUBSUB", "NUMPAT"), "1")
	everything.Close()
	Eventually(t, "copies of what nobody wants any more", func() string { return copies("chat") }, "0")
}

// Identical messages follow one another, so only the subscriptions that bring them tell them from copies.
func TestEachMessageComesOnceWhileCoversChange(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{})
	publish, done := publisher(t, redis), make(chan struct{})
	readers := map[string]*Client{}
	for _, name := range []string{"room.a.1", "room.a.1*", "room.b.?*"} {
		readers[name] = n.Follow(name, Plain)
	}
	var churn sync.WaitGroup
	for seed := range uint64(3) {
		churn.Go(func() {
			random, c := rand.New(rand.NewPCG(seed, 0)), n.Connect()
			for names := []string{"*", "r*", "room.*", "room.a*", "room.a.*", "room.b*", "*1", "room.b.1", "room.a.12"}; ; {
				select {
				case <-done:
					return
				default:
					name := names[random.IntN(len(names))]
					c.Follow(name, Plain)
					c.Unsubscribe(Name(name))
				}
			}
		})
	}
	want, random := map[string][]string{}, rand.New(rand.NewPCG(9, 0))
	for i := 0; i < 500 || calls(redis, "punsubscribe") < 100; {
		for end := i + 100; i < end; i++ {
			channel, payload := []string{"room.a.1", "room.a.12", "room.b.1"}[random.IntN(3)], strconv.Itoa(i/4)
			for range 1 + random.IntN(4) {
				publish(channel, payload)
				for name := range readers {
					if glob.Match(name, channel) {
						want[name] = append(want[name], payload)
					}
				}
			}
		}
	}
	close(done)
	churn.Wait()
	for name, c := range readers {
		c.Expect(want[name]...)
		Equal(t, "gaps", len(c.Events("gap")), 0)
	}
}

func TestCoversStayWithinTheACL(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	allow := func(patterns ...string) {
		rules := []string{"ACL", "SETUSER", "default", "resetchannels", "&app:__sluice__:*"}
		for _, pattern := range patterns {
			rules = append(rules, "&app:"+pattern)
		}
		redis.CLI(rules...)
	}
	listed := []string{"a.*", "b.*.x", "b.*.y"}
	allow(listed...)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: "app:"}), engine.Retention{})
	wide, inner, x, y := n.Follow("a.*", Plain), n.Follow("a.1*", Plain), n.Follow("b.*.x", Plain), n.Follow("b.*.y", Plain)
	wide.Close()
	for _, name := range []string{"*", "b.*", "c*"} {
		_, err := n.Connect().Try(Name(name), Plain)
		Equal(t, fmt.Sprint(name, ": ", err), errors.Is(err, engine.ErrForbidden), true)
	}
	rounds := 0
	expectAll := func() {
		t.Helper()
		rounds++
		for channel, c := range map[string]*Client{"a.1": inner, "b.1.x": x, "b.1.y": y} {
			n.Say(channel, "m")
			c.Expect(slices.Repeat([]string{"m"}, rounds)...)
		}
	}
	expectAll()

	// Redis closes a connection whose subscriptions it no longer allows.
	allow(listed[:2]...)
	waitGaps(t, y, 1)
	allow(listed...)
	waitGaps(t, y, 2)
	expectAll()
	Equal(t, "gaps of those that were covered all along", []int{len(inner.Events("gap")), len(x.Events("gap"))}, []int{1, 1})

	redis.CLI("ACL", "SETUSER", "default", "&app:*")
	Eventually(t, "under the widest", func() error { _, err := n.Connect().Try(Name("c*"), Plain); return err }, nil)
	expectAll()
}
