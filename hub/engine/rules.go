package engine

import (
	"slices"
	"time"

	"github.com/sluice/sluice/hub/glob"
)

// Retention is the rules for channels, and the bounds on what they keep. A bound of 0 is off.
type Retention struct {
	Rules       []Rule
	MaxMemory   int64
	MaxChannels int

	// Grace is for how long a user may be away from a channel with Webhook before that is announced.
	Grace time.Duration
}

// A Rule keeps the last Keep messages of each matching channel, each for TTL at most.
type Rule struct {
	Match string        `yaml:"match"`
	Keep  int           `yaml:"keep"` // 0 keeps nothing, which exempts channels from a later rule
	TTL   time.Duration `yaml:"ttl"`  // positive wherever Keep is

	// Webhook has the backend told who joins and leaves.
	Webhook bool `yaml:"webhook" json:",omitzero"`

	// Compress has the messages compressed for the clients that can take that. Each node decides that alone, so it is not stored in Redis.
	Compress bool `yaml:"compress" json:"-"`
}

// FirstMatch returns the index of the rule that decides for the channel, or -1.
func FirstMatch(rules []Rule, channel string) int {
	return slices.IndexFunc(rules, func(rule Rule) bool { return glob.Match(rule.Match, channel) })
}

// RuleFor returns the index of the rule that keeps the channel, or -1.
func (r *Retention) RuleFor(channel string) int {
	i := FirstMatch(r.Rules, channel)
	if i >= 0 && r.Rules[i].Keep == 0 {
		return -1
	}
	return i
}

// Announces reports whether the backend is told who joins and leaves the channel.
func (r *Retention) Announces(channel string) bool {
	if !r.AnnouncesAny() {
		return false
	}
	i := FirstMatch(r.Rules, channel)
	return i >= 0 && r.Rules[i].Webhook
}

// AnnouncesAny reports whether any rule has Webhook.
func (r *Retention) AnnouncesAny() bool {
	return slices.ContainsFunc(r.Rules, func(rule Rule) bool { return rule.Webhook })
}

// AnnouncesMore reports whether a rule has Webhook that had none in old. The backend has then missed that rule's events.
func (r *Retention) AnnouncesMore(old *Retention) bool {
	return slices.ContainsFunc(r.Rules, func(rule Rule) bool {
		return rule.Webhook && !slices.ContainsFunc(old.Rules, func(was Rule) bool { return was.Webhook && was.Match == rule.Match })
	})
}
