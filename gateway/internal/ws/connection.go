package ws

import (
	"context"
	"errors"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/gateway/internal/arena"
	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/socket"
	"github.com/sluice/sluice/internal/wire"
)

// A connection is a session's Protocol. It is all that an idle one holds, so its size counts.
type connection struct {
	socket socket.Conn
	session.Session
	*scratch // borrowed by the goroutine that reads, while there is input
}

type scratch struct {
	reader   *reader // or nil
	input    arena.Arena
	deflated arena.Arena // a compressed message, until it is inflated
	commands jsonproto.Commands
}

var scratches = sync.Pool{New: func() any { return &scratch{commands: jsonproto.Commands{Gather: gather}} }}

func (c *connection) borrowScratch() *scratch {
	if c.scratch == nil {
		c.scratch = scratches.Get().(*scratch)
		c.commands.Session = &c.Session
	}
	return c.scratch
}

func (*connection) Name() string { return "websocket" }

func (c *connection) encoding() *encoding { return (*encoding)(c.Format()) }

func (c *connection) Commands() session.Commands { return &c.borrowScratch().commands }

func (c *connection) FrameReplies(replies []byte) []byte { return c.encoding().finish(replies) }

func (c *connection) NoticeFrame(n session.Notice) []byte {
	return c.encoding().frame(jsonproto.NoticeEvent(n))
}

func (*connection) LastFrame(why *session.Reason) (frame []byte, send bool) {
	return closeFrame(why), true
}

func (c *connection) ReadCommands() {
	for !c.Closing() && (c.borrowScratch().reader.holdsInput() || c.socket.More()) {
		if !c.reader.holdsInput() && c.readPong() {
			continue
		}
		message, why := c.readMessage()
		if message != nil {
			why = c.commands.Run(message)
		}
		if why != nil {
			c.Flush()
			c.Close(why)
		}
	}
	if !c.Closing() {
		c.returnReader()
	}
}

// readPong takes an answer to one of our pings, if that is next. The library would spend two timers and a reader on it.
func (c *connection) readPong() bool {
	const header = 6 // with the mask
	next := c.socket.Buffered()
	if len(next) < header || next[0] != final|opPong || next[1]&^1 != masked || len(next) < header+int(next[1]&1) {
		return false
	}
	payload := make([]byte, 0, 1)
	if next[1]&1 == 1 {
		payload = append(payload, next[header]^next[2])
	}
	c.socket.Consume(header + len(payload))
	if !c.notePong(payload) {
		c.NoteControlFrame()
		c.PayOrWait()
	}
	return true
}

// notePong reports whether we had asked for it.
func (c *connection) notePong(payload []byte) (asked bool) {
	if len(payload) == 1 {
		return c.Queue().MarkAnswered(payload[0])
	}
	return c.Queue().PingAnswered()
}

func (c *connection) Idle() (heldBytes int) {
	if c.scratch == nil {
		return 0
	}
	if c.commands.Parser.Release(); c.reader == nil || !c.reader.inMessage {
		c.input.Release()
	}
	if c.reader == nil {
		c.commands.Session = nil
		scratches.Put(c.scratch)
		c.scratch = nil
		return 0
	}
	if c.Unauthenticated() { // and so may hold little
		c.commands.Parser = wire.Parser{}
	}
	return c.input.Size() + c.deflated.Size() + c.commands.Parser.Size()
}

func (c *connection) readMessage() ([]byte, *session.Reason) {
	r := c.borrowReader()
	r.noteCompression()
	kind, message, err := r.library.Reader(context.Background())
	if errors.Is(err, errNoMessage) {
		c.returnReader()
		return nil, nil
	} else if err != nil {
		return nil, r.reasonFor(err)
	}
	if kind != websocket.MessageText {
		return nil, session.Binary
	}
	r.inMessage = true
	defer func() { r.inMessage = false }()
	if r.deflated {
		return c.readDeflated(message, c.MaxInput())
	}
	return c.readAll(&c.input, message, c.MaxInput(), r.reasonFor)
}

// readAll reads a message into one of the scratch's arenas. With neither that nor a reason, the session is closing.
func (c *connection) readAll(into *arena.Arena, message io.Reader, limit int, reasonFor func(error) *session.Reason) ([]byte, *session.Reason) {
	for {
		size := len(into.Current())
		if len(into.Free()) == 0 {
			c.Flush() // the publishes that wait point into the arena
			more := max(min(len(c.socket.Buffered()), limit-size), 1)
			if c.ReserveInput(c.input.Size() + c.deflated.Size() - into.Size() + into.SizeAfterGrow(more)); c.Closing() {
				return nil, nil
			}
			into.Grow(more)
		}
		free := into.Free()
		n, err := message.Read(free[:min(len(free), limit+1-size)])
		into.Extend(n)
		switch {
		case size+n > limit:
			return nil, session.Oversized
		// The library also reports EOF when the socket ends in the middle of a frame.
		case err == io.EOF && !c.reader.broken:
			return into.Finish(), nil
		case err != nil:
			return nil, reasonFor(err)
		}
	}
}

func (r *reader) reasonFor(err error) *session.Reason {
	switch {
	case websocket.CloseStatus(err) != -1:
		return session.ClientClosed
	case r.broken:
		return session.Lost
	}
	return session.ProtocolError
}

func (c *connection) sendControlFrame(frame []byte) {
	if frame[0] != final|opClose {
		c.Answer(frame)
		return
	}
	c.Flush()
	// The library echoes a peer's close frame without looking at its reason.
	if len(frame) > 4 && !utf8.Valid(frame[4:]) {
		c.Close(session.NotUTF8)
		frame = closeFrame(session.NotUTF8)
	}
	if !c.Queue().Finish(frame) {
		c.socket.Abort()
	}
}
