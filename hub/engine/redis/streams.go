package redis

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// The keys and IDs of lua/store.lua.
func (n *namespace) streamKey(channel string) string { return n.own + "stream:" + channel }
func (n *namespace) lateKey(channel string) string   { return n.own + "late:" + channel }
func streamID(seq uint64) string                     { return decimal(seq/1000) + "-" + decimal(seq%1000) }

// readNewest returns the last entries of each channel, oldest first, in one round trip.
func (c *connection) readNewest(channels []keptChannel, present engine.Position) ([][]streamEntry, error) {
	commands, streams := make([]rueidis.Completed, len(channels)), make([][]streamEntry, len(channels))
	for i, channel := range channels {
		commands[i] = c.command("XREVRANGE", c.streamKey(channel.name), "+", streamID(channel.oldest), "COUNT", decimal(channel.count))
	}
	return streams, c.gatedRead(func() (cost time.Duration, _ error) {
		for i, reply := range c.commands.DoMulti(context.Background(), commands...) {
			raw, err := reply.ToArray()
			if err != nil {
				return cost, err
			}
			streams[i] = parseEntries(raw, channels[i].name, present)
			slices.Reverse(streams[i])
			cost += stringCost + costOf(streams[i], entryCost)
		}
		return cost, nil
	})
}

// readRange returns a page of entries from the low Seq to the high one, or 0 for the newest: the first so many, or the last, and oldest first.
// It reports whether the page ended before those did.
func (c *connection) readRange(channel string, last bool, low, high uint64, count int, present engine.Position) (entries []streamEntry, more bool, err error) {
	command, start, finish := "XRANGE", streamID(low), "+"
	if high != 0 {
		finish = streamID(high)
	}
	if last {
		command, start, finish = "XREVRANGE", finish, start
	}
	err = c.gatedRead(func() (time.Duration, error) {
		reply, err := c.eval(rangeScript, command, c.streamKey(channel), start, finish, decimal(count),
			decimal(engine.PageBytes), decimal(engine.MessageOverhead+len(channel))).ToArray()
		if err != nil {
			return 0, err
		}
		cut, _ := reply[0].AsBool()
		raw, err := reply[1].ToArray()
		entries = parseEntries(raw, channel, present)
		more = cut && len(entries) > 1 // entries that others have added must not stop all progress
		return costOf(entries, streamEntryFields*stringCost), err
	})
	if last {
		slices.Reverse(entries)
	}
	return entries, more, err
}

func costOf(entries []streamEntry, each time.Duration) (cost time.Duration) {
	for i := range entries {
		cost += each + byteCost*time.Duration(len(entries[i].Data))
	}
	return cost
}

// parseEntries does what lua/store.lua's describe does, and leaves out those that Sluice did not write.
func parseEntries(raw []rueidis.RedisMessage, channel string, present engine.Position) []streamEntry {
	entries := make([]streamEntry, 0, len(raw))
	for i := range raw {
		entry, _ := raw[i].ToArray()
		if len(entry) != 2 {
			continue
		}
		fields, _ := entry[1].ToArray()
		field := func(i int) string {
			text, _ := fields[i].ToString()
			return text
		}
		deleted := len(fields) == 12 && field(10) == "deleted"
		if len(fields) != 10 && !deleted || field(8) != "prev" {
			continue
		}
		id, _ := entry[0].ToString()
		whole, part, _ := strings.Cut(id, "-")
		described := [streamEntryFields]string{whole + "000"[min(len(part), 3):] + part, field(9), field(1), field(3), field(5), field(7)}
		if s := readStreamEntry(described[:], channel, present); s.seq != 0 {
			s.Deleted = deleted
			entries = append(entries, s)
		}
	}
	return entries
}

// readLate returns the plain messages that lua/plain.lua has kept beside a stream, by the Seq of the entry that overtook them.
func (c *connection) readLate(channel keptChannel, low, high uint64, present engine.Position) (map[uint64][]engine.Message, error) {
	late := map[uint64][]engine.Message{}
	return late, c.gatedRead(func() (cost time.Duration, _ error) {
		members, err := c.do("ZRANGE", c.lateKey(channel.name), decimal(high), decimal(low), "BYSCORE", "REV", "LIMIT", "0", decimal(channel.count), "WITHSCORES").AsZScores()
		for _, member := range slices.Backward(members) {
			cost += stringCost + byteCost*time.Duration(len(member.Member))
			_, rest, _ := strings.Cut(member.Member, " ")
			digits, rest, _ := strings.Cut(rest, " ")
			if length, seq := number(digits), uint64(member.Score); length <= uint64(len(rest)) && utf8.ValidString(rest[:length]) {
				late[seq] = append(late[seq], engine.Message{Channel: channel.name, From: rest[:length], Data: []byte(rest[length:]), Stored: true, Age: ageOf(seq, present)})
			}
		}
		return cost, err
	})
}
