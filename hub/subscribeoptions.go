package hub

import (
	"time"
)

// SubscribeOptions go beyond what Redis does. The zero value is a plain subscription.
type SubscribeOptions struct {
	Latest   bool          // only each channel's newest value matters
	Interval time.Duration // implies Latest: at most one value per channel in this time
	Snapshot bool          // open with the newest values, as Latest does, and mark them as such
	History  int           // open with so many kept messages of each channel, unless Since is honoured
	Synced   []byte        // if set, the frame that follows the opening messages
	Since    *string       // a cursor to catch up from; for channels only
	Presence bool          // for channels only
	View     PresenceView  // with Presence
	Prefetch *Prefetch     // what has been done for it already, if anything
}

// A PresenceView says whose entries a subscription follows. The zero value is everyone's.
type PresenceView struct {
	Limit *int     // at most so many users'
	Users []string // if not nil, these alone
}

// opensFromStore reports whether the subscription has a snapshot or a history.
func (o *SubscribeOptions) opensFromStore() bool { return o.Latest || o.Snapshot || o.History > 0 }

func (o *SubscribeOptions) replays() bool { return o.Since != nil && !o.Latest }

// syncsInSlot reports whether nothing that comes after the reply's slot is part of the opening.
func (o *SubscribeOptions) syncsInSlot() bool { return !o.opensFromStore() && !o.Presence }
