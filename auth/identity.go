package auth

import (
	"slices"
	"unique"

	"github.com/sluice/sluice/hub/glob"
)

// Grants are the globs of the channels that a client may use.
type Grants struct {
	Subscribe []string `json:"subscribe,omitempty" yaml:"subscribe,omitempty"`
	Publish   []string `json:"publish,omitempty" yaml:"publish,omitempty"`
	// Presence allows appearing in a channel without publishing to it.
	Presence []string `json:"presence,omitempty" yaml:"presence,omitempty"`
}

// Identity is who a client is, and what it may do. It may be shared, so treat it as read-only.
type Identity struct {
	// User is the token's sub. Only anonymous, backend and admin identities may lack one.
	User string
	// IssuedAt and ExpiresAt are in Unix seconds, and 0 when absent. The token is void from the
	// first instant of ExpiresAt, which is capped so that it also fits an int64 as nanoseconds.
	IssuedAt, ExpiresAt int64
	// Anonymous is set where there was no token.
	Anonymous bool
	// Backend lifts the rate and per-user limits. Admin does too, and grants everything.
	Backend, Admin bool

	own      Grants    // from the token itself
	shared   *Grants   // from the settings, the same for many identities; may be nil
	personal *personal // from the settings' placeholders; nil where they give nothing

	source unique.Handle[source] // zero where there was no token
	sid    *string               // or nil; a string would take every identity into the next size class
}

type personal struct {
	grants Grants
	claims []claim // kept for Regrant
}

// Everything returns the identity of a client that has no token and may do anything.
func Everything() *Identity {
	return &Identity{Anonymous: true, Admin: true}
}

// SID returns the token's sid claim, which names one login of the user, or "".
func (id *Identity) SID() string {
	if id.sid == nil {
		return ""
	}
	return *id.sid
}

// CanSubscribe reports whether a subscribe grant matches channel.
func (id *Identity) CanSubscribe(channel string) bool {
	return id.granted(func(g *Grants) bool { return anyMatches(g.Subscribe, channel) })
}

// CanPSubscribe reports whether all that pattern can match provably lies inside one subscribe grant.
func (id *Identity) CanPSubscribe(pattern string) bool {
	return id.granted(func(g *Grants) bool {
		return slices.ContainsFunc(g.Subscribe, func(grant string) bool { return glob.Covers(grant, pattern) })
	})
}

// CanPublish reports whether a publish grant matches channel.
func (id *Identity) CanPublish(channel string) bool {
	return id.granted(func(g *Grants) bool { return anyMatches(g.Publish, channel) })
}

// CanTrack reports whether a presence or a publish grant matches channel.
func (id *Identity) CanTrack(channel string) bool {
	return id.granted(func(g *Grants) bool { return anyMatches(g.Presence, channel) || anyMatches(g.Publish, channel) })
}

// HasGrants reports whether the identity has any.
func (id *Identity) HasGrants() bool {
	return id.granted((*Grants).nonEmpty)
}

// GrantCount returns the most grants that one check of a permission looks at.
func (id *Identity) GrantCount() int {
	count := id.own.count()
	if id.shared != nil {
		count += id.shared.count()
	}
	if id.personal != nil {
		count += id.personal.grants.count()
	}
	return count
}

// count returns the most that one check looks at. CanTrack looks at two lists.
func (g *Grants) count() int { return max(len(g.Subscribe), len(g.Publish)+len(g.Presence)) }

// Unlimited reports whether the rate and per-user limits are lifted.
func (id *Identity) Unlimited() bool {
	return id.Backend || id.Admin
}

func (id *Identity) granted(by func(*Grants) bool) bool {
	return id.Admin || by(&id.own) ||
		id.shared != nil && by(id.shared) ||
		id.personal != nil && by(&id.personal.grants)
}

func (g *Grants) nonEmpty() bool { return g.count() > 0 }

func anyMatches(grants []string, channel string) bool {
	return slices.ContainsFunc(grants, func(grant string) bool { return glob.Match(grant, channel) })
}
