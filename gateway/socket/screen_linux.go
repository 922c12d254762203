package socket

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Screen shows each new connection of a TCP listener, with its first bytes, to take, on the goroutine that accepts.
// The listener that it returns yields only those that take declines, with nothing read from them.
//
// A connection that is taken can go to Pool.Adopt without ever being registered with the runtime.
func Screen(listener net.Listener, take func(conn net.Conn, first []byte) bool) (net.Listener, error) {
	tcp, isTCP := listener.(*net.TCPListener)
	if !isTCP {
		return listener, nil
	}
	file, err := tcp.File()
	if err != nil {
		return nil, err
	}
	s := &screen{Listener: listener, file: file, take: take}
	control(file, func(fd int) {
		// Connections inherit the first two. The third holds each back until it has sent something, or for a second.
		setBacklog(fd, kernelBacklog)
		err = errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1))
	})
	if err == nil {
		s.raw, err = file.SyscallConn()
	}
	return s, err
}

type screen struct {
	net.Listener
	file  *os.File // the same socket, since a listener does not let anyone else wait on it
	raw   syscall.RawConn
	take  func(net.Conn, []byte) bool
	first [8 << 10]byte
}

func (s *screen) Accept() (net.Conn, error) {
	for {
		a, err := s.accept()
		if err != nil {
			return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: s.Addr(), Err: err}
		}
		if n, _ := recv(a.fd, s.first[:], unix.MSG_PEEK); n > 0 && s.take(a, s.first[:n]) {
			continue
		}
		if conn, err := a.ordinary(); err == nil {
			return conn, nil
		}
	}
}

func (s *screen) accept() (a *arrival, err error) {
	closed := s.raw.Read(func(listener uintptr) bool {
		for {
			// It is left blocking, which keeps os.NewFile from registering it. Our own calls say not to wait.
			fd, peer, failed := unix.Accept4(int(listener), unix.SOCK_CLOEXEC)
			switch failed {
			case nil:
				a = &arrival{fd: int32(fd), peer: addrPort(peer)}
			case unix.EINTR, unix.ECONNABORTED:
				continue
			case unix.EAGAIN:
				return false
			default:
				err = os.NewSyscallError("accept4", failed)
			}
			return true
		}
	})
	if closed != nil {
		return nil, net.ErrClosed
	}
	return a, err
}

func addrPort(address unix.Sockaddr) netip.AddrPort {
	if v6, is := address.(*unix.SockaddrInet6); is {
		return netip.AddrPortFrom(netip.AddrFrom16(v6.Addr).Unmap(), uint16(v6.Port))
	}
	v4 := address.(*unix.SockaddrInet4)
	return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), uint16(v4.Port))
}

func (s *screen) Close() error { return errors.Join(s.file.Close(), s.Listener.Close()) }

// An arrival is a screened connection. It can be read, without waiting, closed or adopted.
type arrival struct {
	net.Conn // nil, for the methods that it lacks
	fd       int32
	peer     netip.AddrPort
}

func (a *arrival) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(a.peer) }
func (a *arrival) Close() error         { return unix.Close(int(a.fd)) }

func (a *arrival) Read(p []byte) (int, error) {
	switch n, errno := recv(a.fd, p, 0); {
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

// ordinary turns the arrival into the runtime's kind of connection, or closes it.
func (a *arrival) ordinary() (net.Conn, error) {
	file := os.NewFile(uintptr(a.fd), "tcp")
	defer file.Close()
	return net.FileConn(file)
}
