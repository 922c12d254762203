package socket

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A connection that is ending has flushWithin to hand its last bytes to the kernel,
// and the peer then has hangUpWithin to close its side, or catchUpWithin after AwaitReader.
const (
	flushWithin   = 5 * time.Second
	hangUpWithin  = time.Second
	catchUpWithin = time.Minute
)

// errStopped is what Read returns after Stop or Abort.
var errStopped = errors.New("the connection is being closed")

// A driver is one way of doing a Conn's I/O. The goroutine that serves the Conn calls receive,
// park, resume and close; its writer calls flush; anyone may call interrupt.
type driver interface {
	// start has serve run, at once or when there is a reason to.
	start()
	// receive returns input that is valid until the next call. If there is
	// none it returns nil, after waiting for input or an interrupt if wait is set.
	receive(wait bool) ([]byte, error)
	// park reports whether the driver has taken over the waiting, and will run serve when there is a reason to.
	park() bool
	// interrupt ends any wait for input, and with abort any for output too.
	interrupt(abort bool)
	// resume lets receive wait again after an interrupt, and lifts the cap on the kernel's backlog.
	resume()
	// flush starts sending what the Source holds. It does not block.
	flush()
	// unacknowledged may be called by anyone.
	unacknowledged() time.Duration
	closeWrite()
	close()
}

type phase = int32

const (
	open phase = iota
	stopping
	lingering
	aborted
)

// A Conn is one connection in a Pool.
type Conn struct {
	// What a write needs comes first and together: with thousands of sockets, each cache line is a miss.
	listed, urgent atomic.Bool // for its writer
	delayed        bool
	awaitsReader   bool // set before it lingers
	phase          atomic.Int32
	next           *Conn
	flushedAt      time.Duration
	writer         *writer
	driver         driver
	source         Source
	polled         polled // the driver, where there is epoll

	// Owned by the goroutine that serves it.
	handler Handler
	input   []byte
	err     error

	waitingSince atomic.Int64 // on the pool's clock; 0 while the handler is at work

	mu     sync.Mutex // orders changes of phase with their interrupts
	ending *ending    // nil until it lingers
}

type ending struct {
	deadline *time.Timer
	flushed  chan struct{} // gets a value when all is sent, or never will be
}

// Start begins to hand input to the Handler.
func (c *Conn) Start() {
	c.markWaiting()
	c.driver.start()
}

func (c *Conn) serve() {
	growStack(0)
	parked := false
	if !c.try(func() { parked = c.readUntilIdle() }) {
		c.Stop()
		c.tryOrAbort(func() { c.handler.Readable() })
	}
	if !parked {
		c.tryOrAbort(c.linger)
		c.input = nil
		c.driver.close()
		c.try(c.handler.Closed)
	}
}

// readUntilIdle reports whether the connection was parked. If not, the Handler has ended it.
func (c *Conn) readUntilIdle() (parked bool) {
	for c.handler.Readable() {
		if c.markWaiting(); c.driver.park() {
			return true
		}
	}
	return false
}

func (c *Conn) markWaiting() {
	if c.waitingSince.Load() == 0 {
		c.waitingSince.Store(int64(c.writer.pool.now()))
	}
}

// setInput stores the outcome of a receive.
func (c *Conn) setInput(input []byte, err error) {
	if c.input, c.err = input, err; len(input) > 0 {
		c.waitingSince.Store(0)
	}
}

// More reports whether Read has something to return, be it an error, without blocking.
func (c *Conn) More() bool {
	if len(c.input) == 0 && c.err == nil {
		c.setInput(c.driver.receive(false))
	}
	return len(c.input) > 0 || c.err != nil || c.phase.Load() != open
}

// Buffered returns the input that has arrived and is not yet consumed. It is valid until the next More or Read.
func (c *Conn) Buffered() []byte { return c.input }

// Consume drops the first n bytes of Buffered.
func (c *Conn) Consume(n int) { c.input = c.input[n:] }

// Await blocks until Buffered is not empty.
func (c *Conn) Await() error {
	for !c.More() {
		c.handler.Waiting()
		c.markWaiting()
		c.setInput(c.driver.receive(true))
	}
	switch {
	case c.phase.Load() != open:
		return errStopped
	case len(c.input) == 0:
		return c.err
	}
	return nil
}

// Read implements io.Reader, for use inside Readable.
func (c *Conn) Read(p []byte) (int, error) {
	if err := c.Await(); err != nil {
		return 0, err
	}
	n := copy(p, c.input)
	c.Consume(n)
	return n, nil
}

// Silence returns for how long the connection has been listened to without a byte coming.
func (c *Conn) Silence() time.Duration {
	if since := c.waitingSince.Load(); since != 0 {
		return c.writer.pool.now() - time.Duration(since)
	}
	return 0
}

// Unacknowledged returns for how long the peer has taken none of the bytes that wait for it. Call it under no lock.
func (c *Conn) Unacknowledged() time.Duration { return c.driver.unacknowledged() }

// Stop makes Read fail, and has Readable called so that the Handler can queue its final bytes. It does not block.
func (c *Conn) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase.CompareAndSwap(open, stopping) {
		c.driver.interrupt(false)
	}
}

// AwaitReader, called inside the last Readable, keeps the socket for a reader that is behind and will write
// as it catches up. Writing to a closed socket resets it, and what the reader has not had yet is lost.
func (c *Conn) AwaitReader() { c.awaitsReader = true }

// Abort is Stop with nothing more sent.
func (c *Conn) Abort() {
	defer func() { // even if Discard panics
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.phase.Swap(aborted) != aborted {
			if c.driver.interrupt(true); c.ending != nil {
				notify(c.ending.flushed)
			}
		}
	}()
	c.source.Discard()
}

// linger sends the final bytes, and reads until the peer closes. Closing a socket
// that has unread input resets it, and the peer may then never see those bytes.
func (c *Conn) linger() {
	if !c.beginLinger() {
		return
	}
	defer c.ending.deadline.Stop()
	c.Wake(true)
	for err := c.err; err == nil && c.phase.Load() == lingering; {
		_, err = c.driver.receive(true)
	}
	<-c.ending.flushed
	c.Abort()
}

func (c *Conn) beginLinger() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase.Load() == aborted {
		return false
	}
	c.ending = &ending{time.AfterFunc(flushWithin, func() { c.try(c.Abort) }), make(chan struct{}, 1)}
	c.phase.Store(lingering)
	c.driver.resume()
	return true
}

// drained is called by the driver whenever it has sent all that it was offered.
func (c *Conn) drained() {
	if c.phase.Load() == lingering && c.source.Empty() {
		c.driver.closeWrite()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.phase.Load() == lingering {
			if c.awaitsReader {
				c.ending.deadline.Reset(catchUpWithin)
			} else {
				c.ending.deadline.Reset(hangUpWithin)
			}
			notify(c.ending.flushed)
		}
	}
}

// growStack, called with 0, gives a new goroutine in one cheap step the stack that handling
// a command takes. Growing it later, from deep in the calls, costs as much as the command.
//
//go:noinline
func growStack(index int) byte {
	if index == 0 {
		return 0
	}
	var frame [5 << 10]byte
	frame[index] = 1
	return frame[index/2]
}

func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
