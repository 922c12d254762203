package socket

import (
	"io"
	"net"
	"testing"
)

// A byteSource offers its bytes, and remembers whether it was last told that the socket is stalled.
type byteSource struct {
	Source
	bytes   []byte
	stalled bool
}

func (s *byteSource) Unsent(dst [][]byte, _ int) [][]byte { return append(dst, s.bytes) }
func (s *byteSource) Sent(n int) bool                     { s.bytes = s.bytes[n:]; return len(s.bytes) > 0 }
func (s *byteSource) SetStalled(stalled bool)             { s.stalled = stalled }

// A Source that is left marked as stalled wakes nobody, and would grow unseen by any limit.
func TestAWriteThatSucceedsEndsAStall(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	pool, err := NewPool()
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()

	var conn Conn
	source := &byteSource{bytes: []byte("hi"), stalled: true}
	pool.Adopt(&conn, accepted, nil, source, nil)
	link := conn.link.(*polled)
	defer link.close()
	link.stalled.Store(true)
	link.flush()
	if _, err := io.ReadFull(client, make([]byte, 2)); err != nil || source.stalled {
		t.Errorf("read: %v; still stalled: %v", err, source.stalled)
	}
}
