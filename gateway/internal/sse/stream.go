// Package sse carries sessions in the body of an HTTP response, as Server-Sent Events.
//
// An HTTP/1 connection is taken over from net/http, and then costs what a WebSocket does. Any other
// response is made to look like a connection. Either way the socket package writes it, under the same rules.
//
// A [Reader] answers nothing. So its signs of life, and how far it is under latest, go by what its connection takes.
// It comes back with its last event's id, and for each name gets all that it missed or a gap; id.go says which.
// EventSource gives up after any status but 200, so one that is coming back gets a passing refusal as an event.
package sse

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice/sluice/gateway/internal/httpconn"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/socket"
)

// ErrCannotStream is wrapped by the errors of Init and Serve.
var ErrCannotStream = errors.New("the server or a middleware cannot stream a response")

// A Stream is a session whose output is a response. After Init and Open, commands go through Do,
// and what they bring waits in the queue. The request's handler then calls Serve, or Cancel to answer otherwise.
type Stream struct {
	session.Session
	conn conn

	takesOver bool // the connection, from net/http
}

// Init readies a zero Stream. The protocol's ReadCommands has nothing to do, and its frames are made by Encoding.
func (s *Stream) Init(sessions *session.Registry, protocol session.Protocol, formats *Formats, w http.ResponseWriter, r *http.Request, address string) error {
	// A middleware that compresses must see the body.
	s.takesOver = r.ProtoMajor == 1 && supports[http.Hijacker](w) && w.Header().Get("Content-Encoding") == ""
	if !s.takesOver && !supports[http.Flusher](w) {
		return fmt.Errorf("%w: its ResponseWriter has neither Flush nor Unwrap", ErrCannotStream)
	}
	encoding := &formats.plain
	if s.takesOver && r.ProtoMinor > 0 {
		encoding = &formats.chunked
	}
	s.conn.session, s.conn.encoding = &s.Session, encoding
	s.conn.duplex, _ = protocol.(Duplex)
	sessions.Init(&s.Session, protocol, &encoding.Format, &s.conn, address)
	return nil
}

// Encoding returns what makes the stream's frames.
func (s *Stream) Encoding() *Encoding { return s.conn.encoding }

// Do runs commands, from any goroutine, one call at a time. It runs nothing once the session is closing.
func (s *Stream) Do(commands func()) {
	s.conn.commands.Lock()
	defer s.conn.commands.Unlock()
	defer s.Queue().Recover()
	if !s.Closing() {
		commands()
		s.Waiting()
	}
}

// Cancel ends a session that was opened and will not be served.
func (s *Stream) Cancel() {
	s.Close(session.ClientClosed)
	s.Queue().Discard()
	s.conn.Closed()
}

// Serve answers the request, whose body must have been read. It returns once the response needs its handler
// no more, which may be at once or when the session has ended. After an error nothing has been sent.
func (s *Stream) Serve(w http.ResponseWriter, r *http.Request, pool *socket.Pool) error {
	SetHeaders(w.Header())
	if !s.takesOver {
		defer httpconn.CarrySession(r)()
		body := newResponse(w, r)
		w.WriteHeader(http.StatusOK) // which leaves with the first frame
		s.conn.start(pool, body)
		body.serve()
		return nil
	}
	taken, err := takeOver(w, s.Encoding().chunked)
	if err != nil {
		w.Header().Del("Content-Type")
		s.Cancel()
		return err
	}
	s.conn.start(pool, taken)
	return nil
}

// SetHeaders sets those of an event stream, which no proxy may store, compress or hold back.
func SetHeaders(header http.Header) {
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-store, no-transform")
	header.Set("X-Accel-Buffering", "no")
}
