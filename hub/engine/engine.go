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
	"context"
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
	Batches     Batches // nil if no call costs a round trip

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

	// Position returns the present, which all kept channels share, or the zero Position if the channel is not kept. It settles.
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

	// Recheck returns once no delivery relies on an earlier answer of the backend's, which takes a few seconds at most.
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
