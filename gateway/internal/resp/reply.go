package resp

import (
	"bytes"
	"errors"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// output returns where the next bytes go.
func (c *connection) output() replies { return replies{c.profile.Load().encoding, c.Replies()} }

// reply is output, or somewhere that is never sent if the client has asked for no reply.
func (c *connection) reply() replies {
	r := c.output()
	if c.replyMode != repliesOn {
		r.bytes = new([]byte)
	}
	return r
}

func (c *connection) ok() error {
	c.reply().status("OK")
	return nil
}

func (c *connection) refuse(err error) {
	// Clients probe for commands that we lack, and Redis's words for that repeat the arguments.
	if _, worded := errors.AsType[redisError](err); !worded {
		c.LogRefusal(err)
	}
	r := c.reply()
	*r.bytes = appendError(*r.bytes, err)
}

func (c *connection) AppendResult(replies, _ []byte, result engine.Result) []byte {
	switch {
	case c.replyMode != repliesOn:
		return replies
	case result.Err != nil:
		return appendError(replies, result.Err)
	}
	return appendHeader(replies, ':', result.Receivers)
}

func (*connection) FrameReplies(replies []byte) []byte { return bytes.Clone(replies) }

// Redis's protocol has no words for these.

func (*connection) NoticeFrame(session.Notice) []byte { return nil }

// Most closes are silent, as in Redis: a client would take an error for the reply to a command, or choke on it.
var lastFrames = map[*session.Reason][]byte{
	session.NodeFull:    appendError(nil, redisError("ERR max number of clients reached")),
	session.AuthTimeout: appendError(nil, errorf("NOAUTH %s", session.AuthTimeout.Text)),
}

func (*connection) LastFrame(why *session.Reason) (frame []byte, send bool) {
	return lastFrames[why], why.Limit() == ""
}
