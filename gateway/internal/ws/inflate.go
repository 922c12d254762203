package ws

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/sluice/sluice/gateway/internal/session"
)

// The library could inflate as it reads. But a sender that stopped in mid-message would then hold an inflater, one that sent
// empty blocks would never reach a limit, and a final block would leave the rest of its message to the next socket.
// So the library is not shown that a message is compressed, and it is inflated here once all of it has come.

// messageEnd restores what the sender has left off, and adds a final block.
const messageEnd = syncTail + "\x01" + syncTail

// An inflater reads one message.
type inflater struct {
	source bytes.Reader
	stream io.Reader
}

var inflaters = sync.Pool{New: func() any { return &inflater{stream: flate.NewReader(new(bytes.Reader))} }}

// reset takes a message that has been given its messageEnd.
func (i *inflater) reset(message []byte) {
	i.source.Reset(message)
	_ = i.stream.(flate.Resetter).Reset(&i.source, nil) // it never fails
}

func (i *inflater) Read(p []byte) (int, error) {
	n, err := i.stream.Read(p)
	// One byte follows a final block of the sender's own (RFC 7692, section 7.2.3.4). More would be lost without a word.
	if errors.Is(err, io.EOF) && i.source.Len() > 1+len(messageEnd) {
		err = flate.CorruptInputError(i.source.Size() - int64(i.source.Len()))
	}
	return n, err
}

// maxDeflated leaves room for the headers of blocks that did not shrink.
func maxDeflated(limit int) int { return limit + limit/64 + 64 }

// readDeflated returns what a message inflates to. With neither that nor a reason, the session is closing.
func (c *connection) readDeflated(message io.Reader, limit int) ([]byte, *session.Reason) {
	defer c.deflated.Release()
	whole := io.MultiReader(message, bytes.NewBufferString(messageEnd))
	compressed, why := c.readAll(&c.deflated, whole, maxDeflated(limit)+len(messageEnd), c.reader.reasonFor)
	if compressed == nil {
		return nil, why
	}
	if c.BeginInflating(len(compressed)); c.Closing() {
		return nil, nil
	}
	i := inflaters.Get().(*inflater)
	i.reset(compressed)
	text, why := c.readAll(&c.input, i, limit, func(error) *session.Reason { return session.NotDeflate })
	c.NoteInflated(len(text) + len(c.input.Current()))
	i.source.Reset(nil)
	inflaters.Put(i)
	return text, why
}

// noteCompression looks at the next frame, which is between messages, and takes off any mark that it is compressed.
// On a connection without the extension, the library sees the mark and refuses it.
func (r *reader) noteCompression() {
	r.deflated = false
	if r.connection.Format().Compress == nil {
		return
	}
	// If this fails, so will the library's own read.
	if next, _ := r.buffer.Peek(1); len(next) > 0 && (next[0]&^final == deflated|opText || next[0]&^final == deflated|opBinary) {
		next[0] &^= deflated
		r.deflated = true
	}
}
