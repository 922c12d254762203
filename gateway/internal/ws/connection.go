package ws

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/gateway/internal/arena"
	"github.com/sluice/sluice/gateway/session"
	"github.com/sluice/sluice/gateway/socket"
	"github.com/sluice/sluice/gateway/wire"
	"github.com/sluice/sluice/hub"
)

// errNoMessage ends a read that met only a control frame. Otherwise the library would go on to
// wait for a message, and every idle connection would own a goroutine after its first ping.
var errNoMessage = errors.New("no message follows")

var (
	ping = hub.NewFrame([]byte{final | opPing, 0})
	// pongHeader begins the answer to ping. Four bytes of mask follow.
	pongHeader = []byte{final | opPong, masked}
)

// A connection is a session's Transport, and its socket's Handler.
type connection struct {
	socket socket.Conn
	session.Session
	encoding *encoding

	// Owned by the goroutine that reads.
	library         *websocket.Conn
	reader          *bufio.Reader // between the library and the socket
	input           arena.Arena
	work            *workspace // borrowed while there are commands
	inMessage       bool
	betweenMessages bool // the library has handled a control frame, and read nothing since
	broken          bool // the socket has failed a read
	holding         bool // input is counted against maxmemory-clients
}

// Readable implements socket.Handler.
func (c *connection) Readable() bool {
	for !c.Closing() && (c.reader.Buffered() > 0 || c.socket.More()) {
		if next := c.socket.Buffered(); c.reader.Buffered() == 0 && len(next) >= 6 && bytes.HasPrefix(next, pongHeader) {
			c.socket.Consume(6) // the library would spend a timer and five allocations on it
			continue
		}
		if why := c.serveMessage(); why != nil {
			c.flush()
			c.Close(why)
		}
	}
	c.rest()
	c.input.Release()
	if !c.Closing() {
		return true
	}
	c.Leave()
	if why := c.Reason(); why.Code == 0 {
		c.socket.Abort()
		_ = c.library.CloseNow()
	} else {
		// With reading stopped this returns once the frame is queued. The socket waits for the peer.
		c.socket.Stop()
		_ = c.library.Close(websocket.StatusCode(why.Code), why.Text)
	}
	return false
}

// serveMessage reads a message and runs its commands. It returns a reason to close, if it meets one.
func (c *connection) serveMessage() *session.Reason {
	message, why := c.readMessage()
	if c.holding {
		c.holding = false
		c.Queue().HoldInput(0)
	}
	if message == nil {
		return why
	}
	return c.run(message)
}

func (c *connection) readMessage() ([]byte, *session.Reason) {
	kind, reader, err := c.library.Reader(context.Background())
	if err != nil {
		return nil, c.reasonFor(err)
	}
	if kind != websocket.MessageText {
		return nil, session.Binary
	}
	c.inMessage = true
	defer func() { c.inMessage = false }()
	for limit := c.MaxInput(); ; {
		size := len(c.input.Current())
		if size > limit {
			return nil, session.Oversized
		}
		if len(c.input.Room()) == 0 {
			c.flush() // the publishes that wait point into the arena
			c.input.Grow(max(len(c.socket.Buffered()), 1))
		}
		room := c.input.Room()
		n, err := reader.Read(room[:min(len(room), limit+1-size)])
		c.input.Extend(n)
		// The library also reports EOF when the socket ends in the middle of a frame.
		if err == io.EOF && !c.broken {
			return c.input.Finish(), nil
		} else if err != nil {
			return nil, c.reasonFor(err)
		}
	}
}

func (c *connection) reasonFor(err error) *session.Reason {
	switch {
	case errors.Is(err, errNoMessage):
		return nil
	case websocket.CloseStatus(err) != -1:
		return session.ClientClosed
	case c.broken:
		return session.Lost
	}
	return session.Protocol
}

func (c *connection) noteControlFrame() { c.betweenMessages = !c.inMessage && c.reader.Buffered() == 0 }

func (c *connection) sendControlFrame(frame []byte) {
	c.flush()
	if frame[0] != final|opClose {
		c.Queue().Send(frame)
		c.Queue().Pace()
		return
	}
	// The library echoes a peer's close frame without looking at its reason.
	if len(frame) > 4 && !utf8.Valid(frame[4:]) {
		c.Close(session.NotUTF8)
		frame = binary.BigEndian.AppendUint16([]byte{final | opClose, 2}, uint16(session.NotUTF8.Code))
	}
	if !c.Queue().Finish(frame) {
		c.socket.Abort()
	}
}

// Waiting implements socket.Handler.
func (c *connection) Waiting() {
	c.rest()
	c.holding = true
	c.Queue().HoldInput(c.input.Size())
}

// Protocol implements session.Transport.
func (*connection) Protocol() string { return "websocket" }

// Interrupt implements session.Transport.
func (c *connection) Interrupt() { c.socket.Stop() }

// Wake implements hub.Outlet.
func (c *connection) Wake(urgent bool) { c.socket.Wake(urgent) }

// Missed implements hub.Outlet.
func (c *connection) Missed(name hub.Name) {
	event := wire.Begin(nil, "gap")
	if name != (hub.Name{}) {
		event = event.String(name.Kind(), name.Text)
	}
	c.Queue().Send(c.encoding.frame(event.End()))
}

// Unsubscribed implements session.Transport.
func (c *connection) Unsubscribed(name hub.Name) {
	event := wire.Begin(nil, "unsubscribed").String(name.Kind(), name.Text).String("code", string(session.Forbidden))
	c.Queue().Send(c.encoding.frame(event.End()))
}

// Ping implements session.Pinger.
func (c *connection) Ping() { c.Queue().SendFrame(ping) }

// Silence implements session.Pinger.
func (c *connection) Silence() time.Duration { return c.socket.Silence() }
