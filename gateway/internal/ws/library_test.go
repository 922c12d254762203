package ws

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// reviewedVersion is the one whose source was read for what a reader needs.
const reviewedVersion = "v1.8.15"

type standIn struct {
	net.Conn
	input  bytes.Buffer
	writes [][]byte
}

func (s *standIn) Read(p []byte) (int, error) {
	if s.input.Len() == 0 {
		return 0, errNoMessage
	}
	return s.input.Read(p)
}

func (s *standIn) Write(p []byte) (int, error) {
	s.writes = append(s.writes, bytes.Clone(p))
	return len(p), nil
}

func (*standIn) Close() error { return nil }

// One connection of the library serves many sockets in turn. Its documentation does not promise that this works.
func TestWhatAPooledReaderNeedsOfTheLibrary(t *testing.T) {
	version, err := exec.Command("go", "list", "-m", "-f", "{{.Version}}", "github.com/coder/websocket").Output()
	if got := strings.TrimSpace(string(version)); err != nil || got != reviewedVersion {
		t.Errorf("coder/websocket is %q (%v), not %s. Check in its source that between messages a connection has no state, "+
			"no timer and no goroutine, and that its finalizer only closes it. Then change reviewedVersion.", got, err, reviewedVersion)
	}

	socket, goroutines := new(standIn), runtime.NumGoroutine()
	h := &handshake{header: http.Header{}, standIn: socket}
	h.buffers = bufio.ReadWriter{Reader: bufio.NewReaderSize(socket, readAhead), Writer: bufio.NewWriterSize(socket, maxControlFrame)}
	library, err := websocket.Accept(h, standInRequest, nil)
	if err != nil {
		t.Fatalf("it must accept on any Hijacker: %v", err)
	}
	defer library.CloseNow() //nolint:errcheck // a stand-in closes without fail
	if runtime.NumGoroutine() > goroutines {
		t.Error("it must start no goroutine")
	}
	h.buffers.Reader.Reset(socket)

	frame := func(first, mask byte, payload string) {
		socket.input.Write([]byte{first, masked | byte(len(payload)), mask, mask, mask, mask})
		for _, b := range []byte(payload) {
			socket.input.WriteByte(b ^ mask)
		}
	}
	for i, text := range []string{"one socket's", "", strings.Repeat("another's", 9), "odd"} {
		frame(opText, byte(i), text[:len(text)/3])
		frame(final, byte(7*i), text[len(text)/3:])
		_, message, err := library.Reader(context.Background())
		if err != nil {
			t.Fatalf("it must read a message after any other: %v", err)
		}
		if got, err := io.ReadAll(message); err != nil || string(got) != text {
			t.Errorf("it must keep nothing of one message for the next: got %q, %v", got, err)
		}
		if socket.input.Len()+h.buffers.Reader.Buffered() > 0 {
			t.Error("it must end a message at its last byte")
		}
	}

	// noteCompression changes a frame's first byte in the buffer, before the library reads it or just after a control frame.
	frame(final|deflated|opText, 1, "marked")
	next, _ := h.buffers.Peek(1)
	next[0] &^= deflated
	if _, message, err := library.Read(context.Background()); err != nil || string(message) != "marked" {
		t.Errorf("it must read frames through the buffer that it was given: got %q, %v", message, err)
	}

	frame(final|opPing, 1, strings.Repeat("x", 125))
	frame(final|opText, 1, "after")
	socket.input.WriteString(strings.Repeat("x", 100))
	if _, message, err := library.Read(context.Background()); err != nil || string(message) != "after" {
		t.Errorf("it must read on after a control frame: got %q, %v", message, err)
	}
	if left := socket.input.Len() + h.buffers.Reader.Buffered(); left != 100 {
		t.Errorf("it must read ahead only into the buffer that it was given: %d of 100 bytes are left", left)
	}
	if len(socket.writes) != 1 || len(socket.writes[0]) != 2+125 {
		t.Errorf("it must write a control frame whole, before it reads on: got %q", socket.writes)
	}
}
