package loadtest

import (
	"context"
	"math"
	"sync"
	"time"
)

// awaitDelivery waits until the stalled readers, or the others, have all that they should get, or nothing more comes.
func (r *run) awaitDelivery(ctx context.Context, stalled bool) {
	interrupted := r.await(ctx, func() (missing int64) {
		for _, reader := range r.readers {
			if reader.stalled == stalled && !reader.ended.Load() {
				missing += max(r.plan.expected(reader.number, r.publisher.published)-reader.passed.Load(), 0)
			}
		}
		return missing
	})
	r.unfinished = r.unfinished || interrupted
}

// await waits until a count is 0, or has reached no new low for the plan's grace. Once the context has ended, it waits one more second at most.
func (r *run) await(ctx context.Context, count func() int64) (interrupted bool) {
	lowest, advanced, uninterrupted := int64(math.MaxInt64), time.Now(), time.Now()
	for ; time.Since(advanced) < r.plan.Grace; time.Sleep(10 * time.Millisecond) {
		if left := count(); left == 0 {
			break
		} else if left < lowest {
			lowest, advanced = left, time.Now()
		}
		if ctx.Err() == nil {
			uninterrupted = time.Now()
		} else if time.Since(uninterrupted) > time.Second {
			return true
		}
	}
	return false
}

// every calls a function at intervals, until stop, which waits for it.
func every(interval time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for sleep(ctx, interval) {
			do()
		}
	})
	return func() { cancel(); running.Wait() }
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
