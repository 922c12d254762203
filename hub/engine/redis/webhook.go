package redis

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// webhookEvery is how often a node that announces looks for departures and for events to send.
const webhookEvery = 250 * time.Millisecond

// A webhook is one connection's part in announcing who joins and leaves, and its engine.Outbox.
// lua/track.lua counts the entries as it writes them, and one node at a time does the rest.
type webhook struct {
	conn   *connection
	filled chan struct{}

	// Owned by poll.
	rules  *rules // under which the entries were last written
	epoch  int64  // of the counts, or 0 before the first answer
	missed bool   // a gap is due
}

// startWebhook is called before the entries are first written.
func (c *connection) startWebhook(previous *connection) {
	// What this node told another server may have come after the gap of the first node to move.
	w := &webhook{conn: c, filled: make(chan struct{}, 1), rules: c.rules.Load(), missed: previous != nil && previous.peer != c.peer}
	c.every(webhookEvery, func() error {
		if c.current.Load() == c && c.checkWritable() == nil {
			w.poll()
		}
		return nil
	})
	c.tasks.Go(func() { engine.SendEvents(c.alive, w, w.filled, c.receiver) })
}

func (w *webhook) poll() {
	c := w.conn
	r, old := c.rules.Load(), w.rules
	if w.rules = r; (r.AnnouncesAny() || old.AnnouncesAny()) && !slices.Equal(r.Rules, old.Rules) {
		c.presence.rewrite(c) // ahead of the gap, so that whoever the backend then lists is counted
	}
	for more := r.AnnouncesAny(); more; {
		w.missed = c.announcesMore.Swap(false) || w.missed
		server := "" // only a new connection can have met a new one
		if w.epoch == 0 {
			server = c.server
		}
		reply, err := c.eval(departuresScript, webhookArgs(server, strconv.FormatBool(w.missed), microseconds(r.Grace), microseconds(nodeLease))...).AsIntSlice()
		if err != nil {
			if codeOf(err) != codeLapsed { // which is for the heartbeat to deal with
				c.logError(err)
			}
			return
		}
		if reply[0] != w.epoch {
			c.presence.rewrite(c)
		}
		if reply[1] > 0 && len(w.filled) == 0 {
			w.filled <- struct{}{}
		}
		w.epoch, w.missed, more = reply[0], false, reply[2] == 1
	}
}

func (w *webhook) Oldest() (events []engine.PresenceEvent) {
	if !w.conn.rules.Load().AnnouncesAny() {
		return nil
	}
	entries, err := w.conn.eval(oldestScript, webhookArgs()...).AsXRange()
	w.conn.logError(err)
	for _, entry := range entries {
		fields := entry.FieldValues
		millisecond, _, _ := strings.Cut(entry.ID, "-")
		events = append(events, engine.PresenceEvent{
			ID:   fields["node"] + "-" + entry.ID, // a stream's own ids may recur on another server
			Type: fields["type"], Channel: fields["channel"], User: fields["user"], Time: time.UnixMilli(int64(number(millisecond))).UTC(),
		})
	}
	return events
}

func (w *webhook) Remove(last engine.PresenceEvent, lost bool) {
	w.conn.logError(w.conn.eval(sentScript, webhookArgs(last.ID, strconv.FormatBool(lost))...).Error())
}

// webhookArgs puts the arguments that lua/webhook.lua reads before a script's own.
func webhookArgs(args ...string) []string {
	return append([]string{decimal(engine.EventBatch), decimal(engine.MaxEvents), decimal(engine.MaxAway)}, args...)
}

// recount returns what recount in lua/webhook.lua takes for a change, or "" if it is no concern of the webhook's.
// The caller holds p.mu.
func (p *presence) recount(change entryChange) string {
	announces := p.node.rules.Load().Announces(change.channel)
	if announces && change.entry != "" {
		if entry, _, _ := readEntry(change.entry); entry.User != "" {
			p.counted[change.entryKey] = true
			return "+" + entry.User
		}
	}
	switch {
	case !p.counted[change.entryKey]:
		return ""
	case announces:
		return "-"
	default:
		return "!"
	}
}
