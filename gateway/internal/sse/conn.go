package sse

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/socket"
)

// A Duplex is a session.Protocol whose client also sends, by some other way.
type Duplex interface {
	// Silence is that of session.Conn.
	Silence() time.Duration
	// Ended says that the stream is gone.
	Ended()
}

// A conn is a session.Conn whose socket comes later than its session, and that socket's Handler.
type conn struct {
	socket   socket.Conn
	session  *session.Session
	encoding *Encoding
	duplex   Duplex // or nil
	started  atomic.Bool
	commands sync.Mutex // held while the session is given any
}

func (c *conn) start(pool *socket.Pool, to net.Conn) {
	pool.Adopt(&c.socket, to, nil, c.session.Queue(), c)
	// What was asked of it before this moment is made up for.
	if c.started.Store(true); c.session.Closing() {
		c.socket.Stop()
	}
	c.socket.Wake(true)
	c.socket.Start()
}

func (c *conn) Wake(urgent bool) {
	if c.started.Load() {
		c.socket.Wake(urgent)
	}
}

func (c *conn) Stop() {
	if c.started.Load() {
		c.socket.Stop()
	}
}

func (c *conn) Abort() {
	if c.session.Close(session.Lost); c.started.Load() {
		c.socket.Abort()
	}
}

func (c *conn) AwaitReader() { c.socket.AwaitReader() }

// Silence goes by what the peer takes, since a reader of events says nothing.
func (c *conn) Silence() time.Duration {
	if c.duplex != nil {
		return c.duplex.Silence()
	}
	if !c.started.Load() {
		return 0
	}
	return c.socket.Unacknowledged()
}

func (c *conn) Readable() (open bool) {
	if c.socket.More() {
		if c.socket.Await() == nil {
			c.session.Close(session.ProtocolError, "cause", "the client sent more after its request")
		} else {
			c.session.Close(session.Lost)
		}
	}
	if !c.session.Closing() {
		return true
	}
	c.commands.Lock()
	defer c.commands.Unlock()
	return c.session.Readable()
}

func (c *conn) Closed() {
	c.commands.Lock()
	defer c.commands.Unlock()
	if c.duplex != nil {
		c.duplex.Ended()
	}
	c.session.Closed()
}

func (*conn) Waiting()             {}
func (c *conn) Panicked(value any) { c.session.Panicked(value) }
