package engine

import (
	"maps"
	"slices"
)

// A Revocation ends a user's sessions and tokens up to a moment. The engines store it as JSON,
// which must end in at and reconnect: that is where Redis's scripts, of any version, look for them.
type Revocation struct {
	User      string `json:"user"`
	Lead      int64  `json:"lead,omitzero"`  // the seconds of At that were added for an issuer whose clock is ahead
	Exact     bool   `json:"exact,omitzero"` // At was given on the issuer's clock, so no Lead is ever added
	At        int64  `json:"at"`             // Unix seconds
	Reconnect bool   `json:"reconnect"`      // the user may come back with a new token
}

// LatestRevocations holds, for each user, the revocation that voids the most.
type LatestRevocations map[string]Revocation

// Add keeps each revocation, unless its user has a later one.
func (l LatestRevocations) Add(revocations ...Revocation) {
	for _, revocation := range revocations {
		if known, has := l[revocation.User]; !has || known.At <= revocation.At {
			l[revocation.User] = revocation
		}
	}
}

// List returns them in no order.
func (l LatestRevocations) List() []Revocation { return slices.Collect(maps.Values(l)) }

// A Recheck voids the backend's answers about a user, a channel, or one user's channel. The zero value voids them all.
type Recheck struct {
	User    string `json:"sub,omitzero"`
	Channel string `json:"channel,omitzero"`
}
