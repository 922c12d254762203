package jsonproto

import (
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

// confirm answers ok, with any further fields, if the command has an id.
func (c *Commands) confirm(id []byte, fields func(wire.Object) wire.Object) {
	if id == nil {
		return
	}
	replies := c.Replies()
	ok := c.beginReply("ok", id)
	if fields != nil {
		ok = fields(ok)
	}
	*replies = c.appendReply(*replies, ok)
}

func (c *Commands) refuse(command *wire.Command, err error) {
	kind, name := subjectOf(command)
	c.NoteRefusal(kind, name, err)
	replies := c.Replies()
	*replies = c.AppendResult(*replies, command.ID, engine.Result{Err: err})
}

var commandTypes = []string{"publish", "subscribe", "psubscribe", "unsubscribe", "punsubscribe", "track", "untrack", "auth", "ping"}

// subjectOf returns a command's type, if there is such a one, and the name that it is about.
func subjectOf(command *wire.Command) (kind string, name engine.Name) {
	for _, known := range commandTypes {
		if known == string(command.Type) {
			kind = known
		}
	}
	if command.Pattern != nil && (command.Channel == nil || kind == "psubscribe" || kind == "punsubscribe") {
		return kind, engine.Name{Text: string(command.Pattern), Pattern: true}
	}
	return kind, engine.Name{Text: string(command.Channel)}
}

// AppendResult is that of session.Commands.
func (c *Commands) AppendResult(replies, id []byte, result engine.Result) []byte {
	switch err := result.Err; {
	case err != nil:
		return c.appendReply(replies, c.beginReply("error", id).String("code", string(session.CodeOf(err))).String("message", err.Error()))
	case id != nil:
		return c.appendReply(replies, c.beginReply("ok", id).Int("receivers", int64(result.Receivers)))
	}
	return replies
}

func (c *Commands) beginReply(kind string, id []byte) wire.Object {
	return wire.Begin(c.event[:0], kind).Raw("id", id)
}

func (c *Commands) appendReply(replies []byte, event wire.Object) []byte {
	c.event = event.End()
	return c.Gather(c.Format(), replies, c.event)
}
