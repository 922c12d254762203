// Package ws is the WebSocket interface: JSON commands in, JSON events out.
//
// The library does the handshake, the reading, control frames and closing. Data frames are made once
// by the hub's formats and go around it; what it writes itself joins them in the session's queue.
package ws

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/gateway/session"
	"github.com/sluice/sluice/gateway/socket"
)

// With this subprotocol a frame holds an array of events.
const batchProtocol = "sluice.batch"

var subprotocols = []string{batchProtocol}

// Accept upgrades a request whose origin has been checked, and returns once the pool serves it.
// A token that is not empty acts as a first auth command. The caller answers a HandshakeError.
func Accept(w http.ResponseWriter, r *http.Request, token string, sessions *session.Registry, pool *socket.Pool) error {
	c := new(connection)
	upgrade := &hijacker{ResponseWriter: w, connection: c}
	var err error
	c.library, err = websocket.Accept(upgrade, r, &websocket.AcceptOptions{
		Subprotocols:       subprotocols,
		InsecureSkipVerify: true, // the gateway has one origin check, for all routes
		OnPingReceived:     func(context.Context, []byte) bool { c.noteControlFrame(); return true },
		OnPongReceived:     func(context.Context, []byte) { c.noteControlFrame() },
	})
	if err != nil {
		return &HandshakeError{upgrade.refusal, err}
	}
	c.library.SetReadLimit(-1) // readMessage has the limit, which changes with the session
	c.reader.Reset(c.libraryConn())

	c.encoding = single
	if strings.EqualFold(c.library.Subprotocol(), batchProtocol) {
		c.encoding = batched
	}
	sessions.Prepare(&c.Session, c, &c.encoding.Format, upgrade.conn.RemoteAddr())
	pool.Adopt(&c.socket, upgrade.conn, upgrade.early, c.Queue(), c)
	c.Open()
	if token != "" && !c.Closing() {
		c.authenticate(nil, token)
		c.rest()
	}
	c.socket.Start()
	return nil
}

// A HandshakeError is a request that is no proper WebSocket handshake.
type HandshakeError struct {
	Status int
	error
}

// A hijacker keeps the real connection for the pool, and hands the library a stand-in.
type hijacker struct {
	http.ResponseWriter
	connection *connection

	conn  net.Conn
	early []byte // net/http may have read the first frames along with the request

	refusal int // the status of the library's plain-text answer, which is held back
}

func (h *hijacker) WriteHeader(status int) {
	if status == http.StatusSwitchingProtocols {
		h.ResponseWriter.WriteHeader(status)
	} else {
		h.refusal = status
		h.Header().Del("Content-Type")
	}
}

func (h *hijacker) Write(answer []byte) (int, error) { return len(answer), nil }

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.conn = conn
	h.early, _ = buffers.Peek(buffers.Reader.Buffered())

	// The reader is as small as can be, since the socket has a buffer of its own while there is input.
	// The writer holds the largest control frame, so that each reaches the queue whole.
	c, standIn := h.connection, h.connection.libraryConn()
	c.reader = bufio.NewReaderSize(standIn, 16)
	return standIn, bufio.NewReadWriter(c.reader, bufio.NewWriterSize(standIn, 128)), nil
}

// A libraryConn is a connection as the library sees it.
type libraryConn connection

func (c *connection) libraryConn() *libraryConn { return (*libraryConn)(c) }

func (l *libraryConn) Read(p []byte) (int, error) {
	if l.betweenMessages {
		l.betweenMessages = false
		return 0, errNoMessage
	}
	n, err := l.socket.Read(p)
	l.broken = err != nil
	return n, err
}

func (l *libraryConn) Write(frame []byte) (int, error) {
	(*connection)(l).sendControlFrame(bytes.Clone(frame))
	return len(frame), nil
}

func (l *libraryConn) Close() error {
	l.socket.Stop()
	return nil
}

func (*libraryConn) LocalAddr() net.Addr              { return nil }
func (*libraryConn) RemoteAddr() net.Addr             { return nil }
func (*libraryConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*libraryConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*libraryConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
