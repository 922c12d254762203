package queue

import (
	"cmp"
	"slices"
)

// A client without a token that holds less than this does not go first, since dropping it would free next to nothing.
const minEvictedFirst = 4 << 10

// An Account is whom memory and work are charged to: a user, or the clients without a token at one address.
type Account struct {
	Name      string
	Anonymous bool
}

// A Holder is a client for which memory is held.
type Holder interface {
	// Account takes no lock.
	Account() Account
	// Dropped says that a limit has taken its queue or a Holding. It runs on a goroutine of its own.
	Dropped(limit Limit, bytes int)
}

// A candidate is a queue or a holding that could be dropped.
type candidate struct {
	queue   *Queue
	holding *Holding
	bytes   int

	first bool // it goes before all users, since it has no token
	total int  // what its account holds once its larger candidates have gone
}

// Evict makes room if the budget is spent: clients without a token go first, and then the user who holds most.
// The caller holds no queue's lock.
func (g *Group) Evict() {
	limit := int64(g.limits.Load().MaxMemory)
	if limit == 0 || g.budget.used.Load() < limit {
		return
	}
	g.budget.evicting.Lock()
	defer g.budget.evicting.Unlock()
	if g.budget.used.Load() < limit {
		return
	}
	// Going a little below the limit keeps thousands of small holders from being ranked anew for each one.
	for _, c := range rank(g.budget.candidates()) {
		if g.budget.used.Load() < limit-limit/64 {
			break
		}
		c.drop()
	}
}

func (b *budget) candidates() (all []candidate) {
	for _, q := range b.list() {
		q.mu.Lock()
		all = append(all, candidate{queue: q, bytes: q.held()})
		q.mu.Unlock()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for h := range b.holdings {
		all = append(all, candidate{holding: h, bytes: h.bytes})
	}
	return all
}

func rank(all []candidate) []candidate {
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(a.bytes, b.bytes) })
	totals := map[Account]int{}
	for i := range all {
		c := &all[i]
		account := c.holder().Account()
		totals[account] += c.bytes
		// Many honest clients may share an address, so their small holdings do not add up to a large one.
		if c.first, c.total = account.Anonymous && c.bytes >= minEvictedFirst, totals[account]; account.Anonymous && !c.first {
			c.total = c.bytes
		}
	}
	slices.SortFunc(all, func(a, b candidate) int {
		switch {
		case a.first == b.first:
			return cmp.Compare(b.total, a.total)
		case a.first:
			return -1
		}
		return 1
	})
	return all
}

func (c *candidate) holder() Holder {
	if c.queue != nil {
		return c.queue.owner
	}
	return c.holding.holder
}

func (c *candidate) drop() {
	if q := c.queue; q != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.drop(MemoryLimit)
	} else if bytes := c.holding.End(); bytes > 0 {
		go c.holding.holder.Dropped(MemoryLimit, bytes)
	}
}
