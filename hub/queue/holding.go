package queue

// A Holding is memory that is held for a client outside its queue, and counts against Limits.MaxMemory.
type Holding struct {
	group  *Group
	holder Holder

	// Guarded by the budget's lock.
	bytes int
	ended bool
}

// NewHolding returns an empty holding.
func (g *Group) NewHolding(holder Holder) *Holding { return &Holding{group: g, holder: holder} }

// Add counts more bytes, or fewer. Evict should follow soon.
func (h *Holding) Add(bytes int) {
	b := &h.group.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !h.ended {
		h.add(bytes)
	}
}

func (h *Holding) add(bytes int) {
	b := &h.group.budget
	b.used.Add(int64(bytes))
	if h.bytes += bytes; h.bytes > 0 {
		b.holdings[h] = struct{}{}
	} else {
		delete(b.holdings, h)
	}
}

// Reserve makes room for bytes that are about to be allocated. It reports false if that took this holding too.
func (h *Holding) Reserve(bytes int) bool {
	h.Add(bytes)
	h.group.Evict()
	h.group.budget.mu.Lock()
	defer h.group.budget.mu.Unlock()
	return !h.ended
}

// End gives everything back for good, and returns how much that was. It may be called on nil.
func (h *Holding) End() (bytes int) {
	if h == nil {
		return 0
	}
	h.group.budget.mu.Lock()
	defer h.group.budget.mu.Unlock()
	bytes, h.ended = h.bytes, true
	h.add(-bytes)
	return bytes
}

// CountShared counts bytes that are held for all clients together, and that the caller bounds.
func (g *Group) CountShared(bytes int) { g.budget.used.Add(int64(bytes)) }

// HoldOutput counts a writer's own copy of unsent bytes, until release.
func (q *Queue) HoldOutput(bytes int) (release func()) {
	h := q.group.NewHolding(q.owner)
	h.Add(bytes)
	return func() { h.End() }
}
