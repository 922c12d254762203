package redis

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

const (
	// presenceRefresh is how often a node writes all its entries again. That renews
	// their keys, which lua/presence.lua lets live much longer, and restores any that were evicted.
	presenceRefresh = time.Minute
	// presenceRepair is how often at most it does so when it knows that Redis's copy may differ.
	presenceRepair = 3 * time.Second
	// presencePage is about how many entries one call reads. Each may have engine.MaxState bytes.
	presencePage = 128
)

// presence implements engine.Presence. It holds this node's entries, and Redis a copy under the connection's lease.
// This file reads presence, and track.go writes it.
type presence struct {
	node  *node
	dirty atomic.Bool // Redis's copy may differ

	mu      sync.Mutex
	wanted  map[entryKey]string       // each a storedEntry
	written map[entryKey]writtenEntry // all that Redis may hold
	counted map[entryKey]bool         // those that Redis may count for the webhook
	conn    *connection               // the newest, which gets the changes; nil before the first
}

type entryKey struct{ channel, id string }

// A writtenEntry is the last that Redis has confirmed. It is zero if Redis or the watchers may have something else.
type writtenEntry struct {
	entry string
	at    uint64 // when it last changed, by Redis's clock
}

// A storedEntry has its state as a string, which keeps it byte for byte.
type storedEntry struct {
	At        uint64 `json:"at,omitempty"` // put in by lua/track.lua
	ID        string `json:"id"`
	Session   string `json:"session"`
	User      string `json:"user,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"`
	Key       string `json:"key,omitempty"`
	State     string `json:"state"`
}

// readEntry reports false for anything that could not have come from Track.
func readEntry(text string) (entry engine.Entry, at uint64, ok bool) {
	var s storedEntry
	if !fromJSON(text, &s) || len(s.State) > engine.MaxState || !json.Valid([]byte(s.State)) {
		return engine.Entry{}, 0, false
	}
	return engine.Entry{ID: s.ID, Session: s.Session, User: s.User, Anonymous: s.Anonymous, Key: s.Key, State: []byte(s.State)}, s.At, s.ID != ""
}

func (p *presence) Watch(channel string) error {
	c, _, err := p.node.connectedFor(engine.Name{Text: channel})
	if err != nil {
		return err
	}
	if err = c.await(c.subscriptions.acquire(c.presenceChannel(channel))); err != nil {
		p.Unwatch(channel)
	}
	return err
}

func (p *presence) Unwatch(channel string) {
	p.node.subscriptions.release(p.node.presenceChannel(channel))
}

// onChange reads "+" and an entry, or "-" and an id.
func (p *presence) onChange(channel, message string) {
	if id, gone := strings.CutPrefix(message, "-"); gone {
		p.node.receiver.PresenceChanged(channel, strings.ToValidUTF8(id, ""), nil)
	} else if entry, _, ok := readEntry(strings.TrimPrefix(message, "+")); ok {
		p.node.receiver.PresenceChanged(channel, entry.ID, &entry)
	}
}

// connectedAndWritten returns once Redis has this node's earlier changes, so that a read cannot show what it has just untracked.
func (p *presence) connectedAndWritten(channel string) (*connection, error) {
	c, _, err := p.node.connectedFor(engine.Name{Text: channel})
	if err != nil {
		return nil, err
	}
	return c, c.awaitEntryChanges()
}

func (p *presence) List(channel string) ([]engine.Entry, error) {
	c, err := p.connectedAndWritten(channel)
	if err != nil {
		return nil, err
	}
	type datedEntry struct {
		engine.Entry
		at uint64
	}
	found := map[string]datedEntry{} // a scan may give an entry twice
	for cursor, more := "0", true; more; more = cursor != "0" {
		page, err := c.readPage(func() rueidis.RedisResult {
			return c.eval(listScript, channel, strconv.FormatBool(c.heartbeatErr.Load() == nil), cursor, decimal(presencePage))
		})
		if err != nil {
			return nil, err
		}
		for _, text := range page[1:] {
			if entry, at, ok := readEntry(text); ok {
				found[entry.ID] = datedEntry{entry, at}
			}
		}
		cursor = page[0]
	}
	entries := make([]engine.Entry, 0, len(found))
	for _, e := range slices.SortedFunc(maps.Values(found), func(a, b datedEntry) int { return cmp.Compare(a.at, b.at) }) {
		entries = append(entries, e.Entry)
	}
	return entries, c.settle()
}

// relistSoon follows an eviction: a node that dies while its lease is evicted is never announced as gone.
// The delay lets the other nodes write their entries again.
func (c *connection) relistSoon() {
	if !c.relistDue.Swap(true) {
		time.AfterFunc(nodeLease, func() {
			c.relistDue.Store(false)
			c.afterDispatch(c.receiver.PresenceDoubted)
		})
	}
}

func (p *presence) Settle(channel string) error {
	c, err := p.connectedAndWritten(channel)
	if err != nil {
		return err
	}
	return c.settle()
}
