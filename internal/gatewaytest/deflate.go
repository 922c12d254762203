package gatewaytest

import (
	"bytes"
	"compress/flate"
	"io"
	"strings"
)

// Deflate is the header with which a browser offers compression.
const Deflate = "Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits"

// An inflater reads messages with the standard library, which shares no code with the gateway's compressor.
type inflater struct {
	takeover bool
	window   []byte
}

func newInflater(answer string) *inflater {
	if answer == "" {
		return nil
	}
	return &inflater{takeover: !strings.Contains(answer, "server_no_context_takeover")}
}

func (i *inflater) inflate(payload []byte) ([]byte, error) {
	text, err := io.ReadAll(flate.NewReaderDict(bytes.NewReader(append(payload, 0, 0, 0xff, 0xff, 1, 0, 0, 0xff, 0xff)), i.window))
	if i.takeover {
		i.window = append(i.window, text...)
		i.window = i.window[max(0, len(i.window)-32<<10):]
	}
	return text, err
}

// Compress returns the payload of a compressed message.
func Compress(text string) string {
	var payload strings.Builder
	writer, _ := flate.NewWriter(&payload, flate.DefaultCompression) // neither the level nor a Builder fails
	_, _ = io.WriteString(writer, text)
	_ = writer.Flush()
	return strings.TrimSuffix(payload.String(), "\x00\x00\xff\xff")
}

// Skim answers pings until the connection ends. It passes over all else, and so costs the same with compression.
func (s *Socket) Skim() {
	for {
		first, size, err := s.readHeader()
		if err != nil {
			return
		}
		// After a failure in these, the next read fails too.
		if first == Final|Ping {
			payload, _ := s.reader.Peek(size)
			_ = s.Write(Frame(Final|Pong, string(payload)))
		}
		_, _ = s.reader.Discard(size)
	}
}
