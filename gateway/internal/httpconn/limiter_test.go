package httpconn

import (
	"net"
	"net/http"
	"testing"

	"github.com/sluice/sluice/internal/descriptors"
)

type closable struct {
	net.Conn
	closed bool
}

func (c *closable) Close() error {
	c.closed = true
	return nil
}

func TestAFloodOnOnePortClosesOnlyItsOwnConnections(t *testing.T) {
	limiter := NewLimiter(descriptors.Limit, nil, nil) // which leaves the least that there ever is
	quiet, flooded := limiter.addPort(), limiter.addPort()
	waiting, first := new(closable), new(closable)
	quiet(waiting, http.StateNew)
	flooded(first, http.StateNew)
	for range 100 {
		flooded(new(closable), http.StateNew)
	}
	if waiting.closed || !first.closed {
		t.Errorf("closed: the other port's %v, the flood's first %v", waiting.closed, first.closed)
	}
}
