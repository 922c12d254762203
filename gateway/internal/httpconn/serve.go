package httpconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/sluice/sluice/gateway/internal/socket"
)

// handshakeBytes is what the budget counts for a TLS handshake.
const handshakeBytes = 32 << 10

// Serve is server.Serve within the limits, and over TLS if the server has a TLSConfig.
func (l *Limiter) Serve(server *http.Server, listener net.Listener) error {
	track, theirs := l.addPort(), server.ConnState
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if ours, is := c.(interface{ setState(http.ConnState) }); is {
			ours.setState(state)
		}
		if track(c, state); theirs != nil {
			theirs(c, state)
		}
	}
	addConnContext(server, func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, c.(interface{ base() *conn }).base())
	})
	if server.TLSConfig == nil {
		return server.Serve(plainListener{listener, l})
	}
	secure := &tlsListener{Listener: listener, limiter: l, track: track, config: server.TLSConfig.Clone(),
		timeout: cmp.Or(server.ReadHeaderTimeout, server.ReadTimeout), log: cmp.Or(server.ErrorLog, log.Default()), accepted: make(chan accepted)}
	secure.server, secure.http2 = server, offerHTTP2(server, secure.config)
	secure.open, secure.close = context.WithCancel(context.Background())
	go secure.acceptAll()
	return server.Serve(secure)
}

// addConnContext has ours run after any ConnContext that the server has.
func addConnContext(server *http.Server, ours func(context.Context, net.Conn) context.Context) {
	earlier := server.ConnContext
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if earlier != nil {
			ctx = earlier(ctx, c)
		}
		return ours(ctx, c)
	}
}

type plainListener struct {
	net.Listener
	limiter *Limiter
}

func (l plainListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, limiter: l.limiter}, nil
}

// A tlsListener gives out connections whose handshakes are done, since net/http does those only where it can see a tls.Conn.
type tlsListener struct {
	net.Listener
	limiter *Limiter
	track   func(net.Conn, http.ConnState)
	server  *http.Server
	config  *tls.Config
	http2   bool
	timeout time.Duration // 0 is none
	log     *log.Logger

	accepted chan accepted
	open     context.Context
	close    context.CancelFunc
}

type accepted struct {
	conn net.Conn
	err  error
}

// A tlsConn is a conn that net/http can ask about its TLS.
type tlsConn struct {
	conn
	begun time.Time
}

// setState leaves a connection that is hijacked to its session.
func (c *tlsConn) setState(state http.ConnState) {
	if c.conn.setState(state); state == http.StateClosed && !c.known.Load() {
		c.limiter.anonymous.Disconnected(c.RemoteAddr().String(), time.Since(c.begun))
	}
}

func (c *tlsConn) ConnectionState() tls.ConnectionState { return c.Conn.(*tls.Conn).ConnectionState() }

func (l *tlsListener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *tlsListener) Close() error {
	l.close()
	return l.Listener.Close()
}

// acceptAll passes errors on, so that net/http's pause after one holds here too.
func (l *tlsListener) acceptAll() {
	for l.open.Err() == nil {
		if raw, err := l.Listener.Accept(); err != nil {
			l.pass(accepted{err: err})
		} else {
			l.track(raw, http.StateNew)
			go l.handshake(raw)
		}
	}
}

func (l *tlsListener) pass(a accepted) {
	select {
	case l.accepted <- a:
	case <-l.open.Done():
		if a.conn != nil {
			cut(a.conn)
		}
	}
}

func (l *tlsListener) handshake(raw net.Conn) {
	l.limiter.anonymous.AwaitHandshake(raw.RemoteAddr().String())
	secured := socket.TLSServer(raw, l.config)
	c := &tlsConn{conn{Conn: secured, limiter: l.limiter}, time.Now()}
	memory := l.limiter.newHolding(&c.conn)
	if memory.Reserve(handshakeBytes); l.timeout > 0 {
		_ = raw.SetDeadline(time.Now().Add(l.timeout)) // on a closed connection the handshake fails too
	}
	err := secured.HandshakeContext(l.open)
	memory.End()
	l.track(raw, http.StateClosed)
	if err == nil {
		_ = raw.SetDeadline(time.Time{})
		if l.http2 && secured.ConnectionState().NegotiatedProtocol == "h2" {
			l.pass(accepted{conn: l.newHTTP2Conn(c)})
		} else {
			l.pass(accepted{conn: c})
		}
		return
	}
	if plain, _ := errors.AsType[tls.RecordHeaderError](err); plain.Conn != nil {
		_, _ = io.WriteString(raw, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS: use https or wss.\n")
	}
	raw.Close()
	c.setState(http.StateClosed)
	l.log.Printf("TLS handshake with %s: %v", raw.RemoteAddr(), err)
}
