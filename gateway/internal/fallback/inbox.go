package fallback

import (
	"time"

	"github.com/sluice/sluice/gateway/internal/session"
)

// A verdict is what a session's node says to a piece.
type verdict byte

const (
	unknown  verdict = '?' // there is no such session, or not any more
	taken    verdict = 't' // it will be run, in its turn, unless the session closes
	repeated verdict = 'r' // it was taken before
	busy     verdict = 'b' // it may be sent again
	wanted   verdict = 'w' // in answer to an offer
)

const (
	// From inboxBytes on, pieces wait at the client, as they would in a socket.
	inboxBytes = 64 << 10
	// pieceOverhead also keeps the number of tiny pieces low.
	pieceOverhead = 1 << 10
)

func weightOf(data []byte) int { return len(data) + pieceOverhead }

// An inbox puts a session's pieces in order, each once.
type inbox struct {
	next   uint64
	pieces [][]byte
	bytes  int
	// early is the piece after next, or nil. A client that closes cannot wait for one POST to end before it sends its last.
	early []byte
}

// add answers unknown to a piece that shows earlier ones to be lost.
func (in *inbox) add(p piece) verdict {
	switch {
	case p.number < in.next, p.number == in.next+1 && in.early != nil:
		return repeated
	case p.number > in.next+1:
		return unknown
	case in.bytes >= inboxBytes:
		return busy
	case p.offer:
		return wanted
	case p.number > in.next:
		in.early = append([]byte{}, p.data...)
		return taken
	}
	if in.push(p.data); in.early != nil {
		in.push(in.early)
		in.early = nil
	}
	return taken
}

func (in *inbox) push(data []byte) {
	in.next, in.pieces, in.bytes = in.next+1, append(in.pieces, data), in.bytes+weightOf(data)
}

func (in *inbox) takeAll() (pieces [][]byte) {
	pieces, in.pieces, in.bytes = in.pieces, nil, 0
	return pieces
}

var started = time.Now()

func now() time.Duration { return time.Since(started) }

func (c *connection) receive(p piece) verdict {
	if c.Closing() {
		return unknown
	}
	c.mu.Lock()
	answer := c.inbox.add(p)
	if !c.running && len(c.inbox.pieces) > 0 {
		c.running = true
		go c.runInbox()
	}
	c.mu.Unlock()
	switch answer { //nolint:exhaustive // the others leave the session as it was
	case taken:
		c.memory.Reserve(weightOf(p.data)) // which closes the session if it fails
	case unknown:
		c.Close(session.ProtocolError, "cause", "a POST came out of order")
	}
	return answer
}

// runInbox has a goroutine only while there is input, since commands may wait.
func (c *connection) runInbox() {
	for {
		c.mu.Lock()
		pieces := c.inbox.takeAll()
		c.running, c.heardAt = len(pieces) > 0, now()
		c.mu.Unlock()
		if len(pieces) == 0 {
			return
		}
		for _, data := range pieces {
			c.Do(func() { c.read(data) })
			c.memory.Add(-weightOf(data))
		}
	}
}

// Silence implements sse.Duplex.
func (c *connection) Silence() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running {
		return 0
	}
	return now() - c.heardAt
}
