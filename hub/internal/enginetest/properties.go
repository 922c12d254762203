package enginetest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// A race is one run of a property. Its seed fixes what each actor does, though not how they interleave.
type race struct {
	*testing.T
	nodes  [2]*Node
	seeds  *rand.Rand
	actors sync.WaitGroup
}

func runProperties(t *testing.T, deploy Deployment) {
	for name, property := range map[string]func(*race){
		"replay plus live is the published sequence":  func(r *race) { replayPlusLive(r, "log.race", true) },
		"or else an admitted gap":                     func(r *race) { replayPlusLive(r, "short.race", false) },
		"latest never goes backwards":                 latestNeverGoesBackwards,
		"history plus live has no hole and no repeat": historyPlusLive,
		"presence ends equal to the truth":            presenceEndsTrue,
		"every view adds up to the truth":             viewsEndTrue,
	} {
		for seed := range uint64(3) {
			t.Run(fmt.Sprintf("%s/seed %d", name, seed), func(t *testing.T) {
				t.Parallel()
				a, b := deploy(t, Rules)
				property(&race{T: t, nodes: [2]*Node{a, b}, seeds: rand.New(rand.NewPCG(seed, 0))})
			})
		}
	}
}

// An actor is one goroutine's source of random choices.
type actor struct {
	*rand.Rand
	race *race
}

func (r *race) spawn(count int, act func(a actor, index int)) {
	for index := range count {
		a := actor{rand.New(rand.NewPCG(r.seeds.Uint64(), 0)), r}
		r.actors.Go(func() { act(a, index) })
	}
}

func (a actor) node() *Node { return a.race.nodes[a.IntN(2)] }
func (a actor) pause()      { time.Sleep(time.Duration(a.IntN(2000)) * time.Microsecond) }

func (a actor) maybeStall(c *Client) {
	for _, stalled := range []bool{a.IntN(2) == 0, false} {
		c.Stall(stalled)
		a.pause()
	}
}

// replayPlusLive has readers hop between nodes with their last cursor, and compares each with one that stayed.
func replayPlusLive(r *race, channel string, mustRecover bool) {
	const publishers, batches, readers, hops = 3, 60, 4, 15
	reference, start := r.nodes[0].Follow(channel, Plain), r.nodes[1].Cursor(channel)
	sent := make([][]string, publishers)
	r.spawn(publishers, func(a actor, publisher int) {
		for batch := range batches {
			payloads := counted(fmt.Sprint(publisher, "-", batch, "-"), 1+a.IntN(4))
			a.node().Say(channel, payloads...)
			sent[publisher] = append(sent[publisher], payloads...)
			a.pause()
		}
	})
	visits := make([][]*Client, readers)
	r.spawn(readers, func(a actor, reader int) {
		for last := start; ; {
			c := a.node().Follow(channel, Since(last))
			if visits[reader] = append(visits[reader], c); len(visits[reader]) == hops {
				return
			}
			a.maybeStall(c)
			c.Close()
			for _, e := range c.Events() {
				last = e.Cursor
			}
			a.pause()
		}
	})
	r.actors.Wait()
	r.nodes[1].Say(channel, "end")
	last := []*Client{reference}
	for _, clients := range visits {
		last = append(last, clients[hops-1])
	}
	for _, c := range last {
		Eventually(r, "the last message", func() string { return c.Values()[channel] }, "end")
	}

	truth := reference.Payloads()
	for publisher, want := range sent {
		others := func(payload string) bool { return payload[:1] != strconv.Itoa(publisher) }
		Equal(r, "one publisher's messages", slices.DeleteFunc(slices.Clone(truth), others), want)
	}
	for _, clients := range visits {
		next, admitted := 0, false
		for _, c := range clients {
			for _, e := range c.Events() {
				if e.Type == "ok" {
					admitted = admitted || !*e.Recovered
					Equal(r, "an avoidable gap", admitted && mustRecover, false)
					continue
				}
				at := slices.Index(truth, e.Data)
				if at < next || at > next && !admitted {
					r.Fatalf("got a %s with message %d, %q, when %d was due", e.Type, at, e.Data, next)
				}
				next, admitted = at+1, false
			}
		}
	}
}

func latestNeverGoesBackwards(r *race) {
	const rounds, viewers = 120, 16
	channels, final := counted("value.race.", 4), map[string]string{}
	for _, channel := range channels {
		final[channel] = strconv.Itoa(rounds - 1)
	}
	r.spawn(len(channels), func(a actor, i int) {
		for _, value := range counted("", rounds) {
			a.node().Say(channels[i], value)
			a.pause()
		}
	})
	clients := make([]*Client, viewers)
	r.spawn(viewers, func(a actor, i int) {
		for range a.IntN(2 * rounds) {
			a.pause()
		}
		options := hub.SubscribeOptions{Latest: true, Interval: time.Duration(a.IntN(2)) * 5 * time.Millisecond}
		clients[i] = a.node().Follow("value.race.*", options)
		for range 10 {
			if a.maybeStall(clients[i]); a.IntN(5) == 0 {
				clients[i].Follow("value.race.*", options)
			}
		}
	})
	r.actors.Wait()
	for _, c := range clients {
		Eventually(r, "the final values", c.Values, final)
		NeverBackwards(r, c)
	}
}

// NeverBackwards checks a client whose channels each carry rising numbers.
func NeverBackwards(t testing.TB, c *Client) {
	t.Helper()
	highest := map[string]int{}
	for _, e := range c.Events("message") {
		value, _ := strconv.Atoi(e.Data)
		if value < highest[e.Channel] {
			t.Fatalf("%s went from %d to %d", e.Channel, highest[e.Channel], value)
		}
		highest[e.Channel] = value
	}
}

func presenceEndsTrue(r *race) {
	const members, steps, watchers = 8, 40, 8
	truths := make([]map[string]string, members)
	r.spawn(members, func(a actor, member int) {
		c, truth := a.node().Connect(), map[string]string{}
		for step := range steps {
			switch key := strconv.Itoa(a.IntN(3)); a.IntN(8) {
			case 0:
				c.Close()
				c, truth = a.node().Connect(), map[string]string{}
			case 1, 2:
				c.Untrack("chat", key)
				delete(truth, key)
			default:
				truth[key] = strconv.Itoa(member*steps + step)
				if err := c.Track("chat", engine.Entry{Key: key, State: []byte(truth[key])}, 0); err != nil {
					r.Error(err)
				}
			}
			a.pause()
		}
		truths[member] = truth
	})
	clients := make([]*Client, watchers)
	r.spawn(watchers, func(a actor, i int) {
		for range 1 + a.IntN(steps/2) {
			if clients[i] != nil {
				clients[i].Close()
			}
			clients[i] = a.node().Follow("chat", Presence)
			a.maybeStall(clients[i])
		}
	})
	r.actors.Wait()
	var want []string
	for _, truth := range truths {
		want = slices.AppendSeq(want, maps.Values(truth))
	}
	slices.Sort(want)
	for _, c := range append(clients, r.nodes[1].Follow("chat", Presence)) {
		Eventually(r, "who is present", c.Present, want)
	}
}
