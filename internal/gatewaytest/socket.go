package gatewaytest

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// The first byte of a frame is an opcode, with Final on the last frame of a message.
const (
	Final        = 0x80
	Deflated     = 0x40 // on the first frame of a compressed message
	Continuation = 0x0
	Text         = 0x1
	Binary       = 0x2
	Close        = 0x8
	Ping         = 0x9
	Pong         = 0xa
)

// Frame returns a masked frame, as a client sends it.
func Frame(first byte, payload string) []byte {
	frame := Header(first, uint64(len(payload)))
	mask := [4]byte(frame[len(frame)-4:])
	frame = append(frame, payload...)
	for i, body := 0, frame[len(frame)-len(payload):]; i < len(body); i++ {
		body[i] ^= mask[i%4]
	}
	return frame
}

// Header returns the beginning of a frame, up to the end of its mask.
func Header(first byte, size uint64) []byte {
	header := []byte{first, 0x80 | byte(size)}
	if size > math.MaxUint16 {
		header = binary.BigEndian.AppendUint64([]byte{first, 0x80 | 127}, size)
	} else if size > 125 {
		header = binary.BigEndian.AppendUint16([]byte{first, 0x80 | 126}, uint16(size))
	}
	return append(header, 0x1f, 0xa2, 0x53, 0xc4)
}

// A Socket is a connection on which a test writes any bytes. Nothing reads it in the background,
// so it stalls whenever the test does not read. One goroutine may read while another writes.
type Socket struct {
	TCP *net.TCPConn

	// Of the frame that was read last: its payload's size as it came, and whether it was compressed.
	LastSize     int
	LastDeflated bool

	// Received is the bytes of all frames, with their headers.
	Received int

	inflater *inflater // nil without permessage-deflate
	t        testing.TB
	conn     net.Conn
	reader   *bufio.Reader
}

// Connect opens a connection, and sends nothing on it. It is closed when the test ends.
func (s *Server) Connect() *Socket {
	s.t.Helper()
	conn, err := net.DialTimeout("tcp", s.Addr, Patience)
	if err != nil {
		s.t.Fatal(err)
	}
	socket := &Socket{TCP: conn.(*net.TCPConn), t: s.t, conn: conn}
	if s.tls != nil {
		socket.conn = tls.Client(conn, s.tls)
	}
	socket.reader = bufio.NewReader(socket.conn)
	s.t.Cleanup(socket.Close)
	return socket
}

// Handshake returns a request for a WebSocket. Each further header is written "Name: value".
func (s *Server) Handshake(headers ...string) []byte {
	lines := append([]string{"GET /ws HTTP/1.1", "Host: " + s.Addr, "Connection: Upgrade", "Upgrade: websocket",
		"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: c2l4dGVlbiBieXRlcyBvaw=="}, headers...)
	return []byte(strings.Join(lines, "\r\n") + "\r\n\r\n")
}

// Write sends the pieces in one write. It may fail, since the gateway may have closed the connection.
func (s *Socket) Write(pieces ...[]byte) error {
	var all []byte
	for _, piece := range pieces {
		all = append(all, piece...)
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(Patience)) // on a closed connection the write fails too
	_, err := s.conn.Write(all)
	return err
}

// ReadResponse reads an HTTP response.
func (s *Socket) ReadResponse() Response {
	s.t.Helper()
	_ = s.conn.SetReadDeadline(time.Now().Add(Patience))
	response, err := http.ReadResponse(s.reader, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return Response{response.StatusCode, response.Header, string(body)}
}

// ReadFrame returns the opcode and payload of the next frame, inflated if need be.
func (s *Socket) ReadFrame() (opcode byte, payload []byte, err error) {
	first, size, err := s.readHeader()
	if err != nil {
		return 0, nil, err
	}
	if s.reader.Buffered() < size {
		_ = s.conn.SetReadDeadline(time.Now().Add(Patience))
	}
	payload, s.LastSize, s.LastDeflated = make([]byte, size), size, first&Deflated != 0
	if _, err = io.ReadFull(s.reader, payload); err == nil && s.LastDeflated {
		if payload, err = s.inflater.inflate(payload); err != nil {
			s.t.Errorf("the gateway sent a message that does not inflate: %v", err)
		}
	}
	return first &^ (Final | Deflated), payload, err
}

// readHeader returns a frame's first byte and size. It refuses a header that a browser would.
func (s *Socket) readHeader() (first byte, _ int, err error) {
	if s.reader.Buffered() < 10 {
		_ = s.conn.SetReadDeadline(time.Now().Add(Patience))
	}
	var header [10]byte
	if _, err := io.ReadFull(s.reader, header[:2]); err != nil {
		return 0, 0, err
	}
	size, least, more := uint64(header[1]), uint64(0), 0
	switch size {
	case 126:
		more, err = io.ReadFull(s.reader, header[2:4])
		size, least = uint64(binary.BigEndian.Uint16(header[2:])), 126
	case 127:
		more, err = io.ReadFull(s.reader, header[2:])
		size, least = binary.BigEndian.Uint64(header[2:]), math.MaxUint16+1
	}
	if err != nil {
		return 0, 0, err
	}
	opcode := header[0] &^ Final
	text, control := opcode == Text || opcode == Deflated|Text && s.inflater != nil, opcode >= Close && opcode <= Pong && size <= 125
	if header[0]&Final == 0 || header[1] > 127 || size < least || size > 1<<30 || !text && !control {
		s.t.Errorf("the gateway sent the bad frame header % x", header)
		return 0, 0, fmt.Errorf("bad frame header % x", header)
	}
	s.Received += 2 + more + int(size)
	return header[0], int(size), nil
}

// Narrow fixes the kernel's receive buffer at a small size, so that a stall soon reaches the gateway.
func (s *Socket) Narrow() {
	s.t.Helper()
	if err := s.TCP.SetReadBuffer(64 << 10); err != nil {
		s.t.Fatal(err)
	}
}

// Close closes the connection, with no close frame.
func (s *Socket) Close() { _ = s.TCP.Close() }

// Reset ends the connection with a TCP reset.
func (s *Socket) Reset() {
	_ = s.TCP.SetLinger(0) // fails only once it is closed
	s.Close()
}
