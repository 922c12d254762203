package engine

// A PresenceSettler is a Presence that can bring its Receiver up to date for less than a List costs.
type PresenceSettler interface {
	// Settle returns once all earlier changes to a watched channel's presence have been passed to the Receiver.
	Settle(channel string) error
}
