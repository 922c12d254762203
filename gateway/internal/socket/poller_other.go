//go:build !linux

package socket

import (
	"crypto/tls"
	"net"
	"time"
)

// TLSServer is tls.Server.
func TLSServer(conn net.Conn, config *tls.Config) *tls.Conn { return tls.Server(conn, config) }

// Without epoll, every connection takes the portable path.
type poller struct{}

func newPoller() (*poller, error)            { return &poller{}, nil }
func (*poller) adopt(*Conn, net.Conn) driver { return nil }
func (*poller) close()                       {}

func limitUnsent(net.Conn, int) bool     { return false }
func isFull(_ net.Conn, guess bool) bool { return guess }

func unacknowledgedOn(net.Conn) (time.Duration, bool) { return 0, false }

type (
	polled  struct{}
	vectors struct{}
)
