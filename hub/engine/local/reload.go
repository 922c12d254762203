package local

import (
	"math"
	"slices"

	"github.com/sluice/sluice/hub/engine"
)

// Retain puts what is kept under new rules. They hold at once, and publishes and reads go on while it
// moves the messages over and drops those that no longer fit.
func (h *history) Retain(retention engine.Retention) {
	h.reloading.Lock()
	defer h.reloading.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replaceRules(retention)
	for steps := 1; h.moveNewest(); steps++ {
		h.yieldLock(steps)
	}
	h.trim(usage{math.MaxInt64, math.MaxInt64})
}

func (h *history) replaceRules(retention engine.Retention) {
	if old := h.retention.Swap(&retention); slices.Equal(retention.Rules, old.Rules) {
		return
	}
	for _, list := range h.lists {
		list.retired = true
	}
	// The old rules may have let messages pass unkept, so no older cursor is valid for an unknown channel.
	h.seq++
	h.retired, h.lists = h.lists, nil
	for _, rule := range retention.Rules {
		h.lists = append(h.lists, newExpiryList(rule, h.seq))
	}
}

// reassign puts a log under the present rules. Its records follow later, in moveNewest.
func (h *history) reassign(l *log) {
	if l.list.retired {
		l.list = h.listFor(l.channel)
		l.list.held.add(usage{l.memory, 1})
	}
}

// moveNewest deals with one record of the retired lists, and reports whether there was any.
// Going from the newest, each belongs at the old end of its new list.
func (h *history) moveNewest() bool {
	var newest *record
	for _, list := range h.retired {
		if r := list.head.older; r.log != nil && (newest == nil || r.seq > newest.seq) {
			newest = r
		}
	}
	if newest == nil {
		h.retired = nil
		return false
	}
	l := newest.log
	if h.reassign(l); len(l.records) > l.list.Keep {
		h.dropOldest(l)
	} else {
		newest.unlink()
		newest.linkAfter(&l.list.head)
	}
	return true
}
