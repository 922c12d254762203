package ws

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/wire"
)

// The parts of a frame's header that we write or look for, from RFC 6455, section 5.2.
const (
	final   = 0x80
	masked  = 0x80
	opText  = 0x1
	opClose = 0x8
	opPing  = 0x9
	opPong  = 0xa
)

func appendHeader(dst []byte, size int) []byte {
	switch {
	case size < 126:
		return append(dst, final|opText, byte(size))
	case size <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, final|opText, 126), uint16(size))
	}
	return binary.BigEndian.AppendUint64(append(dst, final|opText, 127), uint64(size))
}

const maxHeader = 10

func openArray(dst []byte, size int) []byte { return append(appendHeader(dst, size+1), '[') }

func largeNotice(size int) []byte {
	return arrayFrame(wire.Begin(nil, "large").Int("bytes", int64(size)).End())
}

func arrayFrame(events []byte) []byte {
	return append(append(openArray(make([]byte, 0, maxHeader+len(events)+2), len(events)+1), events...), ']')
}

// An encoding puts events in frames: one in each, or an array in each.
type encoding hub.Format

var (
	single  = newFormat(appendMessageFrame, nil)
	batched = newFormat(appendMessage, queue.NewBatch(openArray, largeNotice, ",", "]"))
)

func newFormat(message func([]byte, *engine.Message, engine.Name) ([]byte, []byte, string), batch *queue.Batch) *hub.Format {
	e := &encoding{Message: message, Framing: queue.Framing{Batch: batch, Ping: queue.Constant([]byte{final | opPing, 0})}}
	e.Presence = func(change *hub.PresenceChange) []byte { return e.frame(presenceEvent(change)) }
	return (*hub.Format)(e)
}

// gather appends an event to those that finish will make frames of.
func (e *encoding) gather(events, event []byte) []byte {
	if e.Batch == nil {
		events = appendHeader(events, len(event))
	} else if len(events) > 0 {
		events = append(events, ',')
	}
	return append(events, event...)
}

// finish returns new frames.
func (e *encoding) finish(events []byte) []byte {
	if e.Batch == nil {
		return bytes.Clone(events)
	}
	return arrayFrame(events)
}

func (e *encoding) frame(event []byte) []byte { return e.finish(e.gather(nil, event)) }

func appendMessage(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
	var event wire.Object
	if via.Pattern {
		event = wire.Begin(dst, "pmessage").String("pattern", via.Text)
	} else {
		event = wire.Begin(dst, "message")
	}
	event = event.String("channel", m.Channel)
	if m.Anonymous {
		event = event.Bool("anonymous", true)
	} else if m.From != "" {
		event = event.String("from", m.From)
	}
	if m.Snapshot {
		event = event.Bool("snapshot", true)
	}
	if payload = m.Data; !m.JSON {
		if m.Rendered == nil {
			m.Rendered = wire.Render(m.Data)
		}
		payload = m.Rendered
	}
	return appendCursor(event, m.Position, m.Channel).Name("data"), payload, "}"
}

func appendMessageFrame(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
	// The header's length depends on what follows it, so space is left for the likeliest.
	start := len(dst)
	head, payload, tail = appendMessage(append(dst, 0, 0, 0, 0), m, via)
	var header [maxHeader]byte
	return slices.Replace(head, start, start+4, appendHeader(header[:0], len(head)-start-4+len(payload)+len(tail))...), payload, tail
}

func appendCursor(event wire.Object, position engine.Position, channel string) wire.Object {
	if position.Epoch == 0 {
		return event
	}
	return append(position.AppendCursor(append(event.Name("cursor"), '"'), channel), '"')
}

var longestPattern = engine.Name{Text: strings.Repeat("*", engine.MaxName), Pattern: true}

// FrameSize returns how large a message's frame can be. No other interface makes a larger one.
func FrameSize(m *engine.Message) int {
	kept := *m
	kept.Position.Epoch, kept.Snapshot = 1, true
	head, payload, tail := appendMessage(nil, &kept, longestPattern)
	m.Rendered = kept.Rendered
	return maxHeader + len("[]") + len(head) + len(payload) + len(tail)
}

func presenceEvent(change *hub.PresenceChange) []byte {
	event := wire.Begin(nil, "presence").String("channel", change.Channel).Int("total", int64(change.Total))
	if change.Reset {
		event = event.Bool("reset", true)
	}
	if change.More {
		event = event.Bool("more", true)
	}
	if change.Reset || len(change.Set) > 0 {
		event = wire.List(event, "set", change.Set, AppendEntry)
	}
	if len(change.Gone) > 0 {
		event = wire.List(event, "gone", change.Gone, wire.AppendString)
	}
	return event.End()
}

// AppendEntry appends a presence entry, with its state as it was written.
func AppendEntry(dst []byte, entry engine.Entry) []byte {
	object := wire.Object(append(dst, '{')).String("id", entry.ID).String("session", entry.Session).String("user", entry.User)
	if entry.Anonymous {
		object = object.Bool("anonymous", true)
	}
	return object.String("key", entry.Key).Raw("state", entry.State).End()
}
