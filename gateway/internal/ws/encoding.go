package ws

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// The parts of a frame's header that we write or look for, from RFC 6455, section 5.2.
const (
	final    = 0x80
	masked   = 0x80
	opText   = 0x1
	opBinary = 0x2
	opClose  = 0x8
	opPing   = 0x9
	opPong   = 0xa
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
	return arrayFrame(jsonproto.LargeEvent(size))
}

func arrayFrame(events []byte) []byte {
	return append(append(openArray(make([]byte, 0, maxHeader+len(events)+2), len(events)+1), events...), ']')
}

// An encoding puts events in frames: one in each, or an array in each.
type encoding hub.Format

var (
	single  = newFormat(appendMessageFrame, nil)
	batched = newFormat(jsonproto.AppendMessage, queue.NewBatch(openArray, largeNotice, ",", "]"))
)

// marks are pings whose payload is one byte.
var marks = func() (all [256]*queue.Chunk) {
	for number := range all {
		all[number] = queue.Constant([]byte{final | opPing, 1, byte(number)})
	}
	return all
}()

func mark(number uint8) *queue.Chunk { return marks[number] }

func newFormat(message func([]byte, *engine.Message, engine.Name) ([]byte, []byte, string), batch *queue.Batch) *hub.Format {
	e := &encoding{Message: message, Framing: queue.Framing{Batch: batch, Ping: queue.Constant([]byte{final | opPing, 0}), Mark: mark}}
	e.Presence = func(change *hub.PresenceChange) []byte { return e.frame(jsonproto.PresenceEvent(change)) }
	return (*hub.Format)(e)
}

// gather appends an event to those that finish will make frames of.
func gather(format *hub.Format, events, event []byte) []byte {
	if format.Batch == nil {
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

func (e *encoding) frame(event []byte) []byte { return e.finish(gather((*hub.Format)(e), nil, event)) }

func appendMessageFrame(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
	// The header's length depends on what follows it, so space is left for the likeliest.
	start := len(dst)
	head, payload, tail = jsonproto.AppendMessage(append(dst, 0, 0, 0, 0), m, via)
	var header [maxHeader]byte
	return slices.Replace(head, start, start+4, appendHeader(header[:0], len(head)-start-4+len(payload)+len(tail))...), payload, tail
}

// FrameSize returns how large a message's frame can be. No other interface makes a larger one.
func FrameSize(m *engine.Message) int { return maxHeader + len("[]") + jsonproto.EventSize(m) }

func closeFrame(why *session.Reason) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{final | opClose, byte(2 + len(why.Text))}, uint16(why.Code)), why.Text...)
}
