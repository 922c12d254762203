package redis

import (
	"context"
	"slices"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// A publication is one command of a pipeline: a message, or consecutive messages of one kept channel. A deletion is alone.
type publication struct {
	messages []engine.Message
	results  []engine.Result
	rule     *engine.Rule // nil if they are not kept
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
		var sent *future
		if size >= length*largeMessage {
			sent = c.pace(size)
		}
		c.publish(rules, pipeline, true)
		sent.finish(nil)
		anyReceivers := false
		for i := range length {
			if results[i].Err == nil {
				results[i].Receivers = b.receiver.Count(&messages[i])
				anyReceivers = anyReceivers || results[i].Receivers > 0
			}
		}
		// Once the copies are queued, an unsubscribe that follows cannot overtake them, and a flood cannot outrun this node.
		if anyReceivers {
			_ = c.settle() // Redis has the messages, and a gap will report the loss
		}
		messages, results = messages[length:], results[length:]
	}
}

// nextPipeline returns the commands for one round trip, how many of the messages it has dealt with, and their size.
func (c *connection) nextPipeline(rules *rules, messages []engine.Message, results []engine.Result) (pipeline []publication, length, size int) {
	for joinable := false; length < min(len(messages), pipelineLength); length++ {
		m := &messages[length]
		if length > 0 && size+len(m.Data) > pipelineBytes {
			break
		}
		size += len(m.Data)
		if results[length].Err = c.checkSize(len(m.Data)); results[length].Err != nil {
			joinable = false
		} else if joinable && !m.Deleted && m.Channel == messages[length-1].Channel {
			p := &pipeline[len(pipeline)-1]
			p.messages, p.results = p.messages[:len(p.messages)+1], p.results[:len(p.results)+1]
		} else if results[length].Err = c.Check(engine.Name{Text: m.Channel}); results[length].Err != nil {
			joinable = false
		} else {
			rule := rules.ruleFor(m.Channel)
			pipeline, joinable = append(pipeline, publication{messages[length : length+1], results[length : length+1], rule}), rule != nil && !m.Deleted
		}
	}
	return pipeline, length, size
}

func (c *connection) publish(rules *rules, pipeline []publication, mayRetry bool) {
	commands := make([]rueidis.Completed, len(pipeline))
	for i := range pipeline {
		commands[i] = c.publishCommand(rules, &pipeline[i])
	}
	replies := c.commands.DoMulti(context.Background(), commands...)

	// Calls of a missing script are sent again only if that keeps the order: if nothing after them went through.
	if first := slices.IndexFunc(replies, isNoScript); first >= 0 && c.loadScripts() == nil && mayRetry &&
		!slices.ContainsFunc(replies[first:], func(reply rueidis.RedisResult) bool { return reply.Error() == nil }) {
		c.publish(rules, pipeline[first:], false)
		replies = replies[:first]
	}
	for i, reply := range replies {
		err := c.translate(reply.Error())
		for j := range pipeline[i].results {
			pipeline[i].results[j].Err = err
		}
		if err == nil && pipeline[i].rule != nil {
			pipeline[i].results[0].Started, _ = reply.AsBool()
		}
	}
}

func (c *connection) publishCommand(rules *rules, p *publication) rueidis.Completed {
	channel := p.messages[0].Channel
	if p.rule == nil {
		return c.command("PUBLISH", c.prefix+channel, encodeMessage(&p.messages[0]))
	}
	keep := p.rule.Keep
	if p.messages[0].Deleted {
		keep = 0
	}
	args := c.storeArgs(rules, envelopeStart, c.prefix+channel, channel, p.rule.Match, decimal(keep), microseconds(p.rule.TTL))
	for i := range p.messages {
		m, via := &p.messages[i], viaSluice
		if m.Anonymous {
			via = viaAnonymous
		}
		args = append(args, string(m.Data), m.From, via, m.Skip)
	}
	return c.evalCommand(publishScript, args)
}
