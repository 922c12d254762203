package redis

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/hub/engine"
)

// An entryChange sets an entry or, if that is empty, removes it. One with no key only marks a place in the queue.
type entryChange struct {
	entryKey
	entry   string
	result  *future // may be nil
	recount string  // for lua/webhook.lua; set by prepare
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
