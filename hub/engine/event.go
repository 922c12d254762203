package engine

import "time"

// A PresenceEvent tells the application's backend of a change on a channel whose Rule has Webhook.
type PresenceEvent struct {
	ID      string    `json:"id"`   // the same in every retry
	Type    string    `json:"type"` // "joined", "left", or "gap" where some may have been lost
	Channel string    `json:"channel,omitzero"`
	User    string    `json:"user,omitzero"`
	Time    time.Time `json:"time"`
}
