package redis

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// scriptLength is how many kept messages one call of the script takes, which holds Redis up for about a millisecond.
const scriptLength = 128

// A publication is a message that may be sent.
type publication struct {
	*engine.Message
	result *engine.Result
	rule   *engine.Rule // nil if it is not kept
}

// Publish delivers nothing itself: every node takes its order from Redis.
func (b bus) Publish(messages []engine.Message, results []engine.Result) {
	c, rules, err := b.connected()
	if err != nil {
		for i := range results {
			results[i].Err = err
		}
		return
	}
	c.published.Store(true)
	for len(messages) > 0 {
		pipeline, length, size := c.nextPipeline(rules, messages, results)
		switch messages, results = messages[length:], results[length:]; {
		case len(pipeline) == 0:
		case len(pipeline) <= sharedLength && size < length*largeMessage:
			c.publishShared(rules, pipeline)
		default:
			c.publishAlone(rules, pipeline, size)
		}
	}
}

// nextPipeline returns the messages for one round trip, how many it has dealt with, and their size.
func (c *connection) nextPipeline(rules *rules, messages []engine.Message, results []engine.Result) (pipeline []publication, length, size int) {
	pipeline = make([]publication, 0, min(len(messages), pipelineLength))
	for ; length < cap(pipeline); length++ {
		m, result := &messages[length], &results[length]
		if length > 0 && size+len(m.Data) > pipelineBytes {
			break
		}
		size += len(m.Data)
		if result.Err = cmp.Or(c.checkSize(len(m.Data)), c.Check(engine.Name{Text: m.Channel})); result.Err == nil {
			pipeline = append(pipeline, publication{m, result, rules.ruleFor(m.Channel)})
		}
	}
	return pipeline, length, size
}

func (c *connection) publishAlone(rules *rules, pipeline []publication, size int) {
	sent := c.paceIfLarge(len(pipeline), size)
	c.publish(rules, pipeline, true)
	if sent.finish(nil); c.countReceivers(pipeline) {
		_ = c.settle() // Redis has the messages, and a gap will report the loss
	}
}

// countReceivers reports whether there are any on this node. If so, the publisher waits until their copies
// are queued, so that an unsubscribe that follows cannot overtake them, and a flood cannot outrun this node.
func (c *connection) countReceivers(pipeline []publication) (found bool) {
	for _, p := range pipeline {
		if p.result.Err == nil {
			p.result.Receivers = c.receiver.Count(p.Message)
			found = found || p.result.Receivers > 0
		}
	}
	return found
}

// publish makes one round trip.
func (c *connection) publish(rules *rules, pipeline []publication, mayRetry bool) {
	var commands []rueidis.Completed
	lengths := make([]int, 0, sharedLength)
	for rest := pipeline; len(rest) > 0; {
		length := commandLength(rest)
		commands, lengths, rest = append(commands, c.publishCommand(rules, rest[:length])), append(lengths, length), rest[length:]
	}
	replies := c.commands.DoMulti(context.Background(), commands...)
	for i, reply := range replies {
		// Calls of a missing script are sent again only if that keeps the order: if nothing after them went through.
		if isNoScript(reply) && c.loadScripts() == nil && mayRetry &&
			!slices.ContainsFunc(replies[i:], func(reply rueidis.RedisResult) bool { return reply.Error() == nil }) {
			c.publish(rules, pipeline, false)
			return
		}
		c.noteReply(pipeline[:lengths[i]], reply)
		pipeline = pipeline[lengths[i]:]
	}
}

// commandLength returns how many of the messages one command takes: kept ones go together, apart from a deletion.
func commandLength(pipeline []publication) (length int) {
	for length < min(len(pipeline), scriptLength) && pipeline[length].rule != nil && !pipeline[length].Deleted {
		length++
	}
	return max(length, 1)
}

func (c *connection) publishCommand(rules *rules, command []publication) rueidis.Completed {
	if p := command[0]; p.rule == nil {
		return c.command("PUBLISH", c.prefix+p.Channel, encodeMessage(p.Message))
	}
	args := slices.Grow(c.storeArgs(rules, c.prefix, envelopeStart), 2*len(command))
	for i, p := range command {
		if h := headerOf(p.Message); i == 0 || p.rule != command[i-1].rule || h != headerOf(command[i-1].Message) {
			keep, via := p.rule.Keep, viaSluice
			if p.Deleted {
				keep = 0
			}
			if p.Anonymous {
				via = viaAnonymous
			}
			args = append(args, "", p.rule.Match, decimal(keep), microseconds(p.rule.TTL), p.From, via, p.Skip, h.afterSeq())
		}
		args = append(args, p.Channel, string(p.Data))
	}
	return c.evalCommand(publishScript, args)
}

func (c *connection) noteReply(command []publication, reply rueidis.RedisResult) {
	if err := reply.Error(); err != nil || command[0].rule == nil {
		err = c.translate(err)
		for _, p := range command {
			p.result.Err = err
		}
		return
	}
	each, _ := reply.ToArray() // which is what the script returns
	for i := range each {
		started, err := each[i].AsBool()
		*command[i].result = engine.Result{Started: started, Err: c.translate(err)}
	}
}
