// Package httpconn bounds the connections that net/http serves, and what they hold before a handler sees them.
//
// At the limit on connections, a new one closes an old one, so health checks and publishes are still answered in a flood.
// Headers and TLS handshakes count against the memory budget, as a client's without a token until one is verified.
// On HTTP/2 each request counts by itself, since a proxy shares one connection between users.
package httpconn

import (
	"container/list"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/descriptors"
)

const (
	// reservedDescriptors are for listeners, files and Redis.
	reservedDescriptors = 32
	// maxHTTPConns bounds the memory of connections that are not sessions, and still allows a burst of handshakes.
	maxHTTPConns = 16 << 10
)

// A Limiter bounds the HTTP connections that are not sessions. At the limit, a new one closes the one that has been
// idle, or slow to send its request, for longest, on the port that has most. So a new request is always served.
type Limiter struct {
	sessions   func() int
	newHolding func(queue.Holder) *queue.Holding
	anonymous  AnonymousClients

	mu       sync.Mutex
	ports    []*list.List // of net.Conn, by age
	elements map[net.Conn]*list.Element
}

// AnonymousClients are the accounts of connections that have shown no token, by address.
type AnonymousClients interface {
	Account(address string) queue.Account
	// AwaitHandshake may wait.
	AwaitHandshake(address string)
	// Disconnected is told of a TLS connection that has ended without a token.
	Disconnected(address string, lasted time.Duration)
}

// NewLimiter takes what counts the sessions' sockets, and what counts memory against the budget.
func NewLimiter(sessions func() int, newHolding func(queue.Holder) *queue.Holding, anonymous AnonymousClients) *Limiter {
	return &Limiter{sessions: sessions, newHolding: newHolding, anonymous: anonymous, elements: map[net.Conn]*list.Element{}}
}

// addPort returns an http.Server's ConnState.
func (l *Limiter) addPort() func(net.Conn, http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	port := list.New()
	l.ports = append(l.ports, port)
	return func(conn net.Conn, state http.ConnState) { l.track(port, conn, state) }
}

func (l *Limiter) track(port *list.List, conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch element := l.elements[conn]; {
	case state == http.StateNew:
		for len(l.elements) >= max(min(descriptors.Limit()-reservedDescriptors-l.sessions(), maxHTTPConns), 4) {
			l.closeOldest()
		}
		l.elements[conn] = port.PushBack(conn)
	case element == nil:
	case state == http.StateHijacked, state == http.StateClosed:
		port.Remove(element)
		delete(l.elements, conn)
	default:
		port.MoveToBack(element)
	}
}

func (l *Limiter) closeOldest() {
	port := slices.MaxFunc(l.ports, func(a, b *list.List) int { return a.Len() - b.Len() })
	oldest := port.Remove(port.Front()).(net.Conn)
	delete(l.elements, oldest)
	cut(oldest)
}

// cut closes a connection beneath any TLS, which sends nothing, and so cannot block.
func cut(c net.Conn) {
	for {
		wrapper, wraps := c.(interface{ NetConn() net.Conn })
		if !wraps {
			break
		}
		c = wrapper.NetConn()
	}
	c.Close()
}
