package socket

import (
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

	mu     sync.Mutex
	links  []*polled // by descriptor; an event for a reused one is a harmless false alarm
	events [256]unix.EpollEvent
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
	p.mu.Lock()
	defer p.mu.Unlock()
	n := epollReady(p.fd, p.events[:])
	for _, event := range p.events[:n] {
		if l := p.links[event.Fd]; l != nil {
			l.notice(event.Events)
		}
	}
	return n == len(p.events)
}

// adopt returns nil for a connection that must take the portable path.
//
// It swaps a net.TCPConn for a descriptor of our own. That frees the runtime's
// records of the socket, and spares each packet a second epoll.
func (p *poller) adopt(owner *Conn, conn net.Conn) link {
	fd := -1
	switch conn := conn.(type) {
	case *arrival:
		fd = int(conn.fd)
	case *net.TCPConn:
		control(conn, func(original int) { fd, _ = unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0) })
		if fd >= 0 {
			setBacklog(fd, kernelBacklog)
			conn.Close()
		}
	}
	if fd < 0 {
		return nil
	}
	l := &owner.polled
	l.owner, l.fd = owner, int32(fd)
	p.register(fd, l)
	if err := p.watch(unix.EPOLL_CTL_ADD, fd, inputEvents); err != nil {
		owner.err = err
		l.interrupt(false)
	}
	return l
}

func (p *poller) register(fd int, l *polled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fd >= len(p.links) {
		p.links = append(p.links, make([]*polled, fd+1-len(p.links))...)
	}
	p.links[fd] = l
}

func (p *poller) watch(operation, fd int, events uint32) error {
	return unix.EpollCtl(p.fd, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}
