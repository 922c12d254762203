package redis

import (
	"strings"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// A control message, from one node to others, is one of these words, a space and a detail.
const (
	controlRevoked  = "revoked"  // a revocation
	controlSID      = "sid"      // a revocation of one sid; as "revoked", a node of the first release would revoke the whole user
	controlGap      = "gap"      // the sender's id; its messages may have been lost
	controlVacant   = "vacant"   // the sender's id; it has stopped being a keeper
	controlMark     = "mark"     // a Seq, a space and a publish count
	controlBarrier  = "flush"    // the sender's id, a space and the barrier's number
	controlRecheck  = "recheck"  // the same, a space and a Recheck; it is answered as a barrier is
	controlOverdue  = "overdue"  // the sender's id, a space and the number of a recheck that it waits for no longer
	controlPassed   = "flushed"  // that number, in answer
	controlUnstored = "unstored" // the same, just before, from a node that may not have stored every plain message
	controlAsk      = "ask"      // the sender's id, a number, a topic and a body, with spaces between
	controlAnswer   = "answer"   // that number, a space and the answer
)

// sendControl answers with the number of nodes that listen to the channel.
func (c *connection) sendControl(channel, word, detail string) rueidis.RedisResult {
	return c.eval(controlScript, channel, word+" "+detail)
}

// onControl handles a message from one of Sluice's own channels.
func (c *connection) onControl(channel, message string) {
	if channel, ok := strings.CutPrefix(channel, presenceOf); ok {
		c.presence.onChange(channel, message)
		return
	}
	switch word, detail, _ := strings.Cut(message, " "); word {
	case controlRevoked, controlSID:
		if r := new(engine.Revocation); fromJSON(detail, r) {
			c.revocations.apply(*r)
		}
	case controlGap:
		if c.dispatcher.open {
			c.receiver.Gap(engine.Name{})
		}
	case controlVacant:
		c.requestHeartbeat()
	case controlMark:
		if !c.isForeignMark(detail) {
			c.keeper.onMark(detail)
		}
	case controlBarrier:
		c.keeper.queue.put(func(b *backlog) { b.barriers = append(b.barriers, detail) }, itemOverhead)
	case controlRecheck:
		c.onRecheck(detail)
	case controlOverdue:
		c.onOverdue(detail)
	case controlAsk:
		c.questions.put(detail, itemOverhead+len(detail))
	case controlAnswer:
		c.nodes.onAnswer(detail)
	case controlPassed, controlUnstored:
		c.barriers.onAnswer(word, detail)
	}
}
