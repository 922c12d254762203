package httpconn

import (
	"bytes"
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

var errHeader = &net.OpError{Op: "read", Err: errors.New("the header is too large")} // which net/http does not answer

// A conn is an HTTP/1 connection, whose requests' headers are counted as they are read.
type conn struct {
	net.Conn
	limiter *Limiter
	serving atomic.Bool // a request, whose header has been read

	// Owned by the goroutine that net/http serves it on.
	lines, bytes, counted int
	refused               bool
	memory                *queue.Holding // or nil
}

// Hijacked returns the connection that a hijacked one stands for.
func Hijacked(hijacked net.Conn) net.Conn {
	if c, ours := hijacked.(interface{ unwrap() net.Conn }); ours {
		return c.unwrap()
	}
	return hijacked
}

func (c *conn) unwrap() net.Conn  { return c.Conn }
func (c *conn) NetConn() net.Conn { return c.Conn }

// Read judges a header only once more of it is wanted, since what has been read may also hold a body.
func (c *conn) Read(p []byte) (int, error) {
	if c.serving.Load() {
		return c.Conn.Read(p)
	}
	if c.refused || c.bytes > 0 && !c.admit(len(p)) {
		return 0, errHeader
	}
	n, err := c.Conn.Read(p)
	c.lines, c.bytes = c.lines+bytes.Count(p[:n], []byte{'\n'}), c.bytes+n
	return n, err
}

func (c *conn) admit(more int) bool {
	if size := 2*(c.bytes+more) + c.lines*lineOverhead; c.bytes >= usualHeader || c.lines > maxHeaderLines {
		if c.memory == nil {
			c.memory = c.limiter.newHolding(c)
		}
		c.refused, c.counted = !c.memory.Reserve(size-c.counted), size
	}
	if !c.refused && c.lines > maxHeaderLines {
		c.refused = true
		_ = c.SetDeadline(time.Now().Add(lingerTime)) // here and below, a failure means that the client has gone
		fmt.Fprintf(c.Conn, "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"+
			`{"code":"too_large","message":"a request may have %d header lines"}`+"\n", maxHeaderLines)
		_ = c.CloseWrite()
		_, _ = io.CopyN(io.Discard, c.Conn, 1<<20)
	}
	return !c.refused
}

func (c *conn) setState(state http.ConnState) {
	if c.serving.Store(state == http.StateActive); state != http.StateActive {
		c.memory.End()
		c.lines, c.bytes, c.counted, c.memory = 0, 0, 0, nil
	}
}

// CloseWrite is what net/http looks for to end a connection gently.
func (c *conn) CloseWrite() error {
	if half, can := c.Conn.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return nil
}

// Account implements queue.Holder. Until a header is whole, nothing shows that it has a token.
func (c *conn) Account() queue.Account {
	return queue.Account{Name: "\xff" + c.RemoteAddr().String(), Anonymous: !c.serving.Load()}
}

// Dropped implements queue.Holder.
func (c *conn) Dropped(queue.Limit, int) { cut(c) }
