package httpconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/gateway/internal/socket"
	"github.com/sluice/sluice/hub/queue"
)

const (
	maxStreams = 100
	// streamWindow is how much of a body may wait unread. A connection's is
	// the most that net/http allows, so that a few requests which wait hold up no others.
	streamWindow     = 64 << 10
	connectionWindow = 4<<20 - 1
	maxFrame         = 16 << 10

	lingeringHeader = 100 * time.Millisecond

	// A connection that has been silent for pingAfter is pinged, and has answerWithin to answer.
	pingAfter    = 30 * time.Second
	answerWithin = time.Minute
)

// offerHTTP2 sets a server up for it, unless it has been turned off. What the server has set itself stands.
//
// net/http shows nothing of a header before it is whole, and speaks HTTP/2 over TLS only on a bare tls.Conn.
// So that headers can be counted, it is given what has been decrypted, as unencrypted HTTP/2.
func offerHTTP2(server *http.Server, config *tls.Config) (offered bool) {
	theirs := server.Protocols
	if server.TLSNextProto != nil || theirs != nil && !theirs.HTTP2() || strings.Contains(os.Getenv("GODEBUG"), "http2server=0") {
		config.NextProtos = slices.DeleteFunc(slices.Clone(config.NextProtos), func(name string) bool { return name == "h2" })
		return false
	}
	config.NextProtos = append([]string{"h2", "http/1.1"}, config.NextProtos...)
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(theirs == nil || theirs.HTTP1())
	server.Protocols.SetUnencryptedHTTP2(true)

	limits := *cmp.Or(server.HTTP2, new(http.HTTP2Config))
	limits.MaxConcurrentStreams = cmp.Or(limits.MaxConcurrentStreams, maxStreams)
	limits.MaxReceiveBufferPerStream = cmp.Or(limits.MaxReceiveBufferPerStream, streamWindow)
	limits.MaxReceiveBufferPerConnection = cmp.Or(limits.MaxReceiveBufferPerConnection, connectionWindow)
	limits.MaxReadFrameSize = cmp.Or(limits.MaxReadFrameSize, maxFrame)
	limits.SendPingTimeout, limits.PingTimeout = cmp.Or(limits.SendPingTimeout, pingAfter), cmp.Or(limits.PingTimeout, answerWithin)
	limits.WriteByteTimeout = cmp.Or(limits.WriteByteTimeout, pingAfter+answerWithin)
	server.HTTP2 = &limits

	addConnContext(server, func(ctx context.Context, c net.Conn) context.Context {
		if shared, is := c.(*http2Conn); is {
			return context.WithValue(ctx, http2Key{}, shared)
		}
		return ctx
	})
	server.Handler = countStreams(cmp.Or[http.Handler](server.Handler, http.DefaultServeMux))
	return true
}

type http2Key struct{}

// An http2Conn counts the headers that no handler has yet. The others are their streams'.
type http2Conn struct {
	*conn
	listener *tlsListener
	secured  *tlsConn
	state    tls.ConnectionState
	headers  *queue.Holding

	// Owned by the goroutine that reads.
	frames     frameScanner
	unfinished *time.Timer // or nil, unless a header's last frame has yet to come

	mu       sync.Mutex
	handlers int // that are running
	waiting  int // requests that have come while no more could run
	sessions int
	closed   bool
}

func (l *tlsListener) newHTTP2Conn(secured *tlsConn) *http2Conn {
	// Or else the kernel would take megabytes of one stream, which all others must wait behind.
	socket.LimitBacklog(secured.Conn.(*tls.Conn).NetConn())
	return &http2Conn{conn: &secured.conn, listener: l, secured: secured, state: secured.ConnectionState(), headers: l.limiter.newHolding(&secured.conn)}
}

// headerBytes is the most that one header takes. Its size on the wire says nothing, since it is compressed.
func (c *http2Conn) headerBytes() int {
	return 4 * cmp.Or(c.listener.server.MaxHeaderBytes, http.DefaultMaxHeaderBytes)
}

func (c *http2Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	requests, valid := c.frames.scan(p[:n])
	if !valid { // which net/http would take for HTTP/1
		return 0, errHeader
	}
	if c.frames.continued != (c.unfinished != nil) {
		c.watchHeader()
	}
	if requests > 0 {
		if bytes := c.noteRequests(requests); bytes > 0 && !c.headers.Reserve(bytes) {
			return 0, errHeader
		}
	}
	return n, err
}

// watchHeader follows the beginning and the end of a header that has several frames. It is counted only if it lingers:
// to evict it takes the whole connection, which a proxy shares between users, and a proxy sends a header at once.
func (c *http2Conn) watchHeader() {
	var deadline time.Time
	if c.unfinished == nil {
		if c.unfinished = time.AfterFunc(lingeringHeader, func() { c.headers.Reserve(c.headerBytes()) }); c.listener.timeout > 0 {
			deadline = time.Now().Add(c.listener.timeout)
		}
	} else {
		if !c.unfinished.Stop() {
			c.headers.Add(-c.headerBytes())
		}
		c.unfinished = nil
	}
	_ = c.SetReadDeadline(deadline) // on a closed connection the next read fails too
}

// noteRequests returns the bytes of those that must wait. A client that resets its streams can have net/http keep four for each handler.
func (c *http2Conn) noteRequests(requests int) (bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handlers < c.listener.server.HTTP2.MaxConcurrentStreams {
		return 0
	}
	c.waiting += requests
	return requests * c.headerBytes()
}

// addHandlers returns how many are running.
func (c *http2Conn) addHandlers(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	begun := min(max(n, 0), c.waiting)
	if c.handlers += n; c.handlers <= c.listener.server.HTTP2.MaxConcurrentStreams/2 {
		begun = c.waiting // the rest were refused
	}
	if c.waiting -= begun; begun > 0 {
		c.headers.Add(-begun * c.headerBytes())
	}
	return c.handlers
}

// addSessions keeps a connection that carries any from being closed to make room. They count for its descriptor.
func (c *http2Conn) addSessions(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions += n; c.sessions > 0 {
		c.listener.track(c, http.StateHijacked)
	} else if !c.closed {
		c.listener.track(c, http.StateNew)
	}
}

func (c *http2Conn) setState(state http.ConnState) {
	if state == http.StateClosed {
		c.secured.setState(state)
		c.headers.End()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.closed = true
	}
}
