package loadtest

import (
	"sync/atomic"

	"github.com/sluice/sluice/loadtest/internal/client"
)

// disturbances counts the events that no bystander should get. Any goroutine may use it.
type disturbances struct {
	gaps, errors atomic.Int64
	first        atomic.Pointer[string]
}

func (d *disturbances) notice(e client.Event) {
	switch {
	case e.Is("gap"):
		d.gaps.Add(1)
	case e.Is("error"):
		d.errors.Add(1)
	default:
		return
	}
	d.first.CompareAndSwap(nil, new(string(e)))
}
