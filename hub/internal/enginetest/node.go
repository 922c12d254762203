// Package enginetest is the one suite that every engine.Engine must pass, and the hubs and sessions that it drives.
package enginetest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// timeout is generous, since only a failing test spends it.
const timeout = 30 * time.Second

// MaxPayload is the limit of every Node.
const MaxPayload = 1 << 20

// Options of the commonest subscriptions.
var (
	Plain    = hub.SubscribeOptions{}
	Latest   = hub.SubscribeOptions{Latest: true}
	Presence = hub.SubscribeOptions{Presence: true}
)

// Since returns the options that catch up from a cursor.
func Since(cursor string) hub.SubscribeOptions { return hub.SubscribeOptions{Since: &cursor} }

// Synced returns the options with a synced event.
func Synced(options hub.SubscribeOptions) hub.SubscribeOptions {
	options.Synced = Event{Type: "synced"}.frame()
	return options
}

// History returns the options that open with so many messages of each channel, and then synced.
func History(count int) hub.SubscribeOptions { return Synced(hub.SubscribeOptions{History: count}) }

// Rules keep one value of the channels "value.*", and a history of "log.*" and "short.*".
var Rules = engine.Retention{Rules: []engine.Rule{
	{Match: "value.*", Keep: 1, TTL: time.Hour},
	{Match: "log.exempt"},
	{Match: "log.*", Keep: 100_000, TTL: time.Hour},
	{Match: "short.*", Keep: 3, TTL: time.Hour},
}}

// A Node is a hub that closes with its test at the latest.
type Node struct {
	*hub.Hub
	Engine engine.Engine // the hub's own
	Close  func()

	t        testing.TB
	receiver engine.Receiver
	mu       sync.Mutex
	revoked  []engine.Revocation
}

// Start runs a hub on an engine.
func Start(t testing.TB, start engine.Start, retention engine.Retention) *Node {
	t.Helper()
	n := &Node{t: t}
	var err error
	n.Hub, err = hub.New(hub.Options{
		Engine: func(receiver engine.Receiver) (_ engine.Engine, err error) {
			n.receiver = receiver
			n.Engine, err = start(receiver)
			return n.Engine, err
		},
		Retention: retention,
		Answer:    n.answer,
		Limits:    queue.Limits{Buffer: queue.BufferLimit{Hard: 32 << 20}, MaxPayload: MaxPayload},
		FrameSize: func(m *engine.Message) int { return len(m.Data) + 1024 },
		Written:   func(time.Duration) {},
		Revoked: func(revocation engine.Revocation) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.revoked = append(n.revoked, revocation)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	n.Close = sync.OnceFunc(n.Hub.Close)
	t.Cleanup(n.Close)
	return n
}

// Knows reports whether the node has been told of a revocation.
func (n *Node) Knows(revocation engine.Revocation) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.revoked, revocation)
}

// Try publishes one batch.
func (n *Node) Try(messages ...engine.Message) []engine.Result {
	results := make([]engine.Result, len(messages))
	n.Publish(messages, results)
	return results
}

// Send is Try for messages that must be accepted. It returns their numbers of receivers.
func (n *Node) Send(messages ...engine.Message) (receivers []int) {
	n.t.Helper()
	for _, result := range n.Try(messages...) {
		if receivers = append(receivers, result.Receivers); result.Err != nil {
			n.t.Errorf("publishing: %v", result.Err)
		}
	}
	return receivers
}

// Say sends payloads to one channel.
func (n *Node) Say(channel string, payloads ...string) {
	n.t.Helper()
	messages := make([]engine.Message, len(payloads))
	for i, payload := range payloads {
		messages[i] = Message(channel, payload)
	}
	n.Send(messages...)
}

// Delete deletes a channel.
func (n *Node) Delete(channel string) {
	n.t.Helper()
	n.Send(engine.Message{Channel: channel, Data: []byte(engine.Null), Deleted: true})
}

// Opening returns the Story of a new subscription, up to its synced.
func (n *Node) Opening(name string, options hub.SubscribeOptions) string {
	n.t.Helper()
	c := n.Follow(name, Synced(options))
	defer c.Close()
	c.AwaitSynced(1)
	return strings.TrimSpace(strings.TrimSuffix(c.Story(), "synced"))
}

// Follow connects a client with one subscription.
func (n *Node) Follow(name string, options hub.SubscribeOptions) *Client {
	n.t.Helper()
	c := n.Connect()
	c.Follow(name, options)
	return c
}

// Cursor returns the present of a kept channel.
func (n *Node) Cursor(channel string) string {
	n.t.Helper()
	c := n.Connect()
	defer c.Close()
	return c.Follow(channel, Plain).Cursor
}

// Replay returns the payloads that a cursor recovers, joined by spaces, or Lost.
func (n *Node) Replay(channel, cursor string) string {
	n.t.Helper()
	c := n.Connect()
	defer c.Close()
	recovered := c.Follow(channel, Since(cursor)).Recovered
	Eventually(n.t, "the queue is empty", c.Empty, true)
	if recovered == nil || !*recovered {
		c.Expect()
		return Lost
	}
	return strings.Join(c.Payloads(), " ")
}

// Listed returns the states of a channel's entries, in the engine's order.
func (n *Node) Listed(channel string) (states []string) {
	n.t.Helper()
	entries, err := n.Presence(channel)
	Equal(n.t, "listing", err, nil)
	for _, entry := range entries {
		states = append(states, string(entry.State))
	}
	return states
}

// Lost is what Replay returns for recovered: false.
const Lost = "(not recovered)"

// Message returns one with nothing but a channel and a payload.
func Message(channel, payload string) engine.Message {
	return engine.Message{Channel: channel, Data: []byte(payload)}
}

// Name takes a text with a * in it for a pattern.
func Name(text string) engine.Name {
	return engine.Name{Text: text, Pattern: strings.Contains(text, "*")}
}

// Equal fails the test at once unless the values are deeply equal.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.2000s, want %.2000s", what, show(got), show(want))
	}
}

// Eventually waits until get returns the wanted value.
func Eventually[T any](t testing.TB, what string, get func() T, want T) {
	t.Helper()
	got := get()
	for deadline, pause := time.Now().Add(timeout), time.Millisecond; !reflect.DeepEqual(got, want) && time.Now().Before(deadline); got = get() {
		time.Sleep(pause)
		pause = min(2*pause, 50*time.Millisecond)
	}
	Equal(t, what, got, want)
}

func show(value any) string { return fmt.Sprintf("%+v", value) }
