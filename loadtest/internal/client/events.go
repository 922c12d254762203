package client

import "bytes"

// maxHead is how much is kept of an event that is cut across reads. It holds any reply, and a small message.
const maxHead = 1024

// An Event is the text of one event, or the start of a long one. It is valid during the call that is given it.
type Event []byte

// Is reports whether the event has a type.
func (e Event) Is(eventType string) bool {
	const opening = len(`{"type":"`)
	end := opening + len(eventType)
	return len(e) > end && e[end] == '"' && string(e[opening:end]) == eventType
}

// Events cuts a stream into events without decoding it: each ends at its first closing brace, which
// the load test's names and payloads never hold. The zero value is ready.
type Events struct{ held []byte }

// Scan hands over the events that end in the next piece of the stream.
func (s *Events) Scan(piece []byte, found func(Event)) {
	for {
		end := bytes.IndexByte(piece, '}') + 1
		if end == 0 {
			s.hold(piece)
			return
		}
		text := piece[:end]
		if len(s.held) > 0 {
			s.hold(text)
			text, s.held = s.held, s.held[:0]
		}
		if start := bytes.IndexByte(text, '{'); start >= 0 {
			found(text[start:])
		}
		piece = piece[end:]
	}
}

func (s *Events) hold(text []byte) {
	s.held = append(s.held, text[:min(len(text), maxHead-len(s.held))]...)
}

// Listen hands over events until the connection ends, or until the end of the read in which one was the last wanted.
func (c *Conn) Listen(handle func(Event) (last bool)) (err error) {
	var done bool
	sink := func(piece []byte, _ bool) { c.events.Scan(piece, func(e Event) { done = handle(e) || done }) }
	for !done && err == nil {
		_, err = c.Receive(sink)
	}
	return err
}
