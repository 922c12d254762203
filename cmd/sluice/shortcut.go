package main

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"

	"golang.org/x/net/http/httpguts"
)

// A shortcut runs the handler on a WebSocket handshake without an http.Server, whose goroutines, buffers
// and timers are a third of what a connection costs. It takes only the usual case: the whole request is
// there, and is accepted. Anything else is left unread for the server, which gives the real answer.
type shortcut struct {
	handler http.Handler

	// The request under way. There is one at a time.
	text     bytes.Reader
	reader   *bufio.Reader
	conn     net.Conn
	request  []byte
	header   http.Header
	hijacked bool
}

func newShortcut(handler http.Handler) *shortcut {
	return &shortcut{handler: handler, reader: bufio.NewReader(nil), header: http.Header{}}
}

func (s *shortcut) take(conn net.Conn, first []byte) bool {
	end := bytes.Index(first, []byte("\r\n\r\n"))
	if end < 0 || !bytes.HasPrefix(first, []byte("GET /ws HTTP/1.1\r\n")) {
		return false
	}
	s.conn, s.request, s.hijacked = conn, first[:end+4], false
	s.text.Reset(s.request)
	s.reader.Reset(&s.text)
	request, err := http.ReadRequest(s.reader)
	if err != nil || s.reader.Buffered()+s.text.Len() > 0 || !isUsual(request) {
		return false
	}
	request.RemoteAddr = conn.RemoteAddr().String()
	clear(s.header)
	s.handler.ServeHTTP(s, request)
	return s.hijacked
}

// isUsual leaves to the server all that it would refuse or treat specially. Also a token,
// since checking one may wait for its issuer, which the goroutine that accepts must not.
func isUsual(request *http.Request) bool {
	for name := range request.Header {
		if name == "Authorization" || name == "Expect" || !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	return request.ContentLength == 0 && request.Host != "" && httpguts.ValidHostHeader(request.Host)
}

func (s *shortcut) Header() http.Header            { return s.header }
func (s *shortcut) WriteHeader(int)                {}
func (s *shortcut) Write(body []byte) (int, error) { return len(body), nil }

// Hijack consumes the request, which has only been looked at so far.
func (s *shortcut) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	_, err := io.ReadFull(s.conn, s.request)
	s.hijacked = err == nil
	return s.conn, bufio.NewReadWriter(s.reader, nil), err
}
