package ws

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"runtime"
	"sync"

	"github.com/coder/websocket"
)

// errNoMessage ends a read that met only a control frame. Otherwise the library would go on to
// wait for a message, and every idle connection would own a goroutine after its first ping.
var errNoMessage = errors.New("no message follows")

// A reader is one of the library's connections, on a stand-in for a socket. Between messages
// it has no state, and it is half of a connection's memory, so connections borrow one while they have input.
// library_test.go states what that needs of the library.
type reader struct {
	net.Conn // nil, for the methods that the library does not call

	library    *websocket.Conn
	buffer     *bufio.Reader // between the library and the stand-in
	connection *connection

	inMessage       bool
	deflated        bool // that message is compressed
	betweenMessages bool // the library has handled a control frame, and read nothing since
	broken          bool // the socket has failed a read
	spent           bool // a control frame has set one of the library's timers, which could still close it
}

const (
	// The library reads ahead as little as can be, since the socket has a buffer of its own while there is input.
	readAhead = 16
	// Its writer holds the largest control frame, so that each reaches the queue whole.
	maxControlFrame = 128
)

var standInRequest = &http.Request{Method: http.MethodGet, ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{
	"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
	"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
}}

var readers = sync.Pool{New: func() any {
	r, err := newReader(&handshake{header: http.Header{}}, standInRequest)
	if err != nil {
		panic(err) // the request is a constant
	}
	return r
}}

// newReader has the library check a handshake and choose the answer, which is the only way to get one of its connections.
func newReader(h *handshake, request *http.Request) (*reader, error) {
	r := new(reader)
	r.buffer = bufio.NewReaderSize(r, readAhead)
	h.standIn, h.buffers = r, bufio.ReadWriter{Reader: r.buffer, Writer: bufio.NewWriterSize(r, maxControlFrame)}
	var err error
	r.library, err = websocket.Accept(h, request, &websocket.AcceptOptions{
		Subprotocols:       subprotocols,
		InsecureSkipVerify: true, // the gateway has one origin check, for all routes
		OnPingReceived:     func(context.Context, []byte) bool { r.noteControlFrame(); return true },
		OnPongReceived:     func(_ context.Context, payload []byte) { r.noteControlFrame(); r.connection.notePong(payload) },
	})
	if err != nil {
		return nil, err
	}
	runtime.SetFinalizer(r.library, nil) // there is nothing to close, and it would keep its own cycle alive
	r.library.SetReadLimit(-1)           // readMessage has the limit, which changes with the session
	r.buffer.Reset(r)
	return r, nil
}

func (c *connection) borrowReader() *reader {
	if c.reader == nil {
		c.reader = readers.Get().(*reader)
		c.reader.connection = c
	}
	return c.reader
}

func (c *connection) returnReader() {
	if r := c.reader; r != nil && !r.spent {
		r.connection = nil
		readers.Put(r)
	}
	c.reader = nil
}

// holdsInput reports whether the reader, which may be nil, has read ahead.
func (r *reader) holdsInput() bool { return r != nil && r.buffer.Buffered() > 0 }

func (r *reader) noteControlFrame() {
	r.spent, r.betweenMessages = true, !r.inMessage && !r.holdsInput()
	r.connection.NoteControlFrame()
	if !r.inMessage && r.holdsInput() { // the library goes straight on to the next frame
		r.noteCompression()
	}
}

func (r *reader) Read(p []byte) (int, error) {
	if r.betweenMessages {
		return 0, errNoMessage
	}
	// Input is paid for here, since the library hands on neither control frames nor empty fragments.
	// It reads so little ahead that a price for each read is one for every three frames at least.
	r.connection.PayOrWait()
	n, err := r.connection.socket.Read(p)
	r.connection.NoteInput(n)
	r.broken = err != nil
	return n, err
}

func (r *reader) Write(frame []byte) (int, error) {
	r.connection.sendControlFrame(bytes.Clone(frame))
	return len(frame), nil
}

func (r *reader) Close() error {
	r.connection.socket.Stop()
	return nil
}
