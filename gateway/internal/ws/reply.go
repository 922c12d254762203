package ws

import (
	"encoding/binary"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

// confirm answers ok, with any further fields, if the command has an id.
func (c *connection) confirm(id []byte, fields func(wire.Object) wire.Object) {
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

func (c *connection) refuse(id []byte, err error) {
	c.LogRefusal(err)
	replies := c.Replies()
	*replies = c.AppendResult(*replies, id, engine.Result{Err: err})
}

func (c *connection) AppendResult(replies, id []byte, result engine.Result) []byte {
	switch err := result.Err; {
	case err != nil:
		return c.appendReply(replies, c.beginReply("error", id).String("code", string(session.CodeOf(err))).String("message", err.Error()))
	case id != nil:
		return c.appendReply(replies, c.beginReply("ok", id).Int("receivers", int64(result.Receivers)))
	}
	return replies
}

func (c *connection) beginReply(kind string, id []byte) wire.Object {
	return wire.Begin(c.borrowScratch().event[:0], kind).Raw("id", id)
}

func (c *connection) appendReply(replies []byte, event wire.Object) []byte {
	c.event = event.End()
	return c.encoding().gather(replies, c.event)
}

func (c *connection) FrameReplies(replies []byte) []byte { return c.encoding().finish(replies) }

func (c *connection) GapFrame(name engine.Name) []byte {
	event := wire.Begin(nil, "gap")
	if name != (engine.Name{}) {
		event = event.String(name.Kind(), name.Text)
	}
	return c.encoding().frame(event.End())
}

func (c *connection) UnsubscribedFrame(name engine.Name, code session.Code) []byte {
	return c.encoding().frame(wire.Begin(nil, "unsubscribed").String(name.Kind(), name.Text).String("code", string(code)).End())
}

func (c *connection) RecheckFrame() []byte {
	return c.encoding().frame(wire.Begin(nil, "recheck").End())
}

func (c *connection) LimitsFrame(a session.Allowance) []byte {
	return c.encoding().frame(wire.Begin(nil, "limits").Int("frameBytes", int64(a.FrameBytes)).
		Int("commandRate", int64(a.CommandRate)).Int("commandBurst", int64(a.CommandBurst)).Int("byteRate", int64(a.ByteRate)).End())
}

func (*connection) LastFrame(why *session.Reason) (frame []byte, send bool) {
	return closeFrame(why), true
}

func closeFrame(why *session.Reason) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{final | opClose, byte(2 + len(why.Text))}, uint16(why.Code)), why.Text...)
}
