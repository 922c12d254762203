package httpconn

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/queue"
)

// streamBytes is what a request holds beside its header and body: a goroutine and its buffers.
const streamBytes = 16 << 10

// A stream is one request on an HTTP/2 connection. Evicting it leaves the others alone.
type stream struct {
	conn   *http2Conn
	memory *queue.Holding // or nil
	own    int            // of that, what is not for the header or the body

	caller atomic.Pointer[queue.Account] // once its token is verified

	mu sync.Mutex
	w  http.ResponseWriter // nil once its handler has returned
}

type streamKey struct{}

func countStreams(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, shared := r.Context().Value(http2Key{}).(*http2Conn)
		if !shared {
			next.ServeHTTP(w, r)
			return
		}
		s := &stream{conn: c, w: w}
		defer s.end()
		if c.addHandlers(1) > 1 { // the first is bounded with its connection, as in HTTP/1
			s.own = streamBytes
		}
		if bytes := s.own + c.requestBytes(r); bytes > 0 {
			if s.memory = c.limiter.newHolding(s); !s.memory.Reserve(bytes) {
				panic(http.ErrAbortHandler)
			}
		}
		r = r.WithContext(context.WithValue(r.Context(), streamKey{}, s))
		r.TLS = &c.state
		if next.ServeHTTP(w, r); s.memory != nil {
			_ = http.NewResponseController(w).Flush() // so that it is still counted while the client does not take its answer
		}
	})
}

// requestBytes counts a header that is not of the usual size, and as much of the body as can come before it is read.
func (c *http2Conn) requestBytes(r *http.Request) int {
	bytes, lines := len(r.Method)+len(r.Host)+len(r.RequestURI), 0
	for name, values := range r.Header {
		for _, value := range values {
			bytes, lines = bytes+len(name)+len(value), lines+1
		}
	}
	if bytes >= usualHeader || lines > maxHeaderLines {
		bytes = headerMemory(bytes, lines)
	} else {
		bytes = 0
	}
	body := int64(c.listener.server.HTTP2.MaxReceiveBufferPerStream)
	if r.ContentLength >= 0 {
		body = min(body, r.ContentLength)
	}
	if body >= usualHeader {
		bytes += int(body)
	}
	return bytes
}

func (s *stream) end() {
	s.memory.End()
	s.conn.addHandlers(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
}

// CarrySession says that a request has become a session, and is bounded as one until end is called.
func CarrySession(r *http.Request) (end func()) {
	s, ours := r.Context().Value(streamKey{}).(*stream)
	if !ours {
		return func() {}
	}
	if s.conn.addSessions(1); s.own > 0 {
		s.memory.Add(-s.own)
	}
	return func() {
		if s.conn.addSessions(-1); s.own > 0 {
			s.memory.Add(s.own)
		}
	}
}

// Account implements queue.Holder.
func (s *stream) Account() queue.Account {
	if account := s.caller.Load(); account != nil {
		return *account
	}
	return s.conn.Account()
}

// Dropped implements queue.Holder.
func (s *stream) Dropped(queue.Limit, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w != nil {
		_ = http.NewResponseController(s.w).SetWriteDeadline(time.Unix(1, 0)) // which resets the stream, and does not fail
	}
}
