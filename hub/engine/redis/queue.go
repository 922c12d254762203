package redis

import (
	"context"
	"sync"
)

// A workQueue passes items from many goroutines to one worker, in order, in batches of whatever has gathered.
type workQueue[T any] struct {
	maxBytes int

	mu            sync.Mutex
	filled, taken sync.Cond
	items         []T
	bytes         int
	closed        bool
}

// startWorker runs handle on its own goroutine, until the connection has ended and the queue is empty.
// handle must not keep the slice.
func startWorker[T any](c *connection, maxBytes int, handle func([]T)) *workQueue[T] {
	const maxReused = 1 << 14
	q := &workQueue[T]{maxBytes: maxBytes}
	q.filled.L, q.taken.L = &q.mu, &q.mu
	context.AfterFunc(c.alive, q.close)
	c.tasks.Go(func() {
		for batch := q.take(nil); len(batch) > 0; batch = q.take(batch) {
			handle(batch)
			if clear(batch); cap(batch) > maxReused {
				batch = nil
			}
		}
	})
	return q
}

// put waits while the queue is full, unless bytes is 0. It drops the item if the queue is closed.
func (q *workQueue[T]) put(item T, bytes int) (taken bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for bytes > 0 && q.bytes >= q.maxBytes && !q.closed {
		q.taken.Wait()
	}
	if !q.closed {
		q.items, q.bytes = append(q.items, item), q.bytes+bytes
		q.filled.Signal()
	}
	return !q.closed
}

// putAll is put for items of no size, which reach the worker together.
func (q *workQueue[T]) putAll(items []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.items = append(q.items, items...)
		q.filled.Signal()
	}
}

func (q *workQueue[T]) take(spare []T) (batch []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.items) == 0 && !q.closed {
		q.filled.Wait()
	}
	batch, q.items, q.bytes = q.items, spare[:0], 0
	q.taken.Broadcast()
	return batch
}

func (q *workQueue[T]) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.filled.Signal()
	q.taken.Broadcast()
}

// A future is the result of queued work, for any number of goroutines to await.
type future struct {
	done chan struct{}
	err  error
}

func newFuture() *future { return &future{done: make(chan struct{})} }

// finish does nothing to nil, which stands for work that nobody awaits.
func (f *future) finish(err error) {
	if f != nil {
		f.err = err
		close(f.done)
	}
}

// shareCall gives call a goroutine of its own. Each request gets the result of a call that
// began after it, and the requests that arrive during one call share the next.
func shareCall(c *connection, call func() error) (request func() *future) {
	requests := startWorker(c, 0, func(batch []*future) {
		err := call()
		for _, f := range batch {
			f.finish(err)
		}
	})
	return func() *future {
		f := newFuture()
		requests.put(f, 0)
		return f
	}
}
