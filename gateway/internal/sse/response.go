package sse

import (
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// A response is a net.Conn that writes a response's body, and reads only its end.
// A deadline is either none or past, which is all that the socket package sets.
type response struct {
	net.Conn // nil, for the methods that are not called

	gone        <-chan struct{} // the client
	interrupted chan struct{}   // has a value while reads must fail
	ended       chan struct{}
	end         sync.Once
	whole       bool // all was sent; set before ended is closed

	writing sync.Mutex
	w       http.ResponseWriter // nil once its handler may have returned
}

func newResponse(w http.ResponseWriter, r *http.Request) *response {
	// The server's timeouts are for responses that end. Where a middleware hides them, they end this one too.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	_ = control.SetWriteDeadline(time.Time{})
	return &response{w: w, gone: r.Context().Done(), interrupted: make(chan struct{}, 1), ended: make(chan struct{})}
}

// serve keeps the request's handler until the response has ended, and nothing writes to it.
func (r *response) serve() {
	control := http.NewResponseController(r.w)
	if <-r.ended; r.whole {
		_ = control.SetWriteDeadline(time.Now().Add(writeWithin))
	} else {
		_ = control.SetWriteDeadline(time.Unix(1, 0)) // on HTTP/2 that resets this stream alone
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	r.w = nil
}

func (r *response) Write(p []byte) (int, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.w == nil {
		return 0, net.ErrClosed
	}
	if _, err := r.w.Write(p); err != nil {
		return 0, err
	}
	return len(p), http.NewResponseController(r.w).Flush()
}

func (r *response) Read([]byte) (int, error) {
	select {
	case <-r.interrupted:
		return 0, os.ErrDeadlineExceeded
	case <-r.gone:
	case <-r.ended:
	}
	return 0, io.EOF
}

func (r *response) SetReadDeadline(deadline time.Time) error {
	select {
	case <-r.interrupted:
	default:
	}
	if !deadline.IsZero() {
		r.interrupted <- struct{}{} // the calls come one at a time, so there is space
	}
	return nil
}

func (r *response) SetWriteDeadline(time.Time) error { return r.finish(false) }
func (r *response) Close() error                     { return r.finish(false) }
func (r *response) CloseWrite() error                { return r.finish(true) }

func (r *response) finish(whole bool) error {
	r.end.Do(func() {
		r.whole = whole
		close(r.ended)
	})
	return nil
}
