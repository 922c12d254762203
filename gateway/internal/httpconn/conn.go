package httpconn

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/queue"
)

const (
	// maxHeaderLines is needed beside MaxHeaderBytes, since net/http spends twenty times its size on a tiny field.
	maxHeaderLines = 200
	lineOverhead   = 128
	// usualHeader is as much as net/http reads at a time. The budget counts a header that is longer.
	usualHeader = 4 << 10
	// lingerTime is for a refused client to read the answer, which closing on its unread input would destroy.
	lingerTime = 500 * time.Millisecond
)

// headerMemory returns what net/http holds for a header.
func headerMemory(bytes, lines int) int { return 2*bytes + lines*lineOverhead }

var errLines = fmt.Errorf("a request may have %d header lines", maxHeaderLines)

var errHeader = &net.OpError{Op: "read", Err: errors.New("the header is too large")} // which net/http does not answer

// A conn is an HTTP/1 connection, whose requests' headers are counted as they are read.
type conn struct {
	net.Conn
	limiter *Limiter
	serving atomic.Bool                   // a request, whose header has been read
	caller  atomic.Pointer[queue.Account] // of that request, once its token is verified
	known   atomic.Bool                   // one of its requests has had a token

	unread []byte // taken from Conn, and held back; net/http orders its reads

	// Owned by the goroutine that net/http serves it on.
	lines, bytes, counted int
	inLine, refused       bool
	memory                *queue.Holding // or nil
}

// Hijacked returns the connection that a hijacked one stands for, and input that comes before all that it has yet to bring.
func Hijacked(hijacked net.Conn) (_ net.Conn, unread []byte) {
	if c, ours := hijacked.(interface{ base() *conn }); ours {
		return c.base().Conn, c.base().unread
	}
	return hijacked, nil
}

func (c *conn) base() *conn       { return c }
func (c *conn) NetConn() net.Conn { return c.Conn }

type connKey struct{}

// Verified says whose token a request has. Until then its header counts as that of a client without one.
func Verified(r *http.Request, account queue.Account) {
	if s, shared := r.Context().Value(streamKey{}).(*stream); shared {
		s.conn.known.Store(true)
		s.caller.Store(new(account))
	} else if c, ours := r.Context().Value(connKey{}).(*conn); ours {
		c.known.Store(true)
		c.caller.Store(new(account))
	}
}

// CheckHeader is for a request whose header may have come along with an earlier one, or not by Serve at all.
func CheckHeader(r *http.Request) error {
	lines := 0
	for _, values := range r.Header {
		lines += len(values)
	}
	if lines > maxHeaderLines {
		return errLines
	}
	return nil
}

// Read judges a header before net/http parses it.
func (c *conn) Read(p []byte) (int, error) {
	if c.serving.Load() {
		return c.readLines(p)
	}
	if c.refused {
		return 0, errHeader
	}
	n, err := c.readLines(p)
	if c.count(p[:n]); !c.admit() {
		return 0, errHeader
	}
	return n, err
}

// readLines gives net/http's buffer no more lines than a header may have, since those that follow one request
// there become the next one's header without being counted. A larger read goes straight into a body.
func (c *conn) readLines(p []byte) (n int, err error) {
	if len(c.unread) == 0 {
		n, err = c.Conn.Read(p)
		if len(p) > usualHeader || bytes.Count(p[:n], []byte{'\n'}) <= maxHeaderLines {
			return n, err
		}
		c.unread = bytes.Clone(p[:n]) // an error will come again
	}
	end := 0
	for range maxHeaderLines {
		end += bytes.IndexByte(c.unread[end:], '\n') + 1
	}
	n = copy(p, c.unread[:cmp.Or(end, len(c.unread))])
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

// count stops at the blank line, since a body may follow.
func (c *conn) count(input []byte) {
	for line := range bytes.Lines(input) {
		c.bytes += len(line)
		c.inLine = c.inLine || len(bytes.TrimRight(line, "\r\n")) > 0
		switch {
		case line[len(line)-1] != '\n':
		case c.inLine:
			c.lines, c.inLine = c.lines+1, false
		case c.lines > 0 && len(line) <= len("\r\n"):
			return
		}
	}
}

func (c *conn) admit() bool {
	tooMany := c.lines > 1+maxHeaderLines // the first is the request's own
	if size := headerMemory(c.bytes, c.lines); c.bytes >= usualHeader || tooMany {
		if c.memory == nil {
			c.memory = c.limiter.newHolding(c)
		}
		c.refused, c.counted = !c.memory.Reserve(size-c.counted), size
	}
	if !c.refused && tooMany {
		c.refused = true
		_ = c.SetDeadline(time.Now().Add(lingerTime)) // here and below, a failure means that the client has gone
		fmt.Fprintf(c.Conn, "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"+
			`{"code":"too_large","message":"%v"}`+"\n", errLines)
		_ = c.CloseWrite()
		_, _ = io.CopyN(io.Discard, c.Conn, 1<<20)
	}
	return !c.refused
}

func (c *conn) setState(state http.ConnState) {
	if c.serving.Store(state == http.StateActive); state != http.StateActive {
		c.memory.End()
		c.caller.Store(nil)
		c.lines, c.bytes, c.counted, c.inLine, c.memory = 0, 0, 0, false, nil
	}
}

// CloseWrite is what net/http looks for to end a connection gently.
func (c *conn) CloseWrite() error {
	if half, can := c.Conn.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return nil
}

// Account implements queue.Holder.
func (c *conn) Account() queue.Account {
	if account := c.caller.Load(); account != nil {
		return *account
	}
	return c.limiter.anonymous.Account(c.RemoteAddr().String())
}

// Dropped implements queue.Holder.
func (c *conn) Dropped(queue.Limit, int) { cut(c) }
