//go:build unix

package redistest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Proxy is one node's path to Redis. Holding it is what a pulled cable or a frozen node looks like from there.
type Proxy struct {
	URL string

	t         testing.TB
	held      sync.RWMutex
	intercept func(data []byte) (answer string)
	delay     atomic.Int64
	requests  atomic.Int64
}

// Proxy starts one. What intercept, which may be nil, has an answer for goes no further.
func (s *Server) Proxy(intercept func(data []byte) (answer string)) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { listener.Close() })
	p := &Proxy{URL: "redis://" + listener.Addr().String(), t: s.t, intercept: intercept}
	go func() {
		for {
			node, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", s.Addr); err != nil {
				node.Close()
			} else {
				go p.forward(node, server, false)
				go p.forward(server, node, true)
			}
		}
	}()
	return p
}

func (p *Proxy) forward(to io.WriteCloser, from io.ReadWriter, toRedis bool) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if toRedis {
			p.requests.Add(1)
			time.Sleep(time.Duration(p.delay.Load()))
		}
		if p.intercept != nil {
			if answer := p.intercept(buffer[:n]); answer != "" {
				_, _ = io.WriteString(from, answer) // the next read tells if it has ended
				continue
			}
		}
		p.held.RLock()
		_, failed := to.Write(buffer[:n])
		p.held.RUnlock()
		if err != nil || failed != nil {
			return
		}
	}
}

// Requests returns how many reads there have been of what the node sends, which is at least its round trips.
func (p *Proxy) Requests() int { return int(p.requests.Load()) }

// Delay makes each of those take longer.
func (p *Proxy) Delay(delay time.Duration) { p.delay.Store(int64(delay)) }

// Hold lets nothing through, not even a close, until release or the end of the test.
func (p *Proxy) Hold() (release func()) {
	p.held.Lock()
	release = sync.OnceFunc(p.held.Unlock)
	p.t.Cleanup(release)
	return release
}
