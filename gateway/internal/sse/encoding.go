package sse

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// Formats are one framing of events, as it is and in HTTP/1.1's chunks. Where net/http does
// not write the body, each frame is a chunk of its own, so that readers still share its bytes.
type Formats struct{ plain, chunked Encoding }

// single has one event in each data field. A message on a kept channel has its cursor as its id.
var single = NewFormats(false, ":\n\n")

// NewFormats takes whether each data field has an array of events, and the text of a heartbeat,
// which also goes between every 64 KB or more of events.
func NewFormats(batched bool, ping string) *Formats {
	f := &Formats{chunked: Encoding{chunked: true}}
	for _, e := range []*Encoding{&f.plain, &f.chunked} {
		e.Ping, e.Message = queue.Constant(e.Text([]byte(ping))), e.appendMessageFrame
		e.Presence = func(change *hub.PresenceChange) []byte { return e.Frame(jsonproto.PresenceEvent(change)) }
		if batched {
			e.Batch, e.Message = queue.NewBatch(e.openArray, e.largeNotice, ",", "]\n\n"+e.chunkEnd()), appendMessage
		}
	}
	return f
}

// WithMarks gives new Formats the text of each numbered mark, for a reader that can answer them.
func (f *Formats) WithMarks(text func(number uint8) []byte) *Formats {
	for _, e := range []*Encoding{&f.plain, &f.chunked} {
		var marks [256]*queue.Chunk
		for number := range marks {
			marks[number] = queue.Constant(e.Text(text(uint8(number))))
		}
		e.Mark = func(number uint8) *queue.Chunk { return marks[number] }
	}
	return f
}

// An Encoding makes the frames of a stream.
type Encoding struct {
	hub.Format
	chunked bool
}

func (e *Encoding) appendChunkSize(dst []byte, size int) []byte {
	if !e.chunked {
		return dst
	}
	return append(strconv.AppendInt(dst, int64(size), 16), "\r\n"...)
}

func (e *Encoding) chunkEnd() string {
	if !e.chunked {
		return ""
	}
	return "\r\n"
}

// Text returns a frame of whole lines.
func (e *Encoding) Text(lines []byte) []byte {
	return append(append(e.appendChunkSize(make([]byte, 0, len(lines)+12), len(lines)), lines...), e.chunkEnd()...)
}

// Last returns a frame with the end of the body after it.
func (e *Encoding) Last(frame []byte) []byte { return append(frame, e.Text(nil)...) }

// Frame returns the frame of one event, or of what Gather has gathered.
func (e *Encoding) Frame(events []byte) []byte { return e.Text(e.appendData(nil, events)) }

// Gather is that of jsonproto.Commands, for Formats that are batched.
func Gather(_ *hub.Format, events, event []byte) []byte {
	if len(events) > 0 {
		events = append(events, ',')
	}
	return append(events, event...)
}

func (e *Encoding) appendData(dst, events []byte) []byte {
	start, end := "data: ", "\n\n"
	if e.Batch != nil {
		start, end = "data: [", "]\n\n"
	}
	dst = append(append(slices.Grow(dst, len(start)+len(events)+len(end)), start...), events...)
	flatten(dst[len(dst)-len(events):])
	return append(dst, end...)
}

func (e *Encoding) openArray(dst []byte, size int) []byte {
	const start = "data: ["
	return append(e.appendChunkSize(dst, len(start)+size-len(e.chunkEnd())), start...)
}

func (e *Encoding) largeNotice(size int) []byte {
	return e.Frame(jsonproto.LargeEvent(size))
}

func (e *Encoding) appendMessageFrame(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
	start := len(dst)
	// A snapshot can be ahead of live messages that are still to come, and a pattern cannot be resumed.
	if m.Position.Epoch != 0 && !via.Pattern && !m.Snapshot {
		dst = append(m.Position.AppendCursor(append(dst, "id: "...), m.Channel), '\n')
	}
	head, payload, _ = appendMessage(append(dst, "data: "...), m, via)
	const end = "}\n\n"
	if !e.chunked {
		return head, payload, end
	}
	var size [18]byte
	return slices.Insert(head, start, e.appendChunkSize(size[:0], len(head)-start+len(payload)+len(end))...), payload, end + "\r\n"
}

// worthRemembering is the size from which a payload is not searched again for each of its patterns.
const worthRemembering = 4 << 10

func appendMessage(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
	head, payload, tail = jsonproto.AppendMessage(dst, m, via)
	switch {
	case m.OneLine != nil:
		payload = *m.OneLine
	case bytes.IndexByte(payload, '\n') >= 0 || bytes.IndexByte(payload, '\r') >= 0:
		payload = bytes.Clone(payload)
		flatten(payload)
		fallthrough
	case len(payload) >= worthRemembering:
		m.OneLine = new(payload)
	}
	return head, payload, tail
}

// flatten replaces line breaks, which would end a field. In JSON they can only be white space, so its value is the same.
func flatten(json []byte) {
	for i, b := range json {
		if b == '\n' || b == '\r' {
			json[i] = ' '
		}
	}
}
