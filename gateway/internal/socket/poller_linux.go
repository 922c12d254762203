package socket

import (
	"crypto/tls"
	"net"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// A poller watches sockets with one edge-triggered epoll. That is itself watched
// by Go's own poller, so waiting for it takes no thread and no hand-over between threads.
type poller struct {
	fd      int
	file    *os.File
	stopped chan struct{}

	mu      sync.Mutex
	sockets []*polled // by descriptor; an event for a reused one only causes a read that finds nothing
	events  [256]unix.EpollEvent
}

const inputEvents = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), stopped: make(chan struct{})}
	raw, err := p.file.SyscallConn()
	if err != nil {
		p.file.Close()
		return nil, err
	}
	go func() {
		defer close(p.stopped)
		_ = raw.Read(func(uintptr) bool { // returns when the file is closed
			for p.poll() {
				runtime.Gosched() // the readers that were started run before more are
			}
			return false
		})
	}()
	return p, nil
}

func (p *poller) close() {
	p.file.Close()
	<-p.stopped
}

// poll hands out the events that are ready, and reports whether there may be more.
func (p *poller) poll() bool {
	var writable []*polled
	p.mu.Lock()
	n := epollReady(p.fd, p.events[:])
	for _, event := range p.events[:n] {
		if d := p.sockets[event.Fd]; d != nil && d.handleEvents(event.Events) {
			writable = append(writable, d)
		}
	}
	p.mu.Unlock()
	for _, d := range writable {
		d.owner.tryOrAbort(d.endStall)
	}
	return n == len(p.events)
}

// adopt returns nil for a connection that must take the portable path.
func (p *poller) adopt(owner *Conn, conn net.Conn) driver {
	switch conn := conn.(type) {
	case *net.TCPConn:
		if p.takeOver(owner, conn) {
			return &owner.polled
		}
	case *tls.Conn:
		if d, ours := conn.NetConn().(*secured); ours && p.takeOver(owner, d.TCPConn) {
			return d.adopt(&owner.polled, conn)
		}
	}
	return nil
}

// takeOver swaps a connection for a duplicate of its descriptor, which stays non-blocking and keeps its options.
// That frees the runtime's records of the socket, and spares each packet a second epoll.
func (p *poller) takeOver(owner *Conn, conn *net.TCPConn) bool {
	fd := -1
	control(conn, func(original int) { fd, _ = unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0) })
	if fd < 0 {
		return false
	}
	conn.Close()
	setBacklog(fd, kernelBacklog)
	d := &owner.polled
	d.owner, d.fd = owner, int32(fd)
	p.register(fd, d)
	if err := p.watch(unix.EPOLL_CTL_ADD, fd, inputEvents); err != nil {
		owner.err = err
		d.interrupt(false)
	}
	return true
}

func (p *poller) register(fd int, d *polled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fd >= len(p.sockets) {
		p.sockets = append(p.sockets, make([]*polled, fd+1-len(p.sockets))...)
	}
	p.sockets[fd] = d
}

func (p *poller) watch(operation, fd int, events uint32) error {
	return unix.EpollCtl(p.fd, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}
