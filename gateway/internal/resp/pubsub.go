package resp

import (
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// publish leaves its reply to AppendResult.
func (c *connection) publish(args [][]byte) error {
	return c.Publish(session.Publish{Channel: args[0], Data: args[1]})
}

func (c *connection) mayPublish(args [][]byte) error { return c.CheckPublish(args[0]) }

// Upcoming yields the channels of the command that is being run, since the protocol has no frames.
func (c *connection) Upcoming(yield func(session.Action, string) bool) {
	request, action, names := *c.args, session.MaySubscribe, [][]byte(nil)
	if is(request[0], channels.joined) {
		names = request[1:]
	} else if is(request[0], "eval") && len(request) > 4 && string(request[2]) == "0" {
		action, names = session.MayPublish, request[4:]
	}
	for _, name := range names {
		if !yield(action, string(name)) {
			return
		}
	}
}

// A kind is channels or patterns, with the words that confirm a change to them.
type kind struct {
	pattern      bool
	joined, left string
}

var (
	channels = kind{false, "subscribe", "unsubscribe"}
	patterns = kind{true, "psubscribe", "punsubscribe"}
)

func (k kind) names(args [][]byte) []engine.Name {
	names := make([]engine.Name, len(args))
	for i, arg := range args {
		names[i] = engine.Name{Text: string(arg), Pattern: k.pattern}
	}
	return names
}

func (k kind) permit(c *connection, args [][]byte) error { return c.CheckSubscribe(k.names(args)) }

func (k kind) subscribe(c *connection, args [][]byte) error {
	c.HoldDeliveries() // Redis confirms every name before the first message
	return c.Subscribe(session.Subscribe{Names: k.names(args)}, func(confirmation hub.Confirmation) {
		r := c.output()
		r.header(r.push, 3).bulk(k.joined).bulk(confirmation.Name.Text).integer(confirmation.Count)
	})
}

func (k kind) unsubscribe(c *connection, args [][]byte) error {
	names, r := k.names(args), c.output()
	if len(names) == 0 {
		names = c.Names(k.pattern)
	}
	if len(names) == 0 {
		r.header(r.push, 3).bulk(k.left).raw(r.null).integer(c.Subscriptions())
	}
	for _, name := range names {
		r.header(r.push, 3).bulk(k.left).bulk(name.Text).integer(c.Unsubscribe(name))
	}
	return nil
}
