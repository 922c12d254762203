package redis

import (
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// storeGrace is how long the store's own keys outlast the last message that they could list.
const storeGrace = 10 * time.Minute

// rules are a Retention and what follows from it. They are immutable.
type rules struct {
	engine.Retention
	text           string        // as other nodes read them; empty until the hub has given any
	keyTTL         time.Duration // of the store's own keys
	keeperPatterns []string      // what a keeper subscribes to
}

// Retain waits for Redis only at the start, so that a node that is Ready also stores plain messages.
// Later, whoever next needs the rules registers them first.
func (h history) Retain(retention engine.Retention) {
	r := &rules{Retention: retention, text: toJSON(retention.Rules), keyTTL: storeGrace}
	for _, rule := range retention.Rules {
		r.keyTTL = max(r.keyTTL, rule.TTL+storeGrace)
		if rule.Keep > 0 {
			r.keeperPatterns = append(r.keeperPatterns, h.patternsFor(rule.Match)...)
		}
	}
	slices.Sort(r.keeperPatterns)
	r.keeperPatterns = slices.Compact(r.keeperPatterns)
	old := h.rules.Swap(r)
	if old.text == "" {
		_, _, _ = h.connected() // a later connection does the same
		return
	}
	if r.AnnouncesMore(&old.Retention) {
		h.announcesMore.Store(true)
	}
	if c := h.current.Load(); c != nil {
		c.requestHeartbeat()
	}
}

// patternsFor returns patterns inside the namespace that bring all of its channels that match.
func (n *namespace) patternsFor(match string) []string {
	if n.Check(patternName(match)) == nil {
		return []string{match}
	}
	return slices.DeleteFunc(slices.Clone(n.allowed), func(allowed string) bool { return !mayOverlap(allowed, match) })
}

// ruleFor returns the rule that keeps a channel, or nil.
func (r *rules) ruleFor(channel string) *engine.Rule {
	if i := r.RuleFor(channel); i >= 0 {
		return &r.Rules[i]
	}
	return nil
}

// longestTTL returns for how long any channel of the name could be kept, which is 0 if none could.
func (r *rules) longestTTL(name engine.Name) (ttl time.Duration) {
	if !name.Pattern {
		if rule := r.ruleFor(name.Text); rule != nil {
			return rule.TTL
		}
		return 0
	}
	for _, rule := range r.Rules {
		if rule.Keep > 0 && mayOverlap(rule.Match, name.Text) {
			ttl = max(ttl, rule.TTL)
		}
	}
	return ttl
}

// storeArgs puts the arguments that lua/store.lua reads before a script's own.
func (c *connection) storeArgs(r *rules, args ...string) []string {
	return append([]string{c.server, strconv.FormatBool(c.joined.Load()), milliseconds(r.keyTTL), decimal(r.MaxChannels), decimal(r.MaxMemory)}, args...)
}
