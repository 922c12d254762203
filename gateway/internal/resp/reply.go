package resp

import (
	"bytes"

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

// refuse answers with an error. The command is nil if it is unknown.
func (c *connection) refuse(cmd *command, args [][]byte, err error) {
	kind, name := subjectOf(cmd, args)
	if cause, worthLogging := causeOf(err); worthLogging {
		c.NoteRefusal(kind, name, cause)
	} else {
		c.NoteRefusalUnlogged(kind, name, cause)
	}
	r := c.reply()
	*r.bytes = appendError(*r.bytes, err)
}

// subjectOf returns a command's name, and the first channel or pattern that it is about.
func subjectOf(cmd *command, args [][]byte) (kind string, name engine.Name) {
	if cmd == nil {
		return "", name
	}
	switch cmd.name {
	case "publish", channels.joined, channels.left, patterns.joined, patterns.left:
		if len(args) > 0 {
			name = engine.Name{Text: string(args[0]), Pattern: cmd.name == patterns.joined || cmd.name == patterns.left}
		}
	}
	return cmd.name, name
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
