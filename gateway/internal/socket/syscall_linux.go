package socket

import (
	"net"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls on the hot path never block, so they are raw: an ordinary one wakes the runtime's
// monitor, which then hands the core to another thread in the middle of a long write.

func epollReady(fd int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func recv(fd int32, buffer []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), 0, 0, 0)
	return max(int(n), 0), errno
}

// vectors describe one write's pieces to the kernel.
type vectors [maxPieces]unix.Iovec

func send(fd int32, pieces [][]byte, iov *vectors) (int, unix.Errno) {
	if len(pieces) == 1 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&pieces[0][0])), uintptr(len(pieces[0])), unix.MSG_NOSIGNAL, 0, 0)
		return max(int(n), 0), errno
	}
	for i, piece := range pieces {
		iov[i].Base = &piece[0]
		iov[i].SetLen(len(piece))
	}
	message := unix.Msghdr{Iov: &iov[0]}
	message.SetIovlen(len(pieces))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	clear(iov[:len(pieces)])
	return max(int(n), 0), errno
}

// control runs use on a connection's descriptor, and reports false if that is hidden or closed.
func control(conn net.Conn, use func(fd int)) bool {
	visible, is := conn.(syscall.Conn)
	if !is {
		return false
	}
	raw, err := visible.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) { use(int(fd)) }) == nil
}

// limitUnsent is setBacklog for a connection, and reports whether its descriptor could be reached.
func limitUnsent(conn net.Conn, bytes int) bool {
	return control(conn, func(fd int) { setBacklog(fd, bytes) })
}

// isFull reports whether a socket refuses bytes, or the guess if there is no telling.
func isFull(conn net.Conn, guess bool) bool {
	control(conn, func(fd int) {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0); err == nil {
			guess = ready == 0
		}
	})
	return guess
}

// setBacklog caps unsent bytes only, and so leaves the window of a long, fast connection alone.
func setBacklog(fd, bytes int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) // fails only where the socket is not TCP
}

func unacknowledgedOn(conn net.Conn) (waited time.Duration, known bool) {
	control(conn, func(fd int) { waited, known = unacknowledged(fd) })
	return waited, known
}

// unacknowledged returns for how long a TCP peer has left bytes unanswered, or has had no space for any.
func unacknowledged(fd int) (waited time.Duration, known bool) {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	switch {
	case err != nil:
		return 0, false
	case info.Unacked > 0:
		waited = time.Duration(info.Last_ack_recv) * time.Millisecond
	case info.Notsent_bytes > 0:
		waited = time.Duration(info.Last_data_sent) * time.Millisecond
	}
	return waited, true
}
