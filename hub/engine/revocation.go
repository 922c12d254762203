package engine

import (
	"cmp"
	"maps"
	"slices"
)

// MaxRevokedSIDs is how many of a user's revoked sids are remembered. The oldest of so many stands for all before it.
const MaxRevokedSIDs = 101

// A Revocation ends a user's sessions and tokens up to a moment, or those with one sid. The engines store it as JSON,
// which must end in at and reconnect: that is where Redis's scripts, of any version, look for them.
type Revocation struct {
	User      string `json:"user"`
	SID       string `json:"sid,omitzero"`   // if set, the tokens with this claim, whatever their iat
	Lead      int64  `json:"lead,omitzero"`  // the seconds of At that were added for an issuer whose clock is ahead
	Exact     bool   `json:"exact,omitzero"` // At was given on the issuer's clock, so no Lead is ever added
	At        int64  `json:"at"`             // Unix seconds
	Reconnect bool   `json:"reconnect"`      // the user may come back with a new token
}

// replaces reports whether r differs from a known one of the same user and sid, and is no older.
func (r Revocation) replaces(known Revocation) bool { return known.At <= r.At && known != r }

// LatestRevocations holds those that no later one has superseded. The zero value is ready.
type LatestRevocations struct {
	users map[string]Revocation
	sids  RevokedSIDs
}

// Add keeps each revocation that is not superseded, and reports whether there was one.
func (l *LatestRevocations) Add(revocations ...Revocation) (changed bool) {
	if l.users == nil {
		l.users = map[string]Revocation{}
	}
	for _, revocation := range revocations {
		if revocation.SID != "" {
			changed = l.sids.Add(revocation) || changed
		} else if revocation.replaces(l.users[revocation.User]) {
			l.users[revocation.User], changed = revocation, true
		}
	}
	return changed
}

// List returns them in no order, but each user's sids together.
func (l *LatestRevocations) List() []Revocation {
	list := slices.Collect(maps.Values(l.users))
	for _, sids := range l.sids.byUser {
		list = append(list, sids...)
	}
	return list
}

// Records returns the number of users who have a cut-off, plus that of those who have revoked sids.
func (l *LatestRevocations) Records() int { return len(l.users) + len(l.sids.byUser) }

// RevokedSIDs holds each user's latest MaxRevokedSIDs. Which those are does not depend on the order
// in which they are added, so nodes and stores forget the same ones without coordinating. The zero value is ready.
type RevokedSIDs struct {
	byUser map[string][]Revocation // oldest first
}

// Add reports whether the revocation has changed anything.
func (r *RevokedSIDs) Add(revocation Revocation) bool {
	list := r.byUser[revocation.User]
	if i := indexOfSID(list, revocation.SID); i >= 0 {
		if !revocation.replaces(list[i]) {
			return false
		}
		list = slices.Delete(list, i, i+1)
	}
	place, _ := slices.BinarySearchFunc(list, revocation, func(a, b Revocation) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.SID, b.SID))
	})
	if len(list) == MaxRevokedSIDs {
		if place == 0 {
			return false
		}
		list, place = slices.Delete(list, 0, 1), place-1
	}
	if r.byUser == nil {
		r.byUser = map[string][]Revocation{}
	}
	r.byUser[revocation.User] = slices.Insert(list, place, revocation)
	return true
}

// Find returns the revocation of a sid, if it is remembered.
func (r *RevokedSIDs) Find(user, sid string) (Revocation, bool) {
	list := r.byUser[user]
	if i := indexOfSID(list, sid); i >= 0 {
		return list[i], true
	}
	return Revocation{}, false
}

// ForgottenUntil returns the last second in which a sid that is no longer remembered may have been revoked.
func (r *RevokedSIDs) ForgottenUntil(user string) (at int64, full bool) {
	if list := r.byUser[user]; len(list) == MaxRevokedSIDs {
		return list[0].At, true
	}
	return 0, false
}

func indexOfSID(list []Revocation, sid string) int {
	return slices.IndexFunc(list, func(r Revocation) bool { return r.SID == sid })
}

// A Recheck voids the backend's answers about a user, a channel, or one user's channel. The zero value voids them all.
type Recheck struct {
	User    string `json:"sub,omitzero"`
	Channel string `json:"channel,omitzero"`
}
