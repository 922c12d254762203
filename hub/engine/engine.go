// Package engine is the seam between one process and a cluster: what carries messages, kept messages,
// presence and revocations between the hubs of a deployment. Its implementations are the packages beneath it.
//
// Every method is safe for concurrent use. One that returns an error may wait for a few seconds, so the caller holds
// no lock; the error wraps one of this package's. The others never wait for the network.
//
// A read "settles" when, by the time that it returns, everything that its answer reflects has been passed
// to the Receiver, for the names that were subscribed to or watched before the call.
package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/hub/glob"
)

// Start starts an Engine, which passes what arrives to the Receiver.
type Start func(Receiver) (Engine, error)

// An Engine is one node's share of the deployment.
type Engine struct {
	Bus         Bus
	History     History
	Presence    Presence
	Revocations Revocations
	Nodes       Nodes

	// Ready reports, without waiting, why the engine cannot work just now.
	Ready func() error
	Close func()
}

// A Bus carries live messages.
type Bus interface {
	// Check reports, without waiting, whether the engine may touch the name at all.
	Check(Name) error

	// Publish sends the messages in order and fills in results, which is as long. It may wait.
	// It may set the messages' Position, and keeps neither slice.
	Publish(messages []Message, results []Result)

	// Subscribe returns once all later messages for the name will reach the Receiver.
	// Each success is matched by one Unsubscribe.
	Subscribe(Name) error
	Unsubscribe(Name)
}

// A History holds the kept messages, and gives them out in pages of about PageBytes at most.
type History interface {
	// Retain replaces the rules for kept messages and for the webhook. It is called before any Publish.
	Retain(Retention)

	// Position returns the present of a channel, or the zero Position if it is not kept. It settles.
	Position(channel string) (Position, error)

	// Since returns the first of a channel's messages that are later than after and no later than through, or
	// ErrMissing. If there are more, the page is not empty, and they follow its last message's Position.
	Since(channel string, after, through Position) (page []Message, more bool, err error)

	// Newest returns the newest kept message of some matching channels, in the order of their names and
	// from the given name on. It settles.
	Newest(name Name, from string) (Values, error)

	// Last returns the last so many kept messages of some matching channels, by name and then oldest first. It settles.
	// A channel that is too large for a page has pages of its own, which go on to its newest at the time of reading.
	// Only those show a deletion.
	Last(name Name, count int, from Place) (Values, error)
}

// A Place is where a page of Last begins. With a zero Bookmark, it is before that channel.
type Place struct {
	Channel string
	Bookmark
}

// A Bookmark is a place inside a channel.
type Bookmark struct {
	Seq  uint64 // of the last message that has been given
	Back int    // if positive, none has: the first is so many back, counting from Seq
}

// Midway reports whether some of the channel's messages have been given.
func (b Bookmark) Midway() bool { return b.Seq != 0 && b.Back == 0 }

// Values are one page of kept messages.
type Values struct {
	Messages []Message // may be empty on any page
	Next     string    // the name to go on from, or "" at the end
	Scanned  int       // bytes in the names that were looked at, matching or not
	Steps    int       // that matching them took, as glob counts those
	Doubtful bool      // a message may have been published and not stored, so a value may be stale or missing

	Within Bookmark // of Next
	Broken bool     // messages after a Bookmark are no longer kept
}

// pageSteps are about two milliseconds of matching.
const pageSteps = 200_000

// Filter returns a function that is given the page's channels in order, and reports which match.
// A client can choose a pattern that is slow to match, and the page then ends early.
func (v *Values) Filter(pattern string) (matches func(channel string) bool) {
	var index glob.Index[struct{}]
	index.Put(pattern, struct{}{})
	return func(channel string) bool {
		if v.Steps >= pageSteps {
			v.Next = min(cmp.Or(v.Next, channel), channel)
			return false
		}
		found, steps := index.Search(nil, channel)
		v.Steps += steps
		return len(found) > 0
	}
}

const (
	// PageBytes is the size of the payloads at which a page ends.
	PageBytes = 256 << 10
	// MessageOverhead is what Last counts for a message beside its payload.
	MessageOverhead = 160
)

// Presence holds who is in each channel. One entry's changes take effect in the order of the calls.
type Presence interface {
	// Track sets an entry until Untrack, or until this node is gone. The wait that it returns, which need not be
	// called, says whether the other nodes have it. The entry stands either way, so after an error the caller undoes it.
	Track(channel string, entry Entry) (wait func() error)
	Untrack(channel, id string)

	// Watch returns once all later changes to a channel's presence will reach the Receiver.
	// Each success is matched by one Unwatch.
	Watch(channel string) error
	Unwatch(channel string)

	// List returns a channel's entries, watched or not, in the order of their last changes. It settles.
	List(channel string) ([]Entry, error)

	// Settle returns once all earlier changes to a watched channel have been passed to the Receiver. It costs less than List.
	Settle(channel string) error
}

// Revocations reach every node.
type Revocations interface {
	// Revoke passes the revocation to this node's Receiver before it returns, and to every
	// other node's, including those that start later.
	Revoke(Revocation) error

	// Recheck passes it to every node's Receiver. Once it has returned, no node delivers
	// a later message before its Receiver has finished with it.
	Recheck(Recheck) error
}

// A Receiver is a hub as its Engine sees it. Its methods never wait for a socket, and never call the
// Engine on the caller's goroutine. One channel's messages are passed on by one goroutine at a time
// wherever their order is already fixed.
type Receiver interface {
	// Deliver queues each message for every matching subscription, and counts them in results.
	// It may wait for a congested queue, so the caller holds up nothing but their channels.
	Deliver(messages []Message, results []Result)

	// Relay is Deliver for messages that come from outside, in one stream for all sessions, each once.
	// One whose channel or size is not acceptable is skipped.
	Relay(messages []Message)

	// Skipped tells all who subscribe to a channel, by any name, that a message of it could not be delivered.
	Skipped(channel string)

	// Count returns how many subscriptions on this node a message would reach.
	Count(*Message) int

	// MaxPayload returns the largest payload that is acceptable just now, or 0 if there is no limit.
	MaxPayload() int

	// Gap tells the subscribers of a name, or of every name if it is the zero Name, that they may
	// have missed something. It is called once delivery works again.
	Gap(Name)

	// PresenceChanged reports that an entry was set or, if entry is nil, that it is gone.
	PresenceChanged(channel, id string, entry *Entry)

	// PresenceDoubted has every list read again, since a change may have gone unreported.
	PresenceDoubted()

	// Revoked may be told of one revocation many times.
	Revoked(Revocation)

	// Recheck returns once nothing is delivered on the strength of an earlier answer, which takes a few seconds at most.
	Recheck(Recheck)

	// Answer answers a node's question from memory, without waiting. It may keep the Body.
	Answer(Question) []byte

	// Announce hands events to the application's backend, and waits for it. Once it returns nil, the backend has them.
	Announce(context.Context, []PresenceEvent) error
}

// The limits on an Entry, in bytes.
const (
	MaxState = 4 << 10
	MaxKey   = 64
)

// An Entry is one session's presence, under one key, in a channel. It is immutable.
type Entry struct {
	ID        string // unique in the channel
	Session   string
	User      string
	Anonymous bool
	Key       string
	State     []byte // JSON
}

// Retention says which messages are kept. A bound of 0 is off.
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

	// Compress has the messages compressed for the clients that can take that. It is each node's own affair.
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
