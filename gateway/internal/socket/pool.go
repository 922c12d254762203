package socket

import (
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// kernelBacklog is the most that the kernel holds unsent for a socket. Beyond it bytes
	// stay in the Source, where they are shared between sockets and count against its limits.
	kernelBacklog = 128 << 10
	// lastBacklog replaces it when a connection ends, so that even a stalled reader can be told why.
	lastBacklog = 1 << 20
)

// A Source holds a connection's output. Only one goroutine at a time calls Unsent and Sent.
// A method that panics must release its locks, since Discard follows.
type Source interface {
	// Unsent appends the next bytes to dst, within its capacity and maxBytes. Sent always follows.
	Unsent(dst [][]byte, maxBytes int) [][]byte
	// Sent says how many of them were taken, and reports whether there are more.
	// If not, the Source calls Conn.Wake when there are.
	Sent(n int) (more bool)
	// SetStalled says that the socket has begun, or ceased, to refuse bytes.
	SetStalled(bool)
	// HoldOutput counts memory that is held for a copy of unsent bytes, until release, which may be called twice. Neither may wait.
	HoldOutput(bytes int) (release func())
	Empty() bool
	// Discard says that nothing more can be sent.
	Discard()
}

// A Handler consumes a connection's input. Readable and Closed never overlap, and Waiting comes from inside Read.
type Handler interface {
	// Readable reads while Conn.More is true, and may block. Returning false ends the
	// connection: what the Source still holds is sent, and then the socket is closed.
	Readable() (open bool)
	// Waiting says that Read is about to block.
	Waiting()
	// Closed says that the socket is closed.
	Closed()
	// Panicked says that the Handler or the Source has panicked. It is called while the stack still shows where,
	// on any goroutine, perhaps more than once or after Closed, and must not block.
	//
	// Read fails from then on, and the connection ends as usual, with a last Readable and one Closed.
	// After a first panic in Readable the output is still sent; after any other it is discarded.
	Panicked(value any)
}

// A Pool serves connections.
type Pool struct {
	started    time.Time
	flushDelay atomic.Int64
	poller     *poller
	writers    []writer
	adopted    atomic.Uint32

	closed  atomic.Bool
	running sync.WaitGroup
}

// NewPool starts a writer for each core.
func NewPool() (*Pool, error) {
	p := &Pool{started: time.Now(), writers: make([]writer, runtime.GOMAXPROCS(0))}
	var err error
	if p.poller, err = newPoller(); err != nil {
		return nil, err
	}
	for i := range p.writers {
		w := &p.writers[i]
		w.pool, w.signal = p, make(chan struct{}, 1)
		p.running.Go(w.run)
	}
	return p, nil
}

// SetFlushDelay sets the longest that a busy writer holds bytes back so that more can share their write.
func (p *Pool) SetFlushDelay(delay time.Duration) { p.flushDelay.Store(int64(delay)) }

// Adopt makes c, a zero Conn, the owner of conn. Early is input that was already read from it.
// Output flows from now on; input waits for Start.
func (p *Pool) Adopt(c *Conn, conn net.Conn, early []byte, source Source, handler Handler) {
	c.source, c.handler = source, handler
	c.input = append(c.input, early...)
	c.writer = &p.writers[p.adopted.Add(1)%uint32(len(p.writers))]
	if c.driver = p.poller.adopt(c, conn); c.driver == nil {
		c.driver = newPortable(c, conn)
	}
}

// LimitBacklog caps what the kernel holds unsent for a connection that is not in a pool, where the system allows.
func LimitBacklog(conn net.Conn) { limitUnsent(conn, kernelBacklog) }

// Written returns how many writes and bytes have gone to the kernel.
func (p *Pool) Written() (writes, bytes uint64) {
	for i := range p.writers {
		writes += p.writers[i].writes.Load()
		bytes += p.writers[i].bytes.Load()
	}
	return writes, bytes
}

// Close stops the pool. Its connections must have closed first.
func (p *Pool) Close() {
	p.closed.Store(true)
	for i := range p.writers {
		notify(p.writers[i].signal)
	}
	p.poller.close()
	p.running.Wait()
}

// now is the pool's monotonic clock. It never reads 0, which stands for no time.
func (p *Pool) now() time.Duration { return time.Since(p.started) + 1 }
