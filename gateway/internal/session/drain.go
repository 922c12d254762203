package session

import (
	"context"
	"time"
)

const (
	// drainGap is the longest time between two closes of a drain, so that a few sessions take only a moment.
	drainGap = 50 * time.Millisecond
	// After the last close, peers get drainTimeout to take what is queued and hang up, or forcedDrainTimeout once the context has ended.
	drainTimeout       = 6 * time.Second
	forcedDrainTimeout = 250 * time.Millisecond
)

// Drain refuses new sessions, and closes the others evenly over the given time, or
// all that are left once ctx ends. It returns when they are gone.
func (r *Registry) Drain(ctx context.Context, over time.Duration) {
	r.draining.Store(true)
	sessions := r.all()
	gap, start := min(over/time.Duration(len(sessions)+1), drainGap), time.Now()
	for i, s := range sessions {
		// In short steps, so that the drain ends soon after the last client has left by itself.
		for turn := start.Add(time.Duration(i) * gap); time.Now().Before(turn) && !s.Closing() && ctx.Err() == nil; {
			time.Sleep(min(time.Until(turn), drainGap))
		}
		s.Close(Draining)
	}
	r.awaitClosed(ctx, drainTimeout-forcedDrainTimeout)
	r.awaitClosed(context.Background(), forcedDrainTimeout)
	for _, s := range r.all() {
		s.conn().Abort()
	}
	r.awaitClosed(context.Background(), never)
}

func (r *Registry) awaitClosed(ctx context.Context, timeout time.Duration) {
	for start := time.Now(); r.Connections() > 0 && ctx.Err() == nil && time.Since(start) < timeout; {
		time.Sleep(5 * time.Millisecond)
	}
}
