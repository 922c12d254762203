package cluster

import "sync"

// A mailbox hands what many goroutines put in it to one, in order, and as much at a time as has gathered.
type mailbox[T any] struct {
	limit int // of the waiting items' weight; putting beyond it waits

	mu            sync.Mutex
	filled, taken sync.Cond
	items         []T
	weight        int
	closed        bool
}

func newMailbox[T any](limit int) *mailbox[T] {
	m := &mailbox[T]{limit: limit}
	m.filled.L, m.taken.L = &m.mu, &m.mu
	return m
}

// put drops the item if the mailbox is closed. One of no weight never waits.
func (m *mailbox[T]) put(item T, weight int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for weight > 0 && m.weight >= m.limit && !m.closed {
		m.taken.Wait()
	}
	if !m.closed {
		m.items, m.weight = append(m.items, item), m.weight+weight
		m.filled.Signal()
	}
}

// drain passes on the items until the mailbox is closed and empty. handle must not keep the slice.
func (m *mailbox[T]) drain(handle func([]T)) {
	const worthReusing = 1 << 14
	for batch := m.take(nil); len(batch) > 0; batch = m.take(batch) {
		handle(batch)
		if clear(batch); cap(batch) > worthReusing {
			batch = nil
		}
	}
}

func (m *mailbox[T]) take(spare []T) (batch []T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.items) == 0 && !m.closed {
		m.filled.Wait()
	}
	batch, m.items, m.weight = m.items, spare[:0], 0
	m.taken.Broadcast()
	return batch
}

func (m *mailbox[T]) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.filled.Signal()
	m.taken.Broadcast()
}

// An outcome is how some work on a link ended, for any number of goroutines to wait for.
type outcome struct {
	done chan struct{}
	err  error
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

func (o *outcome) finish(err error) {
	o.err = err
	close(o.done)
}
