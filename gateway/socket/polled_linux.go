package socket

import (
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	readSize = 64 << 10
	// Copying a piece smaller than this costs less than describing it to the kernel.
	joinBelow = 1 << 10
)

var readBuffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// What the goroutine that serves a polled link is doing.
const (
	running  int32 = iota
	notified       // running, and there has been an event since it last read
	waiting        // for the rest of a message, on its wake channel
	parked         // there is no such goroutine
)

// polled is a link on a non-blocking descriptor that the poller watches.
type polled struct {
	owner   *Conn
	fdMu    sync.Mutex // keeps the writer from using a descriptor that was closed and given to another socket
	fd      int32
	stalled atomic.Bool

	state  atomic.Int32
	hungUp atomic.Bool // no further event will come, so a short read does not mean that all was read

	// Owned by the goroutine that serves it.
	buffer   *[readSize]byte // borrowed while it holds input
	wake     chan struct{}
	readable bool // the last read may have left input behind
	flooded  bool // the last read filled the buffer
}

func (l *polled) poller() *poller { return l.owner.writer.pool.poller }

// notice is told of an event.
func (l *polled) notice(events uint32) {
	if events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		l.hungUp.Store(true)
	}
	if events&unix.EPOLLOUT != 0 && l.stalled.Swap(false) {
		l.owner.source.SetStalled(false)
		l.owner.Wake(true)
	}
	if events&^unix.EPOLLOUT != 0 {
		l.interrupt(false)
	}
}

func (l *polled) interrupt(bool) {
	switch l.state.Swap(notified) {
	case parked:
		go l.owner.serve()
	case waiting:
		l.wake <- struct{}{}
	}
}

func (l *polled) start() {
	if len(l.owner.input) > 0 || !l.park() {
		go l.owner.serve()
	}
}

func (l *polled) park() bool {
	l.returnBuffer()
	return !l.readable && l.state.CompareAndSwap(running, parked)
}

func (l *polled) receive(wait bool) ([]byte, error) {
	if l.flooded {
		// A sender that never pauses must not keep the writers and the poller off the core.
		l.flooded = false
		l.poller().poll()
		runtime.Gosched()
	}
	if wait && !l.readable {
		l.returnBuffer()
		if l.wake == nil {
			l.wake = make(chan struct{}, 1)
		}
		if l.state.CompareAndSwap(running, waiting) {
			<-l.wake
		}
	}
	if !l.state.CompareAndSwap(notified, running) && !l.readable {
		return nil, nil
	}
	if l.buffer == nil {
		l.buffer = readBuffers.Get().(*[readSize]byte)
	}
	n, errno := recv(l.fd, l.buffer[:], 0)
	l.flooded = n == readSize
	l.readable = l.flooded || n > 0 && l.hungUp.Load()
	switch {
	case n > 0:
		return l.buffer[:n], nil
	case errno == 0:
		return nil, io.EOF
	case errno == unix.EAGAIN:
		return nil, nil
	}
	return nil, errno
}

func (l *polled) returnBuffer() {
	if l.buffer != nil {
		readBuffers.Put(l.buffer)
		l.buffer, l.owner.input = nil, nil
	}
}

func (l *polled) resume() { setBacklog(int(l.fd), lastBacklog) }

func (l *polled) flush() {
	c := l.owner
	if l.stalled.Load() && l.stalled.Swap(false) {
		c.source.SetStalled(false) // the kernel may take bytes before epoll says so, and then never says it
	}
	pieces, size := c.writer.gatherer.gather(c, maxWrite, joinBelow)
	n, errno := 0, unix.Errno(0)
	if size > 0 {
		errno = unix.EBADF
		l.withDescriptor(func() { n, errno = send(l.fd, pieces, &c.writer.vectors) })
	}
	more := c.wrote(pieces, n)
	switch {
	case errno != 0 && errno != unix.EAGAIN:
		c.Abort()
	case n < size:
		c.source.SetStalled(true)
		l.stalled.Store(true)
		// Asking again makes epoll report a socket that has become writable in the meantime.
		var err error
		if l.withDescriptor(func() { err = l.poller().watch(unix.EPOLL_CTL_MOD, int(l.fd), inputEvents|unix.EPOLLOUT) }); err != nil {
			c.Abort()
		}
	case more:
		c.Wake(true) // behind the others who are waiting
	}
}

func (l *polled) withDescriptor(use func()) {
	l.fdMu.Lock()
	defer l.fdMu.Unlock()
	if l.fd >= 0 {
		use()
	}
}

func (l *polled) closeWrite() {
	l.withDescriptor(func() { _ = unix.Shutdown(int(l.fd), unix.SHUT_WR) }) // fails only if the peer is gone
}

func (l *polled) close() {
	l.returnBuffer()
	l.poller().register(int(l.fd), nil)
	l.withDescriptor(func() {
		unix.Close(int(l.fd))
		l.fd = -1
	})
}
