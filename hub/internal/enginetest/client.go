package enginetest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// An Event is one frame, as a Client reads it.
type Event struct {
	Type      string // "ok", "message", "gap", "synced", "presence" or "dropped"
	Via       engine.Name
	Channel   string
	Data      string `json:"-"`
	Size      int
	JSON      bool
	From      string
	Anonymous bool
	Cursor    string
	Deleted   bool
	Stored    bool
	Age       time.Duration
	Recovered *bool
	Presence  *hub.PresenceChange
}

// A frame is an Event in JSON, a newline, the payload and a newline.
func (e Event) head() []byte {
	line, _ := json.Marshal(e)
	return append(line, '\n')
}

func (e Event) frame() []byte { return append(e.head(), '\n') }

func cursor(p engine.Position, channel string) string {
	if p.Epoch == 0 {
		return ""
	}
	return string(p.AppendCursor(nil, channel))
}

var format = &hub.Format{
	Message: func(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
		e := Event{Type: "message", Via: via, Channel: m.Channel, Size: len(m.Data), JSON: m.JSON,
			From: m.From, Anonymous: m.Anonymous, Cursor: cursor(m.Position, m.Channel), Deleted: m.Deleted, Stored: m.Stored, Age: m.Age}
		return append(dst, e.head()...), m.Data, "\n"
	},
	Presence: func(change *hub.PresenceChange) []byte { return Event{Type: "presence", Presence: change}.frame() },
}

// A Client is a session whose socket is a list of events.
type Client struct {
	hub.Subscriber
	hub.Unmetered
	node  *Node
	woken chan struct{}
	Close func()

	mu      sync.Mutex
	stalled bool
	unread  []byte
	events  []Event
}

// Connect adds a session, which ends with the test at the latest.
func (n *Node) Connect() *Client {
	c := &Client{node: n, woken: make(chan struct{}, 1)}
	n.Init(&c.Subscriber, rand.Text(), format, c, c)
	closed := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			select {
			case <-c.woken:
				for c.write() {
				}
			case <-closed:
				return
			}
		}
	})
	c.Close = sync.OnceFunc(func() {
		c.Leave()
		c.Discard()
		close(closed)
		writer.Wait()
	})
	n.t.Cleanup(c.Close)
	return c
}

// Wake implements queue.Writer.
func (c *Client) Wake(bool) {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

// Account implements hub.Client.
func (c *Client) Account() queue.Account { return queue.Account{Name: c.ID()} }

// Missed implements hub.Client.
func (c *Client) Missed(name engine.Name) []byte { return Event{Type: "gap", Via: name}.frame() }

// Panicked implements hub.Client.
func (c *Client) Panicked(value any) { panic(value) }

// Track sets an entry, and waits for the engine.
func (c *Client) Track(channel string, entry engine.Entry, ttl time.Duration) error {
	wait, err := c.Subscriber.Track(channel, entry, ttl, hub.Permit{})
	if err != nil {
		return err
	}
	return wait()
}

// Dropped implements hub.Client.
func (c *Client) Dropped(limit queue.Limit, _ int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, Event{Type: "dropped", Data: string(limit)})
}

func (c *Client) write() (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stalled {
		return false
	}
	written := 0
	for _, piece := range c.Unsent(make([][]byte, 0, 64), 64<<10) {
		c.unread, written = append(c.unread, piece...), written+len(piece)
	}
	for {
		var e Event
		line, after, whole := bytes.Cut(c.unread, []byte("\n"))
		if !whole {
			break
		}
		if err := json.Unmarshal(line, &e); err != nil {
			c.node.t.Errorf("a torn frame, %q: %v", line, err)
		}
		if len(after) <= e.Size {
			break
		}
		e.Data, c.unread = string(after[:e.Size]), after[e.Size+1:]
		c.events = append(c.events, e)
	}
	return c.Sent(written)
}

// Stall makes the socket refuse bytes, or take them again.
func (c *Client) Stall(stalled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = stalled
	c.SetStalled(stalled)
	c.Wake(true)
}

// Try subscribes, and returns the reply that it has queued.
func (c *Client) Try(name engine.Name, options hub.SubscribeOptions) (ok Event, err error) {
	if err := c.node.Allows(name); err != nil {
		return ok, err
	}
	pending, err := c.Prepare(name, options)
	if err != nil {
		return ok, err
	}
	pending.Join(hub.Permit{})
	pending.Confirm(func(confirmation hub.Confirmation) []byte {
		ok = Event{Type: "ok", Via: name, Cursor: cursor(confirmation.Position, name.Text), Recovered: confirmation.Recovered}
		return ok.frame()
	})
	return ok, err
}

// Follow is Try for a subscription that must succeed. A name with a * in it is a pattern.
func (c *Client) Follow(name string, options hub.SubscribeOptions) Event {
	c.node.t.Helper()
	ok, err := c.Try(Name(name), options)
	if err != nil {
		c.node.t.Errorf("subscribing to %s: %v", name, err)
	}
	return ok
}

// Events returns those read so far, of the given types or of all.
func (c *Client) Events(types ...string) []Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.events), func(e Event) bool { return len(types) > 0 && !slices.Contains(types, e.Type) })
}

// Payloads returns the data of the messages read so far.
func (c *Client) Payloads() (payloads []string) {
	for _, e := range c.Events("message") {
		payloads = append(payloads, e.Data)
	}
	return payloads
}

// Expect waits until the payloads read so far are exactly these.
func (c *Client) Expect(payloads ...string) {
	c.node.t.Helper()
	Eventually(c.node.t, "the payloads", c.Payloads, payloads)
}

// Story returns what has been read, apart from replies: the payloads, and the types of other events, joined by spaces.
func (c *Client) Story() string {
	var words []string
	for _, e := range c.Events("message", "gap", "synced", "presence", "dropped") {
		switch {
		case e.Deleted:
			words = append(words, "deleted")
		case e.Type == "message":
			words = append(words, e.Data)
		default:
			words = append(words, e.Type)
		}
	}
	return strings.Join(words, " ")
}

// AwaitSynced waits for so many synced events in all.
func (c *Client) AwaitSynced(count int) {
	c.node.t.Helper()
	Eventually(c.node.t, "synced events", func() int { return len(c.Events("synced")) }, count)
}

// Values returns the last payload of each channel.
func (c *Client) Values() map[string]string {
	values := map[string]string{}
	for _, e := range c.Events("message") {
		values[e.Channel] = e.Data
	}
	return values
}

// Present returns the states in the presence list that the events add up to, sorted.
func (c *Client) Present() []string {
	states := map[string]string{}
	for _, e := range c.Events("presence") {
		if e.Presence.Reset {
			clear(states)
		}
		for _, entry := range e.Presence.Set {
			states[entry.ID] = string(entry.State)
		}
		for _, id := range e.Presence.Gone {
			delete(states, id)
		}
	}
	return slices.Sorted(maps.Values(states))
}
