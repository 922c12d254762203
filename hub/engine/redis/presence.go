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

// An entryChange sets an entry or, if that is empty, removes it. One with no key only marks a place in the queue.
type entryChange struct {
	entryKey
	entry   string
	result  *future // may be nil
	recount string  // for lua/webhook.lua; set by prepare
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

func (p *presence) Track(channel string, entry engine.Entry) (wait func() error) {
	if err := p.node.Check(engine.Name{Text: channel}); err != nil {
		return func() error { return err }
	}
	stored := storedEntry{ID: entry.ID, Session: entry.Session, User: entry.User, Anonymous: entry.Anonymous, Key: entry.Key, State: string(entry.State)}
	change := entryChange{entryKey: entryKey{channel, entry.ID}, entry: toJSON(stored), result: newFuture()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted[change.entryKey] = change.entry
	c := p.node.current.Load()
	// An entry that is reported as failed is left to the next rewrite, so that no watcher sees it before it is undone.
	if err := c.checkWritable(); err != nil {
		p.dirty.Store(true)
		return func() error { return err }
	}
	c.entryChanges.put(change, 0)
	return func() error { return c.await(change.result) }
}

func (p *presence) Untrack(channel, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.wanted, entryKey{channel, id}); p.conn != nil {
		p.conn.entryChanges.put(entryChange{entryKey: entryKey{channel, id}}, 0)
	}
}

// rewrite queues whatever makes Redis's copy match, under the connection's lease.
func (p *presence) rewrite(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = c
	p.dirty.Store(false)
	for key := range p.written {
		if p.wanted[key] == "" {
			c.entryChanges.put(entryChange{entryKey: key}, 0)
		}
	}
	for key, entry := range p.wanted {
		c.entryChanges.put(entryChange{entryKey: key, entry: entry}, 0)
	}
}

// awaitEntryChanges returns once Redis has taken or refused all that are queued.
func (c *connection) awaitEntryChanges() error {
	reached := newFuture()
	c.entryChanges.put(entryChange{result: reached}, 0)
	_ = c.await(reached) // a refusal concerns only the callers of Track
	return c.checkAlive()
}

func (c *connection) sendEntryChanges(changes []entryChange) {
	for batch := range slices.Chunk(changes, pipelineLength) {
		var failure error
		if needed, args := c.presence.prepare(batch); len(needed) > 0 {
			times, err := c.eval(trackScript, args...).AsStrSlice()
			if codeOf(err) == codeLapsed && c.await(c.requestHeartbeat()) == nil {
				times, err = c.eval(trackScript, args...).AsStrSlice()
			}
			c.logError(err)
			c.presence.record(needed, times, err)
			failure = c.translate(err)
		}
		for _, change := range batch {
			change.result.finish(failure)
		}
	}
}

// prepare returns the changes that Redis needs, and their arguments for lua/track.lua. It leaves out the removal of
// an entry that was never written. An unchanged entry goes with its old time, and so keeps its place in the list.
func (p *presence) prepare(batch []entryChange) (needed []entryChange, args []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	args = webhookArgs()
	earlier := map[entryKey]bool{} // in this batch
	for _, change := range batch {
		last, written := p.written[change.entryKey]
		if change.entry == "" && !written && !earlier[change.entryKey] {
			continue
		}
		if change.entry != last.entry || earlier[change.entryKey] {
			last.at = 0
		}
		earlier[change.entryKey] = true
		change.recount = p.recount(change)
		needed, args = append(needed, change), append(args, change.channel, change.id, change.entry, decimal(last.at), change.recount)
	}
	return needed, args
}

// record notes what Redis holds after some changes.
func (p *presence) record(changes []entryChange, times []string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.dirty.Store(true)
	}
	for i, change := range changes {
		if strings.HasPrefix(change.recount, "+") {
			p.counted[change.entryKey] = true // again, if it follows a removal
		} else if err == nil {
			delete(p.counted, change.entryKey)
		}
		switch _, written := p.written[change.entryKey]; {
		case err == nil && change.entry == "":
			delete(p.written, change.entryKey)
		case err == nil:
			p.written[change.entryKey] = writtenEntry{change.entry, number(times[i])}
		case written && change.entry == "", // watchers may have been told that it is gone
			!written && !refusesWrites(err): // the script may have got this far
			p.written[change.entryKey] = writtenEntry{}
		}
	}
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

func (p *presence) List(channel string) ([]engine.Entry, error) {
	c, _, err := p.node.connectedFor(engine.Name{Text: channel})
	if err == nil {
		err = c.awaitEntryChanges() // the list must not hold what this node has just untracked
	}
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
	c, _, err := p.node.connectedFor(engine.Name{Text: channel})
	if err == nil {
		err = c.awaitEntryChanges()
	}
	if err != nil {
		return err
	}
	return c.settle()
}
