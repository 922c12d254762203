package socket

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A mirror is a Source and a Handler that sends back all that it reads.
type mirror struct {
	Conn
	closed chan struct{}

	stalled atomic.Bool

	lock          sync.Mutex
	output        []byte
	held, largest int
}

func (m *mirror) Unsent(dst [][]byte, maxBytes int) [][]byte {
	m.lock.Lock()
	defer m.lock.Unlock()
	if len(m.output) == 0 {
		return dst
	}
	return append(dst, m.output[:min(len(m.output), maxBytes)])
}

func (m *mirror) Sent(n int) bool {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.output = m.output[n:]
	return len(m.output) > 0
}

func (m *mirror) HoldOutput(bytes int) func() {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.held += bytes
	m.largest = max(m.largest, m.held)
	return sync.OnceFunc(func() {
		m.lock.Lock()
		defer m.lock.Unlock()
		m.held -= bytes
	})
}

func (m *mirror) Readable() bool {
	for m.More() {
		if m.Await() != nil {
			return false
		}
		m.lock.Lock()
		m.output = append(m.output, m.Buffered()...)
		m.lock.Unlock()
		m.Consume(len(m.Buffered()))
		m.Wake(true)
	}
	return true
}

func (m *mirror) SetStalled(stalled bool) { m.stalled.Store(stalled) }

func (m *mirror) Empty() bool      { return len(m.Unsent(nil, 1)) == 0 }
func (*mirror) Discard()           {}
func (*mirror) Waiting()           {}
func (m *mirror) Closed()          { close(m.closed) }
func (*mirror) Panicked(value any) { panic(value) }

// A splitter writes in pieces of random size.
type splitter struct {
	net.Conn
	random *rand.Rand
	most   int
}

func (s *splitter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n, err := s.Conn.Write(rest[:min(1+s.random.IntN(s.most), len(rest))])
		if rest = rest[n:]; err != nil {
			return 0, err
		}
		time.Sleep(time.Microsecond) // for the piece to be read alone
	}
	return len(p), nil
}

// startMirror adopts a connection before its handshake, and returns the client's end.
func startMirror(t *testing.T, version uint16, most int) (*mirror, *tls.Conn) {
	example := httptest.NewTLSServer(nil)
	example.Close()
	client, accepted := connect(t)
	m := &mirror{closed: make(chan struct{})}
	newTestPool(t).Adopt(&m.Conn, TLSServer(accepted, example.TLS), nil, m, m)
	m.Start()
	t.Cleanup(func() {
		m.Abort()
		if <-m.closed; m.held != 0 {
			t.Errorf("%d bytes are still counted", m.held)
		}
	})
	_ = client.SetDeadline(time.Now().Add(30 * time.Second))
	return m, tls.Client(&splitter{client, rand.New(rand.NewPCG(1, uint64(most))), most}, &tls.Config{InsecureSkipVerify: true, MaxVersion: version})
}

func expectMirrored(t *testing.T, client *tls.Conn, size int) {
	t.Helper()
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	if _, err := client.Write(sent); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(client, got); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes did not come back as they were: %v", size, err)
	}
}

// This is what the driver needs of crypto/tls, whose docs do not promise it: a read goes on after a temporary error, wherever that fell.
func TestRecordsMayArriveInAnyPieces(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for most, size := range map[int]int{1: 200, 7: 2000, 3000: 200_000} {
			_, client := startMirror(t, version, most)
			expectMirrored(t, client, size)
			expectMirrored(t, client, 1)
		}
	}
}

func TestRefusedRecordsAreCountedAndSentLater(t *testing.T) {
	m, client := startMirror(t, tls.VersionTLS13, 1<<20)
	const size = 16 << 20
	expectMirrored(t, client, size)
	m.lock.Lock()
	defer m.lock.Unlock()
	if m.largest == 0 || m.largest > maxUnsent {
		t.Errorf("at most %d bytes were held", m.largest)
	}
	if writes, _ := m.writer.pool.Written(); writes > size/(32<<10) {
		t.Errorf("it took %d writes", writes)
	}
}

func TestGarbageEndsTheConnectionWithAnAlert(t *testing.T) {
	m, client := startMirror(t, tls.VersionTLS13, 1<<20)
	expectMirrored(t, client, 1)
	_, _ = client.NetConn().Write(append([]byte{23, 3, 3, 0, 32}, make([]byte, 32)...))
	if _, err := client.Read(make([]byte, 1)); err == nil || err.Error() != "remote error: tls: bad record MAC" {
		t.Errorf("the client got %v", err)
	}
	<-m.closed
}

func TestAStallInTheHandshakeOrInARecordCanBeEnded(t *testing.T) {
	for _, shaken := range []bool{false, true} {
		m, client := startMirror(t, tls.VersionTLS13, 1<<20)
		begun := []byte{22, 3, 1, 1, 0, 1}
		if shaken {
			expectMirrored(t, client, 1)
			begun = []byte{23, 3, 3, 1, 0, 1}
		}
		_, _ = client.NetConn().Write(begun)
		m.Stop()
		if _, err := io.Copy(io.Discard, client.NetConn()); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("after a handshake (%v), the connection stays", shaken)
		}
	}
}

func TestAnswersToAPeerThatNeverReadsAreBounded(t *testing.T) {
	d, keyUpdate := &secured{polled: new(polled)}, make([]byte, 27)
	for _, err := d.Write(keyUpdate); !errors.Is(err, errUnread); _, err = d.Write(keyUpdate) {
		if len(d.unsent) > maxUnsent+len(keyUpdate) {
			t.Fatalf("%d bytes wait", len(d.unsent))
		}
	}
}

// A Source that is told of a stall stops waking its writer, and applies its limits only if it held bytes then.
func TestRefusedAnswersDoNotStallAnEmptySource(t *testing.T) {
	m, client := startMirror(t, tls.VersionTLS13, 1<<20)
	expectMirrored(t, client, 1)
	d, answer, written := m.driver.(*secured), make([]byte, 8<<10), 0
	// Go's client cannot ask for new keys, so other records that are not the Source's stand in for the answers.
	for refused := 0; refused < 100; time.Sleep(time.Millisecond) {
		if refused++; d.unsentBytes() == 0 {
			n, err := d.tls.Write(answer)
			if written, refused = written+n, 0; err != nil {
				t.Fatal(err)
			}
			m.Wake(true)
		}
	}
	if m.stalled.Load() {
		t.Error("the Source was told of a stall while it was empty")
	}
	m.lock.Lock()
	m.output = []byte("behind")
	m.lock.Unlock()
	m.Wake(true)
	got := make([]byte, written+len("behind"))
	if _, err := io.ReadFull(client, got); err != nil || string(got[written:]) != "behind" {
		t.Errorf("after the answers came %q, %v", got[written:], err)
	}
}
