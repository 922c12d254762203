package ws

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/sluice/sluice/hub"
)

const (
	// deflated marks a compressed message in its first frame.
	deflated = 0x40
	// syncTail ends each flush, and is left off a message (RFC 7692, section 7.2.1).
	syncTail = "\x00\x00\xff\xff"

	// On small events, level 5 takes half the time and sends up to 6% more, and level 9 takes up to six times as long to save 2%.
	level = 7
	// A smaller event does not compress on its own.
	smallestAlone = 256
)

// The formats of a connection that has permessage-deflate.
var (
	batchedDeflated = compressing(batched, func(d *deflater, events []byte) { d.message([]byte("["), events, []byte("]")) })

	// Each event may refer to the earlier ones of its piece, which every reader gets just before it.
	singleDeflated = compressing(single, func(d *deflater, frames []byte) {
		eachFrame(frames, func(_, event []byte) { d.message(event) })
	})

	singleDeflatedApart = compressing(single, func(d *deflater, frames []byte) {
		eachFrame(frames, func(frame, event []byte) {
			if len(event) < smallestAlone {
				d.frames = append(d.frames, frame...)
			} else {
				d.message(event)
				d.writer.Reset(&d.payload)
			}
		})
	})
)

// A deflater is borrowed for one piece, so no connection holds one.
type deflater struct {
	writer  *flate.Writer
	payload bytes.Buffer
	frames  []byte
}

var deflaters = sync.Pool{New: func() any {
	writer, err := flate.NewWriter(nil, level)
	if err != nil {
		panic(err) // the level is a constant
	}
	return &deflater{writer: writer}
}}

func compressing(plain *hub.Format, write func(d *deflater, deliveries []byte)) *hub.Format {
	format := *plain
	format.Compress = func(deliveries []byte) (frames []byte) {
		d := deflaters.Get().(*deflater)
		d.writer.Reset(&d.payload)
		d.frames = d.frames[:0]
		if write(d, deliveries); len(d.frames) < len(deliveries) {
			frames = bytes.Clone(d.frames)
		}
		deflaters.Put(d)
		return frames
	}
	return &format
}

// message appends one frame.
func (d *deflater) message(parts ...[]byte) {
	d.payload.Reset()
	for _, part := range parts {
		_, _ = d.writer.Write(part) // a Buffer does not fail
	}
	_ = d.writer.Flush()
	payload, start := bytes.TrimSuffix(d.payload.Bytes(), []byte(syncTail)), len(d.frames)
	d.frames = append(appendHeader(d.frames, len(payload)), payload...)
	d.frames[start] |= deflated
}

// eachFrame takes apart frames that appendHeader has begun.
func eachFrame(frames []byte, do func(frame, payload []byte)) {
	for len(frames) > 0 {
		header, size := 2, int(frames[1])
		switch size {
		case 126:
			header, size = 4, int(binary.BigEndian.Uint16(frames[2:]))
		case 127:
			header, size = maxHeader, int(binary.BigEndian.Uint64(frames[2:]))
		}
		do(frames[:header+size], frames[header:header+size])
		frames = frames[header+size:]
	}
}
