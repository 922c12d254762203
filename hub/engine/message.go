package engine

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// MaxName is the longest channel or pattern, in bytes.
const MaxName = 512

// The errors of the hub and of its engines wrap one of these.
var (
	ErrBadName     = errors.New("bad name")
	ErrTooLarge    = errors.New("message too large")
	ErrForbidden   = errors.New("forbidden")
	ErrUnavailable = errors.New("unavailable")
	ErrMissing     = errors.New("some of the messages may be missing")
)

// A Name is what one subscription listens to: a channel or a pattern.
type Name struct {
	Text    string
	Pattern bool
}

// Check reports whether the name is 1 to MaxName bytes of UTF-8.
func (n Name) Check() error {
	switch {
	case len(n.Text) == 0 || len(n.Text) > MaxName:
		return fmt.Errorf("%w: a %s is 1 to %d bytes, and this one is %d", ErrBadName, n.Kind(), MaxName, len(n.Text))
	case !utf8.ValidString(n.Text):
		return fmt.Errorf("%w: the %s is not UTF-8", ErrBadName, n.Kind())
	}
	return nil
}

// Kind is "channel" or "pattern".
func (n Name) Kind() string {
	if n.Pattern {
		return "pattern"
	}
	return "channel"
}

// A Message is one publish. Its Data is borrowed: whoever keeps it past the call copies it.
type Message struct {
	Channel   string
	Data      []byte   // as published
	JSON      bool     // Data is known to be JSON that a browser may be sent
	From      string   // the publishing user, if any
	Anonymous bool     // the publisher had no token
	Skip      string   // the Sender of the subscriber that must not receive it, if any
	Position  Position // set by the engine on a kept channel

	// Age is the time since it was published, if it is Stored: if it comes from the History.
	// A publisher may set both for a message that it has held back. Only the local engine takes note of that.
	Age    time.Duration
	Stored bool

	// Deleted says that the channel forgets what it has kept. Data is then Null.
	Deleted bool

	// Snapshot is set on a stored value that goes to a subscription with the option of that name.
	Snapshot bool

	// Rendered is where an encoder remembers what it made of Data that is not
	// known to be JSON, so that many patterns do not each pay for the conversion.
	Rendered []byte
	// OneLine is the same kind of cache, for the payload without line breaks.
	OneLine *[]byte
}

// Null is the payload of a deletion, for readers who know of no such thing.
const Null = "null"

// A Result is the outcome of publishing one Message.
type Result struct {
	Receivers int  // copies queued on this node
	Started   bool // it is kept, and its channel had no kept message
	Err       error
}
