package socket

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The read buffer grows while reads fill it, and shrinks back after a small one.
	minRead = 512
	maxRead = 64 << 10

	portableWrite = 64 << 10
	// A blocking write does not say that the socket refused bytes, so after this long the kernel is asked.
	// Where it cannot be, the time alone decides.
	stallAfter = 2 * time.Millisecond
)

var gatherers = sync.Pool{New: func() any { return new(gatherer) }}

// portable is a driver on any net.Conn: a goroutine that reads, and another while there is output.
type portable struct {
	owner *Conn
	conn  net.Conn
	raw   net.Conn // conn without its TLS

	buffer   []byte
	lastRead int

	flushes atomic.Int32 // asked for and not yet done; a goroutine runs send while it is not 0

	mu      sync.Mutex // keeps the calls of SetStalled in order
	writing bool
	began   time.Duration // the last write
	stalled bool          // a write has stalled since the Source was last empty
	stall   *time.Timer
}

func newPortable(owner *Conn, conn net.Conn) *portable {
	p := &portable{owner: owner, conn: conn, raw: conn}
	if secured, isTLS := conn.(*tls.Conn); isTLS {
		p.raw = secured.NetConn()
	}
	p.limitBacklog(kernelBacklog)
	return p
}

// limitBacklog falls back on sizing the whole send buffer, which is the nearest that all systems have.
func (p *portable) limitBacklog(bytes int) {
	if sized, can := p.raw.(interface{ SetWriteBuffer(int) error }); !limitUnsent(p.raw, bytes) && can {
		_ = sized.SetWriteBuffer(bytes) // a socket that refuses is about to fail by itself
	}
}

func (p *portable) receive(wait bool) ([]byte, error) {
	if !wait {
		return nil, nil
	}
	switch size := len(p.buffer); {
	case p.lastRead == size && size < maxRead:
		p.buffer = make([]byte, min(max(8*size, minRead), maxRead))
	case p.lastRead < minRead && size > 8*minRead:
		p.buffer = make([]byte, minRead)
	}
	n, err := p.conn.Read(p.buffer)
	// Only Stop's interrupt is temporary. One that has failed a TLS handshake fails every later read too.
	if p.lastRead = n; errors.Is(err, os.ErrDeadlineExceeded) && p.owner.phase.Load() == stopping {
		err = nil
	}
	return p.buffer[:n], err
}

func (p *portable) start() { go p.owner.serve() }

func (p *portable) park() bool {
	p.owner.setInput(p.receive(true))
	return false
}

// A failure to set a deadline means that the connection is closed, which ends its waits just as well.
func (p *portable) interrupt(abort bool) {
	_ = p.conn.SetReadDeadline(time.Unix(1, 0))
	if abort {
		_ = p.conn.SetWriteDeadline(time.Unix(1, 0))
	}
}

func (p *portable) resume() {
	_ = p.conn.SetReadDeadline(time.Time{})
	p.limitBacklog(lastBacklog)
}

func (p *portable) flush() {
	if p.flushes.Add(1) == 1 {
		go p.owner.tryOrAbort(p.send)
	}
}

func (p *portable) send() {
	for asked := p.flushes.Load(); asked > 0; asked = p.flushes.Add(-asked) {
		for p.sendOnce() {
			runtime.Gosched()
		}
		p.mu.Lock()
		p.stalled = false
		p.mu.Unlock()
	}
}

func (p *portable) sendOnce() (more bool) {
	g := gatherers.Get().(*gatherer)
	defer gatherers.Put(g)
	pieces, size := g.gather(p.owner, portableWrite, portableWrite)
	if size == 0 {
		return p.owner.wrote(nil, 0)
	}
	p.beginWrite(size)
	n, err := p.conn.Write(pieces[0])
	p.endWrite()
	more = p.owner.wrote(pieces, n)
	if err != nil {
		p.owner.Abort()
	}
	return more && err == nil
}

// beginWrite watches for a stall. Where the kernel cannot be asked, one stall stands until the backlog
// is gone: otherwise a slow reader would count as our own lag for the first moments of each write.
func (p *portable) beginWrite(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writing, p.began = true, p.owner.writer.pool.now()
	if p.stalled || size == portableWrite {
		p.stalled = isFull(p.raw, p.stalled)
	}
	switch {
	case p.stalled:
		p.owner.source.SetStalled(true)
	case p.stall == nil:
		p.stall = time.AfterFunc(stallAfter, func() { p.owner.tryOrAbort(p.checkStall) })
	default:
		p.stall.Reset(stallAfter)
	}
}

func (p *portable) checkStall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.writing || p.stalled {
		return
	}
	if p.stalled = isFull(p.raw, true); p.stalled {
		p.owner.source.SetStalled(true)
	} else {
		p.stall.Reset(stallAfter) // it is our goroutine that is late
	}
}

func (p *portable) endWrite() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writing = false; p.stalled {
		p.owner.source.SetStalled(false)
	} else {
		p.stall.Stop()
	}
}

// unacknowledged goes by the write that is blocked, where the kernel cannot be asked.
func (p *portable) unacknowledged() time.Duration {
	if waited, known := unacknowledgedOn(p.raw); known {
		return waited
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.writing {
		return 0
	}
	return p.owner.writer.pool.now() - p.began
}

func (p *portable) closeWrite() {
	if half, can := p.conn.(interface{ CloseWrite() error }); can {
		_ = half.CloseWrite() // if it fails, the close that follows says the same
	}
}

// close goes around TLS, whose closing alert would wait five seconds for a stalled peer. closeWrite has sent it to any other.
func (p *portable) close() { p.raw.Close() }
