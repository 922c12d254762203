package redis

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
)

const (
	// ownTag is in the name of each of Sluice's own keys and channels. A name that has it anywhere is
	// refused, so that a deployment cannot reach those of another whose prefix extends its own.
	ownTag        = "__sluice__:"
	layoutVersion = "1"

	// hashTag follows the version in a Redis Cluster, where a script can reach the keys of one slot only.
	// Its slot, 14041, is a high one, since redis-cli reshards the lowest first.
	hashTag = "{cluster}:"

	// Whoever can publish to the Sentinels' channel can steer them.
	sentinelPrefix = "__sentinel__:"
)

// A namespace is the part of Redis that the engine may touch.
type namespace struct {
	prefix        string
	patternPrefix string
	own           string   // begins each of Sluice's own keys and channels
	allowed       []string // globs; none means all

	// declaredKeys are a count and the keys that each script names to Redis. The scripts work out their keys as they go,
	// which a Cluster allows within the slot. There they declare one that never exists: while the slot migrates,
	// Redis then refuses every script before its first step, and none runs on half of the keys.
	declaredKeys []string
}

func newNamespace(prefix string, allowed []string) (namespace, error) {
	switch {
	case prefix == "" && len(allowed) == 0:
		return namespace{}, errors.New("redis-url: set redis-prefix or redis-channels too, to say which of that Redis's channels are Sluice's")
	case reserved(prefix):
		return namespace{}, fmt.Errorf("redis-prefix: %s and %s are reserved", ownTag, sentinelPrefix)
	}
	for _, pattern := range allowed {
		if err := patternName(pattern).Check(); err != nil {
			return namespace{}, fmt.Errorf("redis-channels: %w", err)
		}
	}
	return namespace{prefix, glob.Escape(prefix), prefix + ownTag + layoutVersion + ":", slices.Clone(allowed), []string{"0"}}, nil
}

// addHashTag puts all keys into one slot. Redis hashes from a key's first { to the next }, so a tag in the prefix serves as well.
func (n *namespace) addHashTag() error {
	if _, tag, _ := strings.Cut(n.prefix, "{"); strings.HasPrefix(tag, "}") {
		return permanentError("this is a Redis Cluster, where the {} in redis-prefix would scatter Sluice's keys: remove it, or put a name inside")
	}
	n.own += hashTag
	n.declaredKeys = []string{"1", n.absentKey()}
	return nil
}

// absentKey is never written.
func (n *namespace) absentKey() string { return n.own + "nothing" }

func reserved(channelInRedis string) bool {
	return strings.Contains(channelInRedis, ownTag) || strings.HasPrefix(channelInRedis, sentinelPrefix)
}

// Check implements engine.Bus.
func (n *namespace) Check(name engine.Name) error {
	literal, within := name.Text, glob.Match
	if name.Pattern {
		literal, within = glob.Prefix(name.Text), glob.Covers
	}
	if reserved(n.prefix + literal) {
		return fmt.Errorf("%w: the %s %q is reserved", engine.ErrForbidden, name.Kind(), name.Text)
	}
	if len(n.allowed) > 0 && !slices.ContainsFunc(n.allowed, func(allowed string) bool { return within(allowed, name.Text) }) {
		return fmt.Errorf("%w: redis-channels does not cover the %s %q", engine.ErrForbidden, name.Kind(), name.Text)
	}
	return nil
}

// inRedis returns what Redis calls a name.
func (n *namespace) inRedis(name engine.Name) engine.Name {
	if name.Pattern {
		return patternName(n.patternPrefix + name.Text)
	}
	return engine.Name{Text: n.prefix + name.Text}
}

// scopeOf returns the widest pattern that is allowed around an allowed one.
func (n *namespace) scopeOf(pattern string) string {
	if len(n.allowed) == 0 {
		return "*"
	}
	for _, allowed := range n.allowed {
		if glob.Covers(allowed, pattern) {
			pattern = allowed
		}
	}
	return pattern
}

func patternName(text string) engine.Name { return engine.Name{Text: text, Pattern: true} }

// Sluice's own channels, after namespace.own.
const (
	everyNode  = "nodes"
	recheckers = "rechecks"  // every node that knows of rechecks
	oneNode    = "node:"     // and a connection's id, or a node's
	presenceOf = "presence:" // and a channel
)

func (n *namespace) presenceChannel(channel string) engine.Name {
	return engine.Name{Text: n.own + presenceOf + channel}
}

// mayOverlap reports false only for patterns that no channel matches both of.
func mayOverlap(a, b string) bool {
	a, b = glob.Prefix(a), glob.Prefix(b)
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}
