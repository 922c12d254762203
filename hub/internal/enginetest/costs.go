package enginetest

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// RunCosts holds every engine to the same counts and bytes. It measures the whole process, so its test must not be parallel.
func RunCosts(t *testing.T, deploy Deployment) {
	for name, test := range map[string]func(*testing.T, *Node, *Node){
		"a payload is held once":                  payloadIsHeldOnce,
		"other patterns cost a publish no memory": otherPatternsCostAPublishNoMemory,
		"Newest says how much it scanned":         newestSaysHowMuchItScanned,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := deploy(t, Rules)
			test(t, a, b)
		})
	}
}

func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool outlasts the first
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func atMost(t *testing.T, what string, got, limit int) {
	t.Helper()
	if t.Logf("%s: %d", what, got); got > limit {
		t.Errorf("%s: got %d, want %d at most", what, got, limit)
	}
}

func payloadIsHeldOnce(t *testing.T, a, b *Node) {
	const patterns, size = 256, 900 << 10
	m := Message(strings.Repeat("c", patterns), strings.Repeat("x", size))
	for length := range patterns {
		c := b.Follow(m.Channel[:length]+"*", Plain)
		Eventually(t, "the reply is read", c.Empty, true)
		c.Stall(true)
	}
	before := liveBytes()
	allocated := allocatedBy(func() {
		a.Send(m)
		Eventually(t, "deliveries", func() uint64 { return b.Stats().Delivered }, patterns)
	})
	atMost(t, "bytes allocated", allocated, 8*size) // each step between two nodes makes a copy
	// The last delivery is counted before the node lets go of what it read.
	held := liveBytes() - before
	for deadline := time.Now().Add(timeout); held > 2*size && time.Now().Before(deadline); {
		held = liveBytes() - before
	}
	atMost(t, "bytes held", held, 2*size)
	runtime.KeepAlive(m)
}

// FollowUsers subscribes to "user:N:*" for so many users, as their sessions would.
func (n *Node) FollowUsers(count int) []*Client {
	clients := make([]*Client, 50)
	var subscribing sync.WaitGroup
	for first := range clients {
		c := n.Connect()
		clients[first] = c
		subscribing.Go(func() {
			for user := first; user < count; user += len(clients) {
				c.Follow(fmt.Sprintf("user:%d:*", user), Plain)
			}
		})
	}
	subscribing.Wait()
	return clients
}

func otherPatternsCostAPublishNoMemory(t *testing.T, a, _ *Node) {
	batch := slices.Repeat([]engine.Message{Message("user:7:inbox", "x"), Message("chat", "x")}, 2000)
	// The readers allocate too, so all of their work on the batch is measured, and none on their replies.
	var readers []*Client
	awaitReaders := func() {
		for _, c := range readers {
			Eventually(t, "all is read", c.Empty, true)
		}
	}
	cost := func(patterns int) int {
		readers = append(readers, a.FollowUsers(patterns)...)
		awaitReaders()
		return allocatedBy(func() { a.Send(batch...); awaitReaders() })
	}
	few := cost(100)
	atMost(t, "bytes allocated beside 10,000 patterns", cost(10_000), 3*few) // the one that matches has two subscribers by then
}

func newestSaysHowMuchItScanned(t *testing.T, a, b *Node) {
	channels := counted("value.", 10)
	for _, channel := range append(channels, "log.elsewhere") {
		a.Say(channel, "x")
	}
	page, err := b.Engine.History.Newest(Name("value.*z"), "")
	Equal(t, "messages, bytes scanned and the error", []any{len(page.Messages), page.Scanned, err}, []any{0, len(strings.Join(channels, "")), nil})
}

// BenchmarkBesidePatterns publishes to a channel that none of a node's patterns matches.
func BenchmarkBesidePatterns(b *testing.B, start func(*testing.B) *Node) {
	for _, patterns := range []int{100, 100_000} {
		b.Run(fmt.Sprint(patterns), func(b *testing.B) {
			n, batch := start(b), slices.Repeat([]engine.Message{Message("chat", strings.Repeat("x", 100))}, 100)
			n.FollowUsers(patterns)
			for b.Loop() {
				n.Send(batch...)
			}
			b.ReportMetric(float64(b.N*len(batch))/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
