package hub

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
	"github.com/sluice/sluice/hub/queue"
)

// lines writes "VIA CHANNEL PAYLOAD;" and bracketed puts those in "<SIZE:…>".
var (
	lines     = &Format{Message: appendLine}
	bracketed = &Format{Message: appendLine, Framing: queue.Framing{Batch: queue.NewBatch(func(dst []byte, size int) []byte { return fmt.Appendf(dst, "<%d:", size) }, nil, "|", ">")}}
)

func appendLine(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
	return append(append(append(append(dst, via.Text...), ' '), m.Channel...), ' '), m.Data, ";"
}

func newTestHub(t testing.TB, limits queue.Limits, rules ...engine.Rule) *Hub {
	h, err := New(Options{Engine: local.Start, Limits: limits, Retention: engine.Retention{Rules: rules}, Written: func(time.Duration) {},
		FrameSize: func(m *engine.Message) int { return len(m.Data) + 2*len(m.Channel) + 3 }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		h.Close()
		if left := fmt.Sprint(len(h.topics()), h.subscriptions.Load(), h.Stats().HeldBytes, len(h.watchers)); left != "0 0 0 0" {
			t.Errorf("topics, subscriptions, held bytes and watchers left behind: %s", left)
		}
	})
	return h
}

// A peer is a Subscriber whose socket is played by the test.
type peer struct {
	Subscriber
	Unmetered
	account           queue.Account
	wakes, gaps       atomic.Int32
	dropped, panicked atomic.Value
	gapFrame          []byte
	pieces            [64][]byte
}

func (p *peer) Wake(bool)                        { p.wakes.Add(1) }
func (p *peer) Account() queue.Account           { return p.account }
func (p *peer) Dropped(limit queue.Limit, _ int) { p.dropped.Store(limit) }
func (p *peer) Missed(engine.Name) []byte        { p.gaps.Add(1); return p.gapFrame }
func (p *peer) Panicked(value any)               { p.panicked.Store(value); p.Discard() }

// Subscribe takes the three steps at once.
func (p *peer) Subscribe(name engine.Name, options SubscribeOptions, reply func(Confirmation) []byte) error {
	pending, err := p.Prepare(name, options)
	if err == nil {
		pending.Join(Permit{})
		pending.Confirm(reply)
	}
	return err
}

var peers atomic.Int64

func newPeer(t testing.TB, h *Hub, format *Format) *peer {
	p := new(peer)
	h.Init(&p.Subscriber, strconv.FormatInt(peers.Add(1), 10), format, p, p)
	t.Cleanup(func() {
		p.Leave()
		p.Discard()
	})
	return p
}

func nameOf(text string) engine.Name {
	return engine.Name{Text: text, Pattern: strings.Contains(text, "*")}
}

func (p *peer) subscribe(t testing.TB, text string, options SubscribeOptions) *peer {
	if err := p.Subscribe(nameOf(text), options, func(Confirmation) []byte { return nil }); err != nil {
		t.Fatal(err)
	}
	p.take(0)
	return p
}

// take is a socket that accepts n bytes, and then refuses any more that it is offered.
func (p *peer) take(n int) string {
	var taken []byte
	p.SetStalled(false)
	for more := true; more; {
		offered := 0
		before := len(taken)
		for _, piece := range p.Unsent(p.pieces[:0], 64<<10) {
			offered += len(piece)
			taken = append(taken, piece[:min(len(piece), n-len(taken))]...)
		}
		if more = p.Sent(len(taken) - before); len(taken)-before < offered {
			p.SetStalled(true)
			break
		}
	}
	return string(taken)
}

func (p *peer) takeAll() string { return p.take(1 << 40) }

func publish(h *Hub, channel string, payloads ...string) (receivers int) {
	messages, results := make([]engine.Message, len(payloads)), make([]engine.Result, len(payloads))
	for i, payload := range payloads {
		messages[i] = engine.Message{Channel: channel, Data: []byte(payload)}
	}
	h.Publish(messages, results)
	return results[len(results)-1].Receivers
}

// stall queues the first byte of a backlog, which the socket refuses.
func (p *peer) stall() *peer {
	p.Send([]byte("!"))
	p.take(0)
	return p
}

// sized is a payload that makes a delivery of exactly that size on a one-letter channel.
func sized(bytes int) string { return strings.Repeat("x", bytes-len("a a ;")) }

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
