//go:build unix

package redis

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/redistest"
)

var payload = strings.Repeat("x", 100)

// A sink is subscribers whose sockets take everything, served by one writer that copies the bytes as a kernel would.
type sink struct {
	woken chan *listener
	bytes atomic.Int64
}

type listener struct {
	hub.Unmetered
	hub.Subscriber
	sink *sink
}

func (l *listener) Wake(bool)               { l.sink.woken <- l }
func (*listener) Account() queue.Account    { return queue.Account{} }
func (*listener) Dropped(queue.Limit, int)  { panic("a listener was dropped") }
func (*listener) Missed(engine.Name) []byte { return nil }
func (*listener) Panicked(value any)        { panic(value) }

var payloadOnly = &hub.Format{Message: func(dst []byte, m *engine.Message, _ engine.Name) ([]byte, []byte, string) { return dst, m.Data, "" }}

func newSink(b *testing.B) *sink {
	a := &sink{woken: make(chan *listener, 1<<16)}
	var writer sync.WaitGroup
	writer.Go(func() {
		pieces, buffer := make([][]byte, 0, 1024), make([]byte, 0, 64<<10)
		for l := range a.woken {
			for more := true; more; more = l.Sent(len(buffer)) {
				buffer = buffer[:0]
				for _, piece := range l.Unsent(pieces, cap(buffer)) {
					buffer = append(buffer, piece...)
				}
				a.bytes.Add(int64(len(buffer)))
			}
		}
	})
	b.Cleanup(func() {
		close(a.woken)
		writer.Wait()
	})
	return a
}

func (a *sink) add(b *testing.B, n *Node, name string, options hub.SubscribeOptions) (leave func()) {
	l := &listener{sink: a}
	n.Init(&l.Subscriber, "", payloadOnly, l, l)
	pending, err := l.Prepare(Name(name), options)
	Equal(b, "subscribing", err, nil)
	pending.Join(hub.Permit{})
	pending.Confirm(func(hub.Confirmation) []byte { return nil })
	return l.Leave
}

func (a *sink) waitFor(deliveries int) {
	for a.bytes.Load() < int64(deliveries*len(payload)) {
		time.Sleep(100 * time.Microsecond)
	}
}

// BenchmarkBroadcast sends one message to 1,000 subscribers. It has no sockets, which favours the hub that stands alone.
func BenchmarkBroadcast(b *testing.B) {
	const subscribers, batch = 1000, 256
	measure := func(b *testing.B, n *Node, publishBatch func()) {
		a, sent := newSink(b), 0
		for range subscribers {
			b.Cleanup(a.add(b, n, "chat", Plain))
		}
		for ; b.Loop(); sent += batch {
			publishBatch()
			a.waitFor((sent - 16*batch) * subscribers)
		}
		a.waitFor(sent * subscribers)
		b.ReportMetric(float64(sent*subscribers)/b.Elapsed().Seconds(), "deliveries/s")
	}
	b.Run("alone", func(b *testing.B) {
		n, payloads := Start(b, local.Start, engine.Retention{}), slices.Repeat([]string{payload}, batch)
		measure(b, n, func() { n.Say("chat", payloads...) })
	})
	b.Run("plain PUBLISH", func(b *testing.B) {
		redis := redistest.Start(b)
		client := backend(b, redis)
		commands := slices.Repeat([]rueidis.Completed{client.B().Publish().Channel(prefix + "chat").Message(payload).Build().Pin()}, batch)
		measure(b, join(b, redis.URL), func() { client.DoMulti(context.Background(), commands...) })
	})
}

func BenchmarkPublish(b *testing.B) {
	for name, channel := range map[string]func(int) string{
		"not kept":            func(int) string { return "chat" },
		"one kept channel":    func(int) string { return "short.a" },
		"1,000 kept channels": func(i int) string { return "short." + strconv.Itoa(i) },
		"1,000 values":        func(i int) string { return "value." + strconv.Itoa(i) },
	} {
		b.Run(name, func(b *testing.B) {
			n, batch := join(b, redistest.Start(b).URL), make([]engine.Message, 1000)
			for i := range batch {
				batch[i] = engine.Message{Channel: channel(i), Data: []byte(payload), From: "alice"}
			}
			for b.Loop() {
				n.Send(batch...)
			}
			b.ReportMetric(float64(b.N*len(batch))/b.Elapsed().Seconds(), "messages/s")
		})
	}
}

func BenchmarkPublishBesidePatterns(b *testing.B) {
	BenchmarkBesidePatterns(b, func(b *testing.B) *Node { return join(b, redistest.Start(b).URL) })
}

// BenchmarkPlainPublish has a backend publish to 100 channels that are kept.
func BenchmarkPlainPublish(b *testing.B) {
	for _, kind := range []string{"value.", "short."} {
		for _, nodes := range []int{1, 2} {
			b.Run(kind+"* with "+strconv.Itoa(nodes), func(b *testing.B) {
				redis := redistest.Start(b)
				client := backend(b, redis)
				for range nodes {
					join(b, redis.URL)
				}
				commands := make([]rueidis.Completed, 100)
				for i := range commands {
					commands[i] = client.B().Publish().Channel(prefix + kind + strconv.Itoa(i)).Message(payload).Build().Pin()
				}
				for b.Loop() {
					client.DoMulti(context.Background(), commands...)
				}
				b.ReportMetric(float64(b.N*len(commands))/b.Elapsed().Seconds(), "messages/s")
			})
		}
	}
}

// BenchmarkSnapshot opens latest subscriptions among 100,000 channels.
func BenchmarkSnapshot(b *testing.B) {
	redis := redistest.Start(b)
	n, publish := join(b, redis.URL), make([]engine.Message, 100_000)
	for i := range publish {
		publish[i] = Message("value."+strconv.Itoa(i), payload)
	}
	n.Send(publish...)
	_, used, _ := strings.Cut(redis.CLI("INFO", "memory"), "used_memory:")
	for _, c := range []struct {
		pattern string
		values  int
	}{{"value.*", len(publish)}, {"value.9999*", 11}} {
		b.Run(strconv.Itoa(c.values)+" values", func(b *testing.B) {
			a := newSink(b)
			for total := c.values; b.Loop(); total += c.values {
				leave := a.add(b, n, c.pattern, Latest)
				a.waitFor(total)
				leave()
			}
			b.ReportMetric(float64(number(strings.Fields(used)[0]))/float64(len(publish)), "Redis-B/channel")
		})
	}
}
