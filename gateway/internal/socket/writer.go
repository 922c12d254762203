package socket

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// A writer is busy from this many pieces a second, which one by one would take a third of a core.
	// It goes by pieces and not by its own load, which gathering itself brings down.
	busyFrom   = 60_000
	busyWindow = 20 * time.Millisecond

	// A socket that was written to within this time counts as just written to.
	recentWrite = 500 * time.Microsecond

	maxWrite  = 256 << 10
	maxPieces = 1024 // the most that one system call takes
)

// A writer starts the writes of its share of the connections.
//
// A write costs the kernel far more than the bytes in a small one. So while the writer is busy,
// a socket that was written to a moment ago is delayed until flushDelay after that write.
// One that is written to less often than that, or has much to send, is never delayed.
type writer struct {
	pool   *Pool
	woken  atomic.Pointer[Conn] // a stack, linked by Conn.next
	signal chan struct{}

	pieces, writes, bytes atomic.Uint64

	// Owned by run.
	gatherer     gatherer
	vectors      vectors
	records      []byte // of TLS, for one write
	delayed      []*Conn
	delayedUntil time.Duration
	busy         bool
	windowStart  time.Duration

	_ [64]byte // keeps neighbouring writers off one cache line
}

// Wake says that the Source has something to send, and whether it may wait for more. It does not block.
func (c *Conn) Wake(urgent bool) {
	if urgent {
		c.urgent.Store(true)
	}
	if c.listed.Swap(true) {
		return
	}
	w := c.writer
	for {
		top := w.woken.Load()
		if c.next = top; w.woken.CompareAndSwap(top, c) {
			if top == nil {
				notify(w.signal)
			}
			return
		}
	}
}

func (w *writer) run() {
	release := time.AfterFunc(time.Hour, func() { notify(w.signal) })
	defer release.Stop()
	for ; !w.pool.closed.Load(); <-w.signal {
		// A socket that has only just been written to is likely to hear from the other publishers that
		// are ready, so they go first. Any other is best served at once, while its queue is in the cache.
		if c := w.woken.Load(); c != nil && w.pool.now()-c.flushedAt < recentWrite {
			runtime.Gosched()
		}
		w.round()
		if len(w.delayed) > 0 {
			release.Reset(w.delayedUntil - w.pool.now())
		}
	}
}

func (w *writer) round() {
	now := w.pool.now()
	if elapsed := now - w.windowStart; elapsed >= busyWindow {
		w.busy = float64(w.pieces.Swap(0)) >= busyFrom*elapsed.Seconds()
		w.windowStart = now
	}
	if len(w.delayed) > 0 && now >= w.delayedUntil {
		for _, c := range w.delayed {
			if c.delayed {
				c.flush(now)
			}
		}
		clear(w.delayed)
		w.delayed = w.delayed[:0]
	}

	var oldest *Conn
	for c := w.woken.Swap(nil); c != nil; {
		c, c.next, oldest = c.next, oldest, c
	}
	delay := time.Duration(w.pool.flushDelay.Load())
	for oldest != nil {
		c := oldest
		oldest, c.next = c.next, nil
		c.listed.Store(false)
		due := c.flushedAt + delay
		switch {
		case c.urgent.Load() && c.urgent.Swap(false), !w.busy, now >= due:
			c.flush(now)
		case !c.delayed:
			if len(w.delayed) == 0 || due < w.delayedUntil {
				w.delayedUntil = due
			}
			c.delayed, w.delayed = true, append(w.delayed, c)
		}
	}
}

func (c *Conn) flush(now time.Duration) {
	c.delayed, c.flushedAt = false, now
	c.tryOrAbort(func() { c.driver.flush() })
}

// A gatherer holds the pieces of one write.
type gatherer struct {
	pieces [maxPieces][]byte
	joined []byte
}

// gather returns the Source's next bytes, with neighbouring pieces smaller than joinBelow
// copied into one. They are valid until the next call. The caller must call Source.Sent.
func (g *gatherer) gather(c *Conn, maxBytes, joinBelow int) (pieces [][]byte, size int) {
	offered := c.source.Unsent(g.pieces[:0], maxBytes)
	c.writer.pieces.Add(uint64(len(offered)))
	if len(offered) == 1 {
		return offered, len(offered[0])
	}
	if cap(g.joined) < maxBytes {
		g.joined = make([]byte, 0, maxBytes)
	}
	joined, start := g.joined, -1
	pieces = offered[:0]
	for _, piece := range offered {
		size += len(piece)
		if len(piece) >= joinBelow {
			pieces, start = append(pieces, piece), -1
			continue
		}
		if start < 0 {
			pieces, start = append(pieces, nil), len(joined)
		}
		joined = append(joined, piece...)
		pieces[len(pieces)-1] = joined[start:]
	}
	clear(offered[len(pieces):])
	return pieces, size
}

// wrote reports a write to the Source, and whether there is more to send.
func (c *Conn) wrote(pieces [][]byte, n int) (more bool) {
	clear(pieces)
	if n > 0 {
		c.writer.writes.Add(1)
		c.writer.bytes.Add(uint64(n))
	}
	if more = c.source.Sent(n); !more {
		c.drained()
	}
	return more
}
