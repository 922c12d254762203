package resp

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/gateway/internal/arena"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/socket"
)

// requestSlack is what a request may hold besides one largest payload. A payload that
// is only a little too large thus gets an ordinary error, and the connection stays.
const requestSlack = 64 << 10

// A connection is a session's Protocol.
type connection struct {
	session.Session
	socket  socket.Conn
	port    *Port
	number  int64
	profile atomic.Pointer[profile]

	// Owned by the goroutine that reads.
	input       arena.Arena  // a request that did not come in one read
	args        *arguments   // borrowed while there are commands
	transaction *transaction // nil outside MULTI
	replyMode   replyMode
}

// usualArguments is how many a pooled list keeps space for.
const usualArguments = 16

type arguments [][]byte

var argumentLists = sync.Pool{New: func() any { return new(arguments) }}

// emptyArguments returns the list that the parser appends to.
func (c *connection) emptyArguments() [][]byte {
	if c.args == nil {
		c.args = argumentLists.Get().(*arguments)
	}
	return (*c.args)[:0]
}

func (*connection) Name() string { return "resp" }

func (c *connection) Commands() session.Commands { return c }

func (c *connection) ReadCommands() {
	for !c.Closing() && c.socket.More() && c.await() {
		for len(c.socket.Buffered()) > 0 && !c.Closing() {
			c.serveRequest()
		}
		c.Flush() // the publishes that wait point into what the next read overwrites
		c.input.Release()
		c.Waiting()
	}
}

func (c *connection) Idle() (heldBytes int) {
	if c.args != nil && cap(*c.args) <= usualArguments {
		clear((*c.args)[:cap(*c.args)])
		argumentLists.Put(c.args)
	}
	c.args = nil
	return c.input.Size() + c.transactionSize()
}

func (c *connection) transactionSize() int {
	if c.transaction == nil {
		return 0
	}
	return cap(c.transaction.requests)
}

// await reports whether there is input. If none will come, it closes the session.
func (c *connection) await() bool {
	err := c.socket.Await()
	if errors.Is(err, io.EOF) {
		c.Close(session.ClientClosed) // it may still be listening for its replies
	} else if err != nil {
		c.Close(session.Lost)
	}
	return err == nil
}

func (c *connection) bounds() bounds {
	if c.Unauthenticated() {
		return unauthenticatedBounds
	}
	size := c.MaxInput() + requestSlack
	return bounds{arguments: maxArguments, argumentSize: size, size: size}
}

// serveRequest reads one request, in place if all of it has arrived, and runs it.
func (c *connection) serveRequest() {
	var p parser
	b := c.bounds()
	args, size, err := p.parse(c.emptyArguments(), c.socket.Buffered(), b)
	if c.socket.Consume(size); size == 0 && err == nil {
		args, err = c.assemble(&p, b)
		size = len(c.input.Current())
	}
	switch c.NoteInput(size); {
	case err != nil:
		c.refuse(nil, nil, errorf("ERR %v", err))
		why := session.ProtocolError
		if err.oversized {
			why = session.Oversized
		}
		c.Close(why)
	case len(args) > 0:
		*c.args = args
		c.run(args)
	default:
		c.EndCommand()
	}
}

// assemble waits for the end of a request. Its memory grows with what has come, not with what was announced.
func (c *connection) assemble(p *parser, b bounds) ([][]byte, *protocolError) {
	c.Flush()
	c.input.Release()
	for c.await() {
		if len(c.input.Free()) == 0 {
			c.ReserveInput(c.input.SizeAfterGrow(len(c.socket.Buffered())) + c.transactionSize())
			c.input.Grow(len(c.socket.Buffered()))
		}
		copied := copy(c.input.Free(), c.socket.Buffered())
		c.input.Extend(copied)
		request := c.input.Current()
		args, size, err := p.parse(c.emptyArguments(), request, b)
		if size > 0 || err != nil {
			c.socket.Consume(max(copied-(len(request)-size), 0))
			return args, err
		}
		c.socket.Consume(copied)
	}
	return nil, nil
}
