package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const patience = 30 * time.Second

// connect returns both ends of a loopback connection.
func connect(t testing.TB) (client, accepted net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if client, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	if accepted, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	_ = client.SetDeadline(time.Now().Add(patience))
	return client, accepted
}

func newTestPool(t testing.TB) *Pool {
	pool, err := NewPool()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// An echo is a Handler and a Source that sends its input back, and "bye" at the end. It panics where it is told to.
type echo struct {
	conn   Conn
	client net.Conn

	lastReadables, closes atomic.Int32
	stalls                atomic.Int32

	mu     sync.Mutex
	panics map[string]int // how many more times, by method
	output []byte
	stacks []string
}

func startEcho(t *testing.T, pool *Pool, portable bool, panics map[string]int) *echo {
	e := &echo{panics: panics}
	var accepted net.Conn
	if e.client, accepted = connect(t); portable {
		accepted = struct{ *net.TCPConn }{accepted.(*net.TCPConn)}
	}
	pool.Adopt(&e.conn, accepted, nil, e, e)
	e.conn.Start()
	t.Cleanup(func() {
		e.client.Close()
		await(t, "Closed", func() bool { return e.closes.Load() > 0 })
	})
	return e
}

func (e *echo) enter(method string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.panics[method] > 0 {
		e.panics[method]--
		panic(method)
	}
}

func (e *echo) send(text []byte) {
	e.mu.Lock()
	e.output = append(e.output, text...)
	e.mu.Unlock()
	e.conn.Wake(true)
}

// Readable waits for whole pairs of bytes, so that an odd one causes Waiting.
func (e *echo) Readable() bool {
	for e.conn.More() {
		e.enter("Readable")
		pair := make([]byte, 2)
		if _, err := io.ReadFull(&e.conn, pair); err != nil {
			e.lastReadables.Add(1)
			e.send([]byte("bye"))
			return false
		}
		e.send(pair)
	}
	return true
}

func (e *echo) Waiting() { e.enter("Waiting") }
func (e *echo) Closed()  { e.closes.Add(1); e.enter("Closed") }
func (e *echo) Discard() { e.enter("Discard"); e.drop(1 << 30) }

func (e *echo) Panicked(any) {
	e.mu.Lock()
	e.stacks = append(e.stacks, string(debug.Stack()))
	e.mu.Unlock()
	e.enter("Panicked")
}

func (e *echo) Unsent(dst [][]byte, maxBytes int) [][]byte {
	e.enter("Unsent")
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.output) == 0 {
		return dst
	}
	return append(dst, e.output[:min(len(e.output), maxBytes)])
}

func (e *echo) drop(n int) (more bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.output = e.output[min(n, len(e.output)):]
	return len(e.output) > 0
}

func (e *echo) Sent(n int) bool { e.enter("Sent"); return e.drop(n) }
func (e *echo) Empty() bool     { e.enter("Empty"); return !e.drop(0) }

func (*echo) HoldOutput(int) func() { return func() {} }

func (e *echo) SetStalled(stalled bool) {
	if !stalled {
		e.enter("SetStalled(false)")
		return
	}
	e.stalls.Add(1)
	e.enter("SetStalled(true)")
}

func (e *echo) reported() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.stacks
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	write := func(text string) func(*testing.T, *echo) {
		return func(_ *testing.T, e *echo) { _, _ = io.WriteString(e.client, text) }
	}
	stop := func(_ *testing.T, e *echo) { e.conn.Stop() }
	stall := func(t *testing.T, e *echo) {
		e.send(make([]byte, 16<<20))
		await(t, "a stall", func() bool { return e.stalls.Load() > 0 })
	}
	for _, c := range []struct {
		panics        string // the methods, once for each time; the first is where it begins
		cause         func(*testing.T, *echo)
		lastReadables int32
		wantBye       bool
	}{
		{"Readable", write("hi"), 1, true},
		{"Readable Panicked", write("hi"), 1, true},
		{"Readable Readable", write("hi"), 0, false},
		{"Readable Readable Discard", write("hi"), 0, false},
		{"Waiting", write("h"), 1, true},
		{"Closed", stop, 1, true},
		{"Unsent", write("hi"), 1, false},
		{"Unsent Discard", write("hi"), 1, false},
		{"Sent", write("hi"), 1, false},
		{"Empty", stop, 1, false},
		{"Discard", stop, 1, true},
		{"SetStalled(true)", stall, 1, false},
		{"SetStalled(false)", stall, 1, false},
	} {
		for path, portable := range map[string]bool{"polled": false, "portable": true} {
			t.Run(c.panics+","+path, func(t *testing.T) {
				methods, panics := strings.Fields(c.panics), map[string]int{}
				for _, method := range methods {
					panics[method]++
				}
				pool := newTestPool(t)
				e := startEcho(t, pool, portable, panics)
				c.cause(t, e)

				got, err := io.ReadAll(e.client)
				if errors.Is(err, os.ErrDeadlineExceeded) {
					t.Fatal("the socket stays open")
				}
				if c.wantBye && string(got) != "bye" {
					t.Errorf("the client got %q, %v", got, err)
				}
				e.client.Close()
				await(t, "Closed and Panicked", func() bool { return e.closes.Load() > 0 && len(e.reported()) > 0 })
				method, _, _ := strings.Cut(methods[0], "(")
				if stack := e.reported()[0]; !strings.Contains(stack, "(*echo)."+method+"(") {
					t.Errorf("the stack does not show %s:\n%s", method, stack)
				}

				for range pool.writers { // each in turn gets one
					other := startEcho(t, pool, portable, nil)
					write("ok")(t, other)
					if _, err := io.ReadFull(other.client, make([]byte, 2)); err != nil {
						t.Errorf("another connection: %v", err)
					}
				}
				if last, closes := e.lastReadables.Load(), e.closes.Load(); last != c.lastReadables || closes != 1 {
					t.Errorf("%d last Readables and %d Closed", last, closes)
				}
			})
		}
	}
}
