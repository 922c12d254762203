package hub

import (
	"bytes"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

const (
	// largePayload is the size from which all deliveries of a message share one copy of its payload.
	largePayload = 8 << 10
	// framingEstimate stands for a delivery's framing when it is measured before it is encoded.
	framingEstimate = 96
)

// An encoder encodes one run at a time, once for each format in use.
//
// A run is consecutive messages for the same subscribers. It becomes one chunk,
// so that a burst costs a subscriber one step and the kernel one piece.
type encoder struct {
	hub      *Hub
	via      engine.Name
	messages []engine.Message
	formats  []encodedRun // for those met so far
	payloads []sharedPayload
	scratch  []byte
}

// An encodedRun is the encoder's run in one format. It implements queue.Run.
type encodedRun struct {
	*encoder
	format *Format
	all    queue.Delivery
	each   []queue.Delivery // message by message, for subscribers that may skip some
}

type sharedPayload struct {
	source *byte
	chunk  *queue.Chunk
}

// estimateSize returns about how many bytes a delivery takes.
func estimateSize(m *engine.Message, via engine.Name) int {
	size := len(m.Data) + len(m.Channel) + len(m.From) + framingEstimate
	if via.Pattern {
		size += len(via.Text)
	}
	return size
}

// runLength returns how many of the messages can be encoded with the first, in about that many bytes.
// One on another channel than the message before it can if joins says so.
func runLength(via engine.Name, messages []engine.Message, bytes int, joins func(channel string) bool) int {
	for i := range messages {
		m := &messages[i]
		if bytes -= estimateSize(m, via); len(m.Data) >= largePayload || bytes < 0 {
			return max(i, 1)
		}
		if i > 0 && (m.Skip != messages[0].Skip || m.Channel != messages[i-1].Channel && !joins(m.Channel)) {
			return i
		}
	}
	return len(messages)
}

func anyChannel(string) bool { return true }

// load begins another run, or the same message under another name.
func (e *encoder) load(via engine.Name, run []engine.Message) {
	if len(run) == 0 || len(e.messages) == 0 || &run[0] != &e.messages[0] {
		clear(e.payloads)
		e.payloads = e.payloads[:0]
	}
	clear(e.formats)
	e.via, e.messages, e.formats = via, run, e.formats[:0]
}

func (e *encoder) in(format *Format) *encodedRun {
	for i := range e.formats {
		if e.formats[i].format == format {
			return &e.formats[i]
		}
	}
	e.formats = append(e.formats, encodedRun{encoder: e, format: format})
	return &e.formats[len(e.formats)-1]
}

func (r *encodedRun) Len() int         { return len(r.messages) }
func (r *encodedRun) Key(i int) string { return r.messages[i].Channel }

func (r *encodedRun) Seq(i int) uint64 { return r.messages[i].Position.Seq }

func (r *encodedRun) All() *queue.Delivery {
	if r.all.Head == nil {
		r.all = r.encode(r.format, r.messages)
	}
	return &r.all
}

func (r *encodedRun) One(i int) *queue.Delivery {
	if len(r.messages) == 1 {
		return r.All()
	}
	if r.each == nil {
		r.each = make([]queue.Delivery, len(r.messages))
	}
	if r.each[i].Head == nil {
		r.each[i] = r.encode(r.format, r.messages[i:i+1])
	}
	return &r.each[i]
}

func (e *encoder) encode(format *Format, run []engine.Message) queue.Delivery {
	endsFrame, compression := format.Batch == nil, e.hub.compressionOf(format, run)
	if len(run[0].Data) < largePayload {
		encoded := e.borrow(format, run)
		return queue.Delivery{Head: queue.NewChunk(bytes.Clone(encoded), endsFrame), Size: len(encoded), Compression: compression}
	}
	head, payload, tail := format.Message(e.scratch[:0], &run[0], e.via)
	e.scratch = head
	return queue.Delivery{
		Head:    queue.NewChunk(bytes.Clone(head), false),
		Payload: e.share(payload),
		Tail:    queue.NewChunk([]byte(tail), endsFrame),
		Size:    len(head) + len(payload) + len(tail),

		Compression: compression,
	}
}

// borrow returns the messages encoded, in memory that the next call uses again.
func (e *encoder) borrow(format *Format, run []engine.Message) []byte {
	dst := e.scratch[:0]
	for i := range run {
		if i > 0 {
			dst = append(dst, format.Separator()...)
		}
		head, payload, tail := format.Message(dst, &run[i], e.via)
		dst = append(append(head, payload...), tail...)
	}
	e.scratch = dst
	return dst
}

// share returns the one copy of a large payload that all formats and patterns send.
func (e *encoder) share(payload []byte) *queue.Chunk {
	for _, shared := range e.payloads {
		if shared.source == &payload[0] {
			return shared.chunk
		}
	}
	copied := queue.NewChunk(bytes.Clone(payload), false)
	e.payloads = append(e.payloads, sharedPayload{&payload[0], copied})
	return copied
}
