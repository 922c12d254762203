package sse

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/sluice/sluice/gateway/internal/httpconn"
)

// writeWithin bounds the writes that no session watches over: a response's header, and its end.
const writeWithin = 5 * time.Second

// supports reports whether a writer is a T, all the way down: a middleware's may only pass the call on.
func supports[T any](w http.ResponseWriter) bool {
	for {
		wrapper, wraps := w.(interface{ Unwrap() http.ResponseWriter })
		if !wraps {
			_, is := w.(T)
			return is
		}
		w = wrapper.Unwrap()
	}
}

// takeOver returns an HTTP/1 connection on which the response's header has been sent.
func takeOver(w http.ResponseWriter, chunked bool) (net.Conn, error) {
	header := w.Header().Clone()
	header.Set("Connection", "close")
	header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	if chunked { // without which some libraries wait until their buffer is full
		header.Set("Transfer-Encoding", "chunked")
	}
	hijacked, buffers, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCannotStream, err)
	}
	// The buffer keeps its first error for Flush, and a connection that cannot take a deadline is closed.
	_ = hijacked.SetWriteDeadline(time.Now().Add(writeWithin))
	_, _ = buffers.WriteString("HTTP/1.1 200 OK\r\n")
	_ = header.Write(buffers)
	_, _ = buffers.WriteString("\r\n")
	if buffers.Flush() != nil {
		hijacked.Close() // which the session finds at its first read
	}
	_ = hijacked.SetDeadline(time.Time{})
	conn, _ := httpconn.Hijacked(hijacked) // no later request will be answered
	return conn, nil
}
