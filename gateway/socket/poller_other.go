//go:build !linux

package socket

import "net"

// Without epoll, every connection takes the portable path.
type poller struct{}

func newPoller() (*poller, error)          { return &poller{}, nil }
func (*poller) adopt(*Conn, net.Conn) link { return nil }
func (*poller) close()                     {}

// Screen returns the listener as it is, and never calls take.
func Screen(listener net.Listener, _ func(net.Conn, []byte) bool) (net.Listener, error) {
	return listener, nil
}

// limitBacklog sizes the whole send buffer, which is the nearest that all systems have.
func limitBacklog(conn tcpConn, bytes int) {
	if conn != nil {
		_ = conn.SetWriteBuffer(bytes) // a socket that refuses is about to fail by itself
	}
}

func isFull(_ tcpConn, guess bool) bool { return guess }

type (
	polled  struct{}
	vectors struct{}
)
