// Package resp is the Redis-protocol interface: Redis's pub/sub commands in, its replies out, in RESP2 or RESP3.
//
// A connection is a session like any other, whose password is a token. The protocol has no words for a gap or for a
// subscription that has ended, so either closes the connection. It has no heartbeat either.
//
// Where Redis's versions differ, it does as the newer ones do.
package resp

import (
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/socket"
)

// A Port turns connections into sessions.
type Port struct {
	Sessions *session.Registry
	Pool     *socket.Pool
	Version  string // Sluice's own, for INFO
	Log      *slog.Logger

	scriptWarning sync.Once
}

// lastNumber counts connections, since Redis's clients expect an id to be an integer.
var lastNumber atomic.Int64

// Accept hands the connection to the pool. It does no I/O, so a TLS handshake happens on the connection's own time.
func (p *Port) Accept(conn net.Conn) {
	c := &connection{port: p, number: lastNumber.Add(1)}
	c.profile.Store(blankProfile)
	p.Sessions.Init(&c.Session, c, &resp2.Format, &c.socket, conn.RemoteAddr().String())
	p.Pool.Adopt(&c.socket, conn, nil, c.Queue(), &c.Session)
	defer c.socket.Start()
	defer c.Queue().Recover()
	c.Open()
}

// Deny tells a client why it gets no session, and closes the connection within a second or so.
func Deny(conn net.Conn, why string) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(appendError(nil, redisError("DENIED "+why)))
	_, _ = io.Copy(io.Discard, conn) // closing with unread input would reset the connection, and lose the answer
}
