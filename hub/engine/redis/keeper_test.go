//go:build unix

package redis

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestPlainValuesOpenADashboard(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	keeper, _, other, publish := join(t, redis.URL), join(t, redis.URL), join(t, redis.URL), publisher(t, redis)
	Equal(t, "patterns, which only the keepers hold", redis.CLI("PUBLISH", prefix+"value.a", "0"), "2")
	keeper.Say("value.a", "1")
	start := other.Cursor("value.a")
	publish("value.a", "2")
	other.Follow("value.a", Latest).Expect("2")
	publish("value.a", "3")
	publish("log.a", "4")
	publish("log.exempt", "not kept")

	viewer := join(t, redis.URL).Follow("*", Latest)
	viewer.Expect("4", "3")
	Equal(t, "its cursor", viewer.Events("message")[0].Cursor, "")
	Equal(t, "gaps", len(viewer.Events("gap")), 0)
	Equal(t, "since", other.Replay("value.a", start), Lost)
}

// Each value is followed at once by a newcomer, who is too late to get it live and may be too early to find it stored.
func TestNewcomersEndOnTheFinalValue(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	nodes, publish := []*Node{join(t, redis.URL), join(t, redis.URL)}, publisher(t, redis)
	var channels sync.WaitGroup
	for seed := range uint64(4) {
		channels.Go(func() {
			random, channel, value := rand.New(rand.NewPCG(seed, 0)), "value."+decimal(seed), 0
			for range 60 {
				for range 1 + random.IntN(3) {
					if value++; random.IntN(3) == 0 {
						nodes[random.IntN(2)].Say(channel, strconv.Itoa(value))
					} else {
						publish(channel, strconv.Itoa(value))
					}
				}
				c := nodes[random.IntN(2)].Follow([]string{channel, channel + "*"}[random.IntN(2)], Latest)
				Eventually(t, channel, c.Values, map[string]string{channel: strconv.Itoa(value)})
				NeverBackwards(t, c)
				c.Close()
			}
		})
	}
	channels.Wait()
}

func TestSessionsShareTheKeepersPattern(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, publish := join(t, redis.URL), publisher(t, redis)
	c := n.Follow("value.*", Plain)
	publish("value.a", "1")
	c.Expect("1")
	c.Close()
	publish("value.a", "2")
	n.Follow("value.a", Latest).Expect("2")
}

func TestLatePlainValueDoesNotReplaceANewerOne(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	slow := redis.Proxy(nil)
	join(t, slow.URL)
	join(t, slow.URL)
	other, publish := join(t, redis.URL), publisher(t, redis)
	for _, channel := range []string{"value.a", "log.a"} {
		start := other.Cursor(channel)
		release := slow.Hold()
		publish(channel, "older")
		other.Say(channel, "newer")
		release()
		other.Follow(channel, Latest).Expect("newer")
		Equal(t, "a cursor from before both", other.Replay(channel, start), Lost)
	}
}

func TestKeeperIsReplaced(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *Node, *redistest.Proxy){
		"when it closes":      func(_ *testing.T, n *Node, _ *redistest.Proxy) { n.Close() },
		"when it goes silent": func(_ *testing.T, _ *Node, w *redistest.Proxy) { w.Hold() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			path, publish := redis.Proxy(nil), publisher(t, redis)
			first, second := join(t, path.URL), join(t, redis.URL)
			publish("value.before", "1")
			second.Follow("value.before", Latest).Expect("1")

			lose(t, first, path)
			viewer := second.Follow("value.before", Latest)
			Eventually(t, "stored by the second", func() string {
				publish("value.after", "2")
				return redis.CLI("EXISTS", own+"stream:value.after")
			}, "1")
			viewer.Expect("1")
		})
	}
}
