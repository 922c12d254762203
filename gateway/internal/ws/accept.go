// Package ws is the WebSocket interface, which carries the JSON protocol in frames.
//
// The library does the handshake, the reading, and the answers to control frames. Data frames are made once
// by the hub's formats and go around it; what it writes itself joins them in the session's queue.
//
// The library runs on a stand-in for the socket, and has no state between messages. So a connection borrows it, and its
// buffers, only while there is input. library_test.go states what this needs of the library, and fails on any other version.
//
// Compression goes around the library too. deflate.go makes frames that refer to nothing outside their piece, so that readers
// can share them, and inflate.go waits for a whole message. No connection holds a compressor or an inflater.
package ws

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/gateway/internal/httpconn"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/socket"
	"github.com/sluice/sluice/hub"
)

// With this subprotocol a frame holds an array of events.
const batchProtocol = "sluice.batch"

var subprotocols = []string{batchProtocol}

// A HandshakeError is why a request cannot become a WebSocket.
type HandshakeError struct {
	Status int
	error
}

// Accept upgrades a request whose origin has been checked, and returns once the pool serves it.
// A token that is not empty acts as a first auth command. The caller answers a refusal.
func Accept(w http.ResponseWriter, request *http.Request, token, address string, sessions *session.Registry, pool *socket.Pool) *HandshakeError {
	h := &handshake{header: w.Header()}
	r, err := newReader(h, request)
	if err != nil {
		h.header.Del("Content-Type")
		return &HandshakeError{h.status, err}
	}
	conn, buffers, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return &HandshakeError{http.StatusNotImplemented, fmt.Errorf("the server or a middleware cannot hand the connection over: %w", err)}
	}
	// net/http may have read the first frames along with the request.
	early, _ := buffers.Peek(buffers.Reader.Buffered())
	conn, unread := httpconn.Hijacked(conn)

	// A browser cannot withhold its offer, so a page declines in the URL.
	mayCompress := sessions.Hub.Compresses() && request.URL.Query().Get("compress") != "false"
	c, format := new(connection), h.chooseFormat(request, strings.EqualFold(r.library.Subprotocol(), batchProtocol), mayCompress)
	sessions.Init(&c.Session, c, format, &c.socket, address)
	pool.Adopt(&c.socket, conn, append(slices.Clip(early), unread...), c.Queue(), &c.Session)
	defer c.socket.Start()
	defer c.Queue().Recover()
	c.Queue().Send(h.answer())
	if c.Open(); token != "" && !c.Closing() {
		c.borrowScratch().commands.Authenticate(nil, token)
		c.Waiting()
	}
	return nil
}

// A handshake takes down the library's answer to a request, and hands it a stand-in for the connection.
type handshake struct {
	header http.Header
	status int

	standIn net.Conn
	buffers bufio.ReadWriter
}

// chooseFormat adds to the answer whether the connection has permessage-deflate.
func (h *handshake) chooseFormat(request *http.Request, batches, mayCompress bool) *hub.Format {
	offer, compresses := deflateOffer{}, false
	if mayCompress {
		offer, compresses = chooseOffer(request.Header)
	}
	if compresses {
		offer.noTakeover = offer.noTakeover || batches // a batch refers to no other, so the client need keep no window
		h.header.Set(extensionsHeader, offer.answer())
	}
	switch {
	case batches && compresses:
		return batchedDeflated
	case batches:
		return batched
	case compresses && offer.noTakeover:
		return singleDeflatedApart
	case compresses:
		return singleDeflated
	}
	return single
}

// answer returns the response to a handshake that was accepted.
func (h *handshake) answer() []byte {
	answer := bytes.NewBuffer(append(make([]byte, 0, 176), "HTTP/1.1 101 Switching Protocols\r\n"...))
	_ = h.header.Write(answer) // a Buffer does not fail
	return append(answer.Bytes(), "\r\n"...)
}

func (h *handshake) Header() http.Header                          { return h.header }
func (h *handshake) WriteHeader(status int)                       { h.status = status }
func (h *handshake) Write(text []byte) (int, error)               { return len(text), nil }
func (h *handshake) Hijack() (net.Conn, *bufio.ReadWriter, error) { return h.standIn, &h.buffers, nil }
