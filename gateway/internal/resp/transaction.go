package resp

import (
	"strings"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/queue"
)

// transactionFactor is how many largest messages a transaction may hold.
const transactionFactor = 16

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	requests []byte // in RESP, so that their memory is one number
	count    int
	aborted  bool // one was refused, so none will run
}

func (c *connection) multi([][]byte) error {
	if c.transaction != nil {
		return redisError("ERR MULTI calls can not be nested")
	}
	c.transaction = new(transaction)
	return c.ok()
}

func (c *connection) discard([][]byte) error {
	if c.transaction == nil {
		return redisError("ERR DISCARD without MULTI")
	}
	c.transaction = nil
	return c.ok()
}

func (c *connection) enqueue(cmd *command, request, args [][]byte) error {
	if cmd.permit != nil {
		if err := cmd.permit(c, args); err != nil {
			return err
		}
	}
	if t := c.transaction; !t.aborted {
		t.requests = appendHeader(t.requests, '*', len(request))
		for _, arg := range request {
			t.requests = appendBulk(t.requests, arg)
		}
		t.count++
		c.ReserveInput(c.input.Size() + cap(t.requests))
		if limit := transactionFactor * c.MaxInput(); len(t.requests) > limit {
			return session.Refuse(session.TooLarge, "a transaction may hold %v, which is %d times max-message-size", queue.Size(limit), transactionFactor)
		}
	}
	c.reply().status("QUEUED")
	return nil
}

// reject refuses a command before it has run, which aborts the transaction that it is in.
func (c *connection) reject(cmd *command, args [][]byte, err error) {
	if cmd != nil && cmd.name == "exec" {
		c.transaction = nil
		err = reword(err, "EXECABORT Transaction discarded because of: "+strings.TrimPrefix(describe(err), "ERR "))
	} else if c.transaction != nil {
		*c.transaction = transaction{aborted: true}
	}
	c.refuse(cmd, args, err)
}

func (c *connection) exec([][]byte) error {
	t := c.transaction
	if c.transaction = nil; t == nil {
		return redisError("ERR EXEC without MULTI")
	} else if t.aborted {
		return redisError("EXECABORT Transaction discarded because of previous errors.")
	}
	c.reply().array(t.count)
	for unread := t.requests; len(unread) > 0 && !c.Closing(); {
		request, size, _ := new(parser).parse(c.emptyArguments(), unread, unbounded) // enqueue wrote them
		*c.args, unread = request, unread[size:]
		cmd, args, _ := resolve(request)
		if err := c.checkAdmin(cmd); err != nil { // an AUTH among them may have changed that
			c.refuse(cmd, args, err)
		} else {
			c.execute(cmd, args)
		}
		c.LimitReplies()
	}
	return nil
}
