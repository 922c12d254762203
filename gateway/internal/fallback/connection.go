package fallback

import (
	"bytes"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/sse"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/wire"
)

// The lines that are not frames, beside the number of a mark.
const (
	pingLine  = "ping"
	closeLine = "close"
)

var formats = sse.NewFormats(true, string(field(pingLine))).WithMarks(func(number uint8) []byte { return field(strconv.Itoa(int(number))) })

func field(text string) []byte { return []byte("data: " + text + "\n\n") }

// A connection is a session's Protocol.
type connection struct {
	sse.Stream
	transport *Transport
	secret    secret
	memory    *queue.Holding // of the pieces that have not been run

	mu      sync.Mutex
	inbox   inbox
	running bool // runInbox
	heardAt time.Duration

	// Owned by whoever is in Do.
	unfinished []byte              // the beginning of a line
	commands   *jsonproto.Commands // borrowed while there is input
}

var commandPool = sync.Pool{New: func() any { return &jsonproto.Commands{Gather: sse.Gather} }}

func (c *connection) borrowCommands() *jsonproto.Commands {
	if c.commands == nil {
		c.commands = commandPool.Get().(*jsonproto.Commands)
		c.commands.Session = &c.Session
	}
	return c.commands
}

// read runs each line that a piece ends. No input is written over, so publishes that wait may point into it.
func (c *connection) read(data []byte) {
	c.NoteRequest(len(data))
	for len(data) > 0 && !c.Closing() {
		line, rest, ended := bytes.Cut(data, []byte{'\n'})
		size := len(c.unfinished) + len(line)
		if data = rest; size > c.MaxInput() {
			c.end(session.Oversized)
			return
		}
		if !ended || c.unfinished != nil {
			c.ReserveInput(size)
			line = append(c.unfinished, line...)
		}
		if c.unfinished = nil; !ended {
			c.unfinished = line
		} else if !c.Closing() {
			c.end(c.runLine(line))
		}
	}
	c.EndCommand()
}

func (c *connection) runLine(line []byte) *session.Reason {
	var asked bool
	switch number, isMark := parseMark(line); {
	case string(line) == closeLine:
		return session.ClientClosed
	case string(line) == pingLine:
		asked = c.Queue().PingAnswered()
	case isMark:
		asked = c.Queue().MarkAnswered(number)
	default:
		return c.borrowCommands().Run(line)
	}
	if !asked {
		c.NoteControlFrame()
		c.PayOrWait()
	}
	return nil
}

func parseMark(line []byte) (number uint8, is bool) {
	if len(line) > len("255") {
		return 0, false
	}
	n, err := strconv.ParseUint(string(line), 10, 8)
	return uint8(n), err == nil
}

// end closes the session after its replies, if there is a reason to.
func (c *connection) end(why *session.Reason) {
	if why != nil {
		c.Flush()
		c.Close(why)
	}
}

func (*connection) Name() string  { return "http" }
func (*connection) ReadCommands() {}

func (c *connection) Idle() (heldBytes int) {
	if c.commands != nil {
		c.commands.Parser.Release()
		c.commands.Session = nil
		commandPool.Put(c.commands)
		c.commands = nil
	}
	return cap(c.unfinished)
}

func (c *connection) Commands() session.Commands { return c.borrowCommands() }

func (c *connection) FrameReplies(replies []byte) []byte { return c.Encoding().Frame(replies) }

func (c *connection) NoticeFrame(n session.Notice) []byte {
	return c.Encoding().Frame(jsonproto.NoticeEvent(n))
}

func (c *connection) LastFrame(why *session.Reason) (frame []byte, send bool) {
	event := wire.Begin(nil, "close").Int("code", int64(why.Code)).String("reason", why.Text).End()
	return c.Encoding().Last(c.Encoding().Text(field(string(event)))), true
}

// Ended implements sse.Duplex.
func (c *connection) Ended() {
	c.transport.connections.Delete(c.secret.sessionKey())
	c.memory.End()
}
