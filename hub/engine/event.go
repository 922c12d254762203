package engine

import (
	"context"
	"math/rand/v2"
	"time"
)

// A PresenceEvent tells the application's backend of a change on a channel whose Rule has Webhook.
type PresenceEvent struct {
	ID      string    `json:"id"`   // the same in every retry
	Type    string    `json:"type"` // "joined", "left", or "gap" where some may have been lost
	Channel string    `json:"channel,omitzero"`
	User    string    `json:"user,omitzero"`
	Time    time.Time `json:"time"`
}

const (
	// EventBatch is how many events the backend gets in one call at most.
	EventBatch = 100
	// MaxEvents is how many events may wait for the backend. One gap stands for all that do not fit.
	MaxEvents = 100_000
	// MaxAway is how many departures may wait for their Grace to end. Further ones are announced at once.
	MaxAway = 250_000

	// A batch is tried for retryFor, with a pause that doubles from minRetryPause to maxRetryPause.
	retryFor      = 5 * time.Minute
	minRetryPause = 500 * time.Millisecond
	maxRetryPause = 15 * time.Second
)

// An Outbox holds the events that the backend has yet to take.
type Outbox interface {
	// Oldest returns the first EventBatch events, or none if it is not for this node to send them.
	Oldest() []PresenceEvent

	// Remove drops the events up to and including one. If they were lost, it adds a gap.
	Remove(last PresenceEvent, lost bool)
}

// SendEvents empties the outbox into the Receiver whenever filled has a value, until ctx ends.
func SendEvents(ctx context.Context, outbox Outbox, filled <-chan struct{}, receiver Receiver) {
	for ctx.Err() == nil {
		if batch := outbox.Oldest(); len(batch) > 0 {
			sendBatch(ctx, outbox, batch, receiver)
			continue
		}
		select {
		case <-filled:
		case <-ctx.Done():
		}
	}
}

func sendBatch(ctx context.Context, outbox Outbox, batch []PresenceEvent, receiver Receiver) {
	deadline := time.Now().Add(retryFor)
	for pause := minRetryPause; ; pause = min(2*pause, maxRetryPause) {
		// An embedder's function may ignore its context, and must not hold up a shutdown or a reconnect.
		result := make(chan error, 1)
		go func() { result <- receiver.Announce(ctx, batch) }()
		select {
		case err := <-result:
			if err == nil || ctx.Err() == nil && time.Now().After(deadline) {
				outbox.Remove(batch[len(batch)-1], err != nil)
				return
			}
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return
		}
		if oldest := outbox.Oldest(); len(oldest) == 0 || oldest[0].ID != batch[0].ID {
			return // another node has taken over, or the events are gone
		}
	}
}
