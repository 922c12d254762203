package socket

import (
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/internal/bufpool"
)

const (
	readSize = 64 << 10
	// Copying a piece smaller than this costs less than describing it to the kernel.
	joinBelow = 1 << 10
)

var readBuffers = bufpool.Pool[[]byte]{Bytes: func(buffer *[]byte) *[]byte { return buffer }}

// What the goroutine that serves a polled driver is doing.
const (
	running  int32 = iota
	notified       // running, and there has been an event since it last read
	waiting        // for the remainder of a message, on its wake channel
	parked         // there is no such goroutine
)

// polled is a driver on a non-blocking descriptor that the poller watches.
type polled struct {
	owner   *Conn
	fdMu    sync.Mutex // keeps the writer from using a descriptor that was closed and given to another socket
	fd      int32
	stalled atomic.Bool

	state  atomic.Int32
	hungUp atomic.Bool // no further event will come, so a short read does not mean that all was read

	// Owned by the goroutine that serves it.
	buffer   *[]byte // borrowed while it holds input
	wake     chan struct{}
	readable bool // the last read may have left input behind
	filled   bool // the last read filled the buffer
}

func (d *polled) poller() *poller { return d.owner.writer.pool.poller }

// handleEvents reports whether they end a stall, in which case the caller calls endStall.
func (d *polled) handleEvents(events uint32) (stallEnded bool) {
	if events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		d.hungUp.Store(true)
	}
	if events&^unix.EPOLLOUT != 0 {
		d.interrupt(false)
	}
	return events&unix.EPOLLOUT != 0 && d.stalled.Swap(false)
}

func (d *polled) endStall() {
	d.owner.source.SetStalled(false)
	d.owner.Wake(true)
}

func (d *polled) interrupt(bool) {
	switch d.state.Swap(notified) {
	case parked:
		go d.owner.serve()
	case waiting:
		d.wake <- struct{}{}
	}
}

func (d *polled) start() {
	if len(d.owner.input) > 0 || !d.park() {
		go d.owner.serve()
	}
}

func (d *polled) park() bool {
	d.returnBuffer()
	return !d.readable && d.state.CompareAndSwap(running, parked)
}

func (d *polled) receive(wait bool) ([]byte, error) {
	if d.filled {
		// A sender that never pauses must not keep the writers and the poller off the core.
		d.filled = false
		d.poller().poll()
		runtime.Gosched()
	}
	if wait && !d.readable {
		d.returnBuffer()
		if d.wake == nil {
			d.wake = make(chan struct{}, 1)
		}
		if d.state.CompareAndSwap(running, waiting) {
			<-d.wake
		}
	}
	if !d.state.CompareAndSwap(notified, running) && !d.readable {
		return nil, nil
	}
	if d.buffer == nil {
		d.buffer = readBuffers.Get(readSize)
	}
	buffer := (*d.buffer)[:readSize]
	n, errno := recv(d.fd, buffer)
	d.filled = n == readSize
	d.readable = d.filled || n > 0 && d.hungUp.Load()
	switch {
	case n > 0:
		return buffer[:n], nil
	case errno == 0:
		return nil, io.EOF
	case errno == unix.EAGAIN:
		return nil, nil
	}
	return nil, errno
}

func (d *polled) returnBuffer() {
	if d.buffer != nil {
		readBuffers.Put(d.buffer)
		d.buffer, d.owner.input = nil, nil
	}
}

func (d *polled) resume() { setBacklog(int(d.fd), lastBacklog) }

func (d *polled) flush() {
	c := d.owner
	d.leaveStall()
	pieces, size := c.writer.gatherer.gather(c, maxWrite, joinBelow)
	n, errno := d.send(pieces, size)
	d.afterSend(errno, n < size, c.wrote(pieces, n))
}

// leaveStall precedes each write, since the kernel may take bytes before epoll says so, and then never says it.
func (d *polled) leaveStall() {
	if d.stalled.Load() && d.stalled.Swap(false) {
		d.owner.source.SetStalled(false)
	}
}

func (d *polled) send(pieces [][]byte, size int) (n int, errno unix.Errno) {
	if size > 0 {
		errno = unix.EBADF
		d.withDescriptor(func() { n, errno = send(d.fd, pieces, &d.owner.writer.vectors) })
	}
	return n, errno
}

func (d *polled) afterSend(errno unix.Errno, refused, more bool) {
	switch c := d.owner; {
	case errno != 0 && errno != unix.EAGAIN:
		c.Abort()
	case refused:
		c.source.SetStalled(true)
		d.awaitSpace()
	case more:
		c.Wake(true) // behind the other sockets that are waiting
	}
}

// awaitSpace has the writer woken once the socket takes bytes again.
func (d *polled) awaitSpace() {
	d.stalled.Store(true)
	// Asking again makes epoll report a socket that has become writable in the meantime.
	var err error
	if d.withDescriptor(func() { err = d.poller().watch(unix.EPOLL_CTL_MOD, int(d.fd), inputEvents|unix.EPOLLOUT) }); err != nil {
		d.owner.Abort()
	}
}

func (d *polled) withDescriptor(use func()) {
	d.fdMu.Lock()
	defer d.fdMu.Unlock()
	if d.fd >= 0 {
		use()
	}
}

func (d *polled) unacknowledged() (waited time.Duration) {
	d.withDescriptor(func() { waited, _ = unacknowledged(int(d.fd)) })
	return waited
}

func (d *polled) closeWrite() {
	d.withDescriptor(func() { _ = unix.Shutdown(int(d.fd), unix.SHUT_WR) }) // fails only if the peer is gone
}

func (d *polled) close() {
	d.returnBuffer()
	d.poller().register(int(d.fd), nil)
	d.withDescriptor(func() {
		unix.Close(int(d.fd))
		d.fd = -1
	})
}
