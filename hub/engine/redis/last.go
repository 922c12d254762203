package redis

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/hub/engine"
)

// maxStreamBytes bounds the whole streams of one page's channels, whose last messages may be larger than their average.
const maxStreamBytes = 16 * engine.PageBytes

// A lastReader reads one page of Last.
type lastReader struct {
	*connection
	storeState
	page  engine.Values
	short bool // a channel has given fewer messages than were wanted
}

// A keptChannel is one that a page is to read.
type keptChannel struct {
	name          string
	count, length int    // wanted, and in its stream
	oldest        uint64 // the first Seq that has not expired
	hasLate       bool   // some plain messages are stored beside its stream; see readLate
}

// Last asks a script only how much to read. The entries come by plain commands, at a fraction of a script's cost.
func (h history) Last(name engine.Name, count int, from engine.Place) (engine.Values, error) {
	c, rules, err := h.connectedFor(name)
	if err != nil {
		return engine.Values{}, err
	}
	ttl := rules.longestTTL(name)
	if ttl == 0 {
		return engine.Values{Broken: from.Midway()}, nil
	}
	// Any page may be the first that some reader's subscription precedes.
	if err := c.await(c.barriers.requestKeepers()); err != nil {
		return engine.Values{}, err
	}
	r := &lastReader{connection: c, storeState: storeState{allStored: c.barriers.allStored.Load()}}
	names, err := c.matching(rules, name, from.Channel, &r.page)
	switch inside := from.Seq != 0; {
	case err != nil || len(names) == 0 && from.Channel != "" && !inside:
		return r.page, err
	case inside && !slices.Contains(names, from.Channel):
		return engine.Values{Next: from.Channel, Broken: from.Midway()}, nil
	case inside && len(names) > 1:
		names, r.page.Next = names[:1], names[1]
	}
	channels, large, err := r.measure(rules, names, count)
	switch {
	case err != nil:
	case from.Seq != 0 || large:
		err = r.readLarge(channels[0], from.Bookmark)
	default:
		err = r.readSmall(channels)
	}
	if err != nil {
		return engine.Values{}, err
	}
	c.flagIfIncomplete(&r.page, name, r.short, r.storeState, ttl)
	return r.page, c.settle()
}

// measure returns the channels that fit in a page, or one that is too large for it.
func (r *lastReader) measure(rules *rules, names []string, count int) (channels []keptChannel, large bool, err error) {
	args := append([]string{decimal(count), decimal(engine.PageBytes), decimal(maxStreamBytes), strconv.FormatBool(r.allStored)}, names...)
	var reply []string
	if r.present, reply, err = r.read(sizesScript, rules, args...); err != nil {
		return nil, false, err
	}
	r.resetSeq, r.freshFrom = number(reply[0]), number(reply[1])
	for fields := range slices.Chunk(reply[3:], 2) {
		name := names[len(channels)]
		rule := rules.ruleFor(name)
		channels = append(channels, keptChannel{name: name, count: min(count, rule.Keep), length: int(number(fields[0])),
			oldest: r.present.Seq + 1 - min(uint64(rule.TTL.Microseconds()), r.present.Seq), hasLate: fields[1] == "1"})
	}
	if len(channels) < len(names) {
		r.page.Next = names[len(channels)]
	}
	return channels, reply[2] == "true", nil
}

func (r *lastReader) readSmall(channels []keptChannel) error {
	streams, err := r.readNewest(channels, r.present)
	for i := 0; err == nil && i < len(channels); i++ {
		err = r.addWhole(channels[i], streams[i])
	}
	return err
}

// readLarge finds where the last messages begin, which may take several pages without any, and then goes forwards.
func (r *lastReader) readLarge(channel keptChannel, from engine.Bookmark) error {
	var entries []streamEntry
	var more bool
	var err error
	if from.Midway() || from.Seq == 0 && channel.length <= channel.count {
		// The last one given is read again: while it is there, nothing after it has been trimmed.
		entries, more, err = r.readRange(channel.name, false, max(from.Seq, channel.oldest), 0, engine.PageBytes, r.present)
	} else {
		back := cmp.Or(from.Back, channel.count)
		if entries, more, err = r.readRange(channel.name, true, channel.oldest, from.Seq, back, r.present); err == nil && more {
			r.page.Next, r.page.Within = channel.name, engine.Bookmark{Seq: entries[0].seq, Back: back - len(entries) + 1}
			return nil
		}
		if more = from.Seq != 0; more && len(entries) == 0 { // they have been trimmed meanwhile
			r.page.Next = channel.name
			return err
		}
	}
	switch {
	case err != nil:
		return err
	case more:
		r.page.Next, r.page.Within = channel.name, engine.Bookmark{Seq: entries[len(entries)-1].seq}
	case !from.Midway():
		return r.addWhole(channel, entries)
	}
	switch {
	case !from.Midway():
		entries = withoutDeletion(entries)
	case len(entries) > 0 && entries[0].seq == from.Seq:
		entries = entries[1:]
	default:
		r.page.Broken = len(entries) == 0 || entries[0].prev > from.Seq && !entries[0].Deleted
	}
	return r.add(channel, entries)
}

// addWhole is given entries that reach to the channel's newest.
func (r *lastReader) addWhole(channel keptChannel, entries []streamEntry) error {
	before := len(r.page.Messages)
	if len(entries) > 0 {
		newest := entries[len(entries)-1].seq
		if newest < r.resetSeq && r.watermarks.exceeds(channel.name, newest) { // Redis has lost a later write
			return nil
		}
		r.watermarks.raise(channel.name, newest)
	}
	r.short = r.short || len(entries) < channel.count && (len(entries) == 0 || !entries[0].Deleted || entries[0].seq < r.freshFrom)
	err := r.add(channel, withoutDeletion(entries))
	r.page.Messages = slices.Delete(r.page.Messages, before, max(before, len(r.page.Messages)-channel.count))
	return err
}

func withoutDeletion(entries []streamEntry) []streamEntry {
	if len(entries) > 0 && entries[0].Deleted {
		return entries[1:]
	}
	return entries
}

// add puts each late plain message back before the entry that was stored ahead of it.
func (r *lastReader) add(channel keptChannel, entries []streamEntry) (err error) {
	if len(entries) == 0 {
		return nil
	}
	var late map[uint64][]engine.Message
	if channel.hasLate {
		late, err = r.readLate(channel, entries[0].seq, entries[len(entries)-1].seq, r.present)
	}
	r.page.Doubtful = r.page.Doubtful || entries[0].seq < r.freshFrom
	r.page.Messages = slices.Grow(r.page.Messages, len(entries))
	for i := range entries {
		r.page.Messages = append(append(r.page.Messages, late[entries[i].seq]...), entries[i].Message)
	}
	return err
}
