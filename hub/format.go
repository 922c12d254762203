package hub

import "slices"

// A Format is one way of writing events to a client. Subscribers that
// share a Format, by pointer, share the bytes that it makes.
type Format struct {
	// Message appends to dst what precedes the payload in one delivery through the given name.
	// The payload and then the tail follow it.
	Message func(dst []byte, m *Message, via Name) (head, payload []byte, tail string)

	// Presence returns a whole frame. It is needed only where subscribers ask for presence.
	Presence func(*PresenceChange) []byte

	// Batch, if set, says that Message makes no whole frames, and how to gather its output into some.
	Batch *Batch
}

// A Batch puts many deliveries in one frame.
type Batch struct {
	open             func(dst []byte, size int) []byte
	separator, close chunk
}

// NewBatch describes frames that hold deliveries with a separator between them and end in close.
// open appends a frame's beginning, given the size of all that follows it.
func NewBatch(open func(dst []byte, size int) []byte, separator, close string) *Batch {
	return &Batch{open, chunk{bytes: []byte(separator), static: true}, chunk{bytes: []byte(close), static: true, endsFrame: true}}
}

// appendRun appends the deliveries of several messages.
func (f *Format) appendRun(dst []byte, messages []Message, via Name) []byte {
	for i := range messages {
		if i > 0 && f.Batch != nil {
			dst = append(dst, f.Batch.separator.bytes...)
		}
		head, payload, tail := f.Message(dst, &messages[i], via)
		dst = append(append(head, payload...), tail...)
	}
	return dst
}

// replyRoom is what a replay leaves free, in its buffer and under the hard limit, for the reply before it.
const replyRoom = 256

// frames returns the deliveries of several messages as whole frames, in one allocation as a rule.
func (f *Format) frames(messages []Message, via Name) []byte {
	if len(messages) == 0 {
		return nil
	}
	size := replyRoom
	for i := range messages {
		size += len(messages[i].Data) + len(messages[i].Channel) + len(messages[i].From) + 2*envelopeGuess
	}
	run := f.appendRun(make([]byte, 0, size), messages, via)
	if f.Batch == nil {
		return run
	}
	run = append(run, f.Batch.close.bytes...)
	return slices.Insert(run, 0, f.Batch.open(nil, len(run))...)
}
