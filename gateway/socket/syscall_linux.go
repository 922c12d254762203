package socket

import (
	"syscall"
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

func recv(fd int32, buffer []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), flags|unix.MSG_DONTWAIT, 0, 0)
	return max(int(n), 0), errno
}

// A screened socket is left in blocking mode, so each call says not to wait.
const sendFlags = unix.MSG_NOSIGNAL | unix.MSG_DONTWAIT

// vectors is room for the description of one write's pieces.
type vectors [maxPieces]unix.Iovec

func send(fd int32, pieces [][]byte, room *vectors) (int, unix.Errno) {
	if len(pieces) == 1 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&pieces[0][0])), uintptr(len(pieces[0])), sendFlags, 0, 0)
		return max(int(n), 0), errno
	}
	for i, piece := range pieces {
		room[i].Base = &piece[0]
		room[i].SetLen(len(piece))
	}
	message := unix.Msghdr{Iov: &room[0]}
	message.SetIovlen(len(pieces))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), sendFlags)
	clear(room[:len(pieces)])
	return max(int(n), 0), errno
}

// control runs use on a connection's descriptor, unless the connection is nil or closed.
func control(conn syscall.Conn, use func(fd int)) {
	if conn == nil {
		return
	}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func limitBacklog(conn tcpConn, bytes int) {
	control(conn, func(fd int) { setBacklog(fd, bytes) })
}

// isFull reports whether a socket refuses bytes, or the guess if there is no telling.
func isFull(conn tcpConn, guess bool) bool {
	control(conn, func(fd int) {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0); err == nil {
			guess = ready == 0
		}
	})
	return guess
}

// setBacklog caps unsent bytes only, and so leaves the window of a long, fast link alone.
func setBacklog(fd, bytes int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) // fails only where the socket is not TCP
}
