package resp

import (
	"bytes"
	"strings"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// A handler gets a command's arguments, without its name. It either replies, or returns an error.
type handler func(c *connection, args [][]byte) error

// A command is a row of the table below.
type command struct {
	name     string // a subcommand's is "command|subcommand", as in Redis's errors
	min, max int    // arguments
	flags    flags
	run      handler // nil where a subcommand follows
	permit   handler // checks grants when a transaction takes the command; run checks them again
}

type flags uint8

const (
	beforeLogin flags = 1 << iota
	whileSubscribed
	neverQueued
	needsAdmin
	endsSubscriptions
	// A subscriber gets this reply before any delivery from then on. The reply that ends a subscription must come after them.
	repliesFirst

	always = beforeLogin | whileSubscribed | neverQueued
	many   = maxArguments
)

var commands = map[string]*command{}

func init() { // EXEC looks commands up, so the table cannot be the variable's initial value
	for _, row := range []command{
		{"publish", 2, 2, repliesFirst, (*connection).publish, (*connection).mayPublish},
		{"eval", 2, many, repliesFirst, (*connection).broadcast, (*connection).mayBroadcast},
		{"subscribe", 1, many, whileSubscribed, channels.subscribe, channels.permit},
		{"psubscribe", 1, many, whileSubscribed, patterns.subscribe, patterns.permit},
		{"unsubscribe", 0, many, whileSubscribed | endsSubscriptions, channels.unsubscribe, nil},
		{"punsubscribe", 0, many, whileSubscribed | endsSubscriptions, patterns.unsubscribe, nil},

		{"hello", 0, many, beforeLogin | repliesFirst, (*connection).hello, nil},
		{"auth", 1, many, beforeLogin, (*connection).auth, nil},
		{"ping", 0, many, whileSubscribed, (*connection).ping, nil},
		{"echo", 1, 1, 0, (*connection).echo, nil},
		{"select", 1, 1, 0, (*connection).selectDatabase, nil},
		{"reset", 0, 0, always, (*connection).reset, nil},
		{"quit", 0, many, always, (*connection).quit, nil},

		{"multi", 0, 0, neverQueued, (*connection).multi, nil},
		{"exec", 0, 0, neverQueued | repliesFirst, (*connection).exec, nil},
		{"discard", 0, 0, neverQueued, (*connection).discard, nil},

		{"client", 1, many, 0, nil, nil},
		{"client|id", 0, 0, 0, (*connection).clientID, nil},
		{"client|getname", 0, 0, 0, (*connection).getName, nil},
		{"client|setname", 1, 1, 0, (*connection).setName, nil},
		{"client|setinfo", 2, 2, 0, (*connection).setInfo, nil},
		{"client|reply", 1, 1, 0, (*connection).setReplyMode, (*connection).outsideTransactions},
		{"client|tracking", 1, many, 0, (*connection).ignoreSwitch, nil},
		{"client|no-touch", 1, 1, 0, (*connection).ignoreSwitch, nil},
		{"client|no-evict", 1, 1, 0, (*connection).ignoreSwitch, nil},
		{"client|capa", 1, many, 0, (*connection).ignoreCapabilities, nil},
		{"client|list", 0, many, needsAdmin, (*connection).listClients, nil},

		{"info", 0, many, 0, (*connection).info, nil},
		{"pubsub", 1, many, 0, nil, nil},
		{"pubsub|channels", 0, many, needsAdmin, (*connection).listChannels, nil},
		{"pubsub|numsub", 0, many, needsAdmin, (*connection).countSubscribers, nil},
		{"pubsub|numpat", 0, 0, needsAdmin, (*connection).countPatterns, nil},
		{"config", 1, many, 0, nil, nil},
		{"config|get", 1, many, needsAdmin, (*connection).getConfig, nil},
		{"config|set", 2, many, needsAdmin, (*connection).setConfig, nil},
	} {
		commands[row.name] = &row
	}
}

// lookUp finds a command in any letter case, without allocating.
func lookUp(prefix string, name []byte) *command {
	var space [24]byte
	if len(prefix)+len(name) > len(space) {
		return nil
	}
	key := append(space[:0], prefix...)
	for _, letter := range name {
		if 'A' <= letter && letter <= 'Z' {
			letter += 'a' - 'A'
		} else if letter == '|' {
			return nil
		}
		key = append(key, letter)
	}
	return commands[string(key)]
}

// resolve returns a request's command, if it is known, and that command's arguments.
func resolve(request [][]byte) (*command, [][]byte, error) {
	cmd, args := lookUp("", request[0]), request[1:]
	if cmd == nil {
		return nil, nil, errUnknown(request)
	}
	if parent := cmd.name; cmd.run == nil && len(args) > 0 {
		if cmd = lookUp(parent+"|", args[0]); cmd == nil {
			return nil, nil, errorf("ERR unknown subcommand '%s'. Try %s HELP.", excerpt(args[0]), strings.ToUpper(parent))
		}
		args = args[1:]
	}
	if len(args) < cmd.min || len(args) > cmd.max {
		return cmd, nil, errArity(cmd.name)
	}
	return cmd, args, nil
}

// is compares an argument with a keyword.
func is(arg []byte, keyword string) bool { return bytes.EqualFold(arg, []byte(keyword)) }

// run answers one request.
func (c *connection) run(request [][]byte) {
	cmd, args, err := resolve(request)
	if cmd == nil && (is(request[0], "post") || is(request[0], "host:")) {
		// Any web page can make a browser send HTTP here, with commands in the body.
		c.Close(session.ProtocolError, "cause", "an HTTP request came to the Redis-protocol port")
		return
	}
	if limited := c.admit(cmd, args); limited != nil {
		err = limited
	} else if err == nil {
		err = c.allow(cmd)
	}
	switch {
	case err != nil:
		c.reject(cmd, args, err)
	case c.transaction != nil && cmd.flags&neverQueued == 0:
		if err := c.enqueue(cmd, request, args); err != nil {
			c.reject(cmd, args, err)
		}
	default:
		c.execute(cmd, args)
	}
	c.advanceSkip()
	c.EndCommand()
}

func (c *connection) admit(cmd *command, args [][]byte) error {
	if len(args) == 1 && cmd.flags&endsSubscriptions != 0 && c.transaction == nil {
		return c.AdmitUnsubscribe(engine.Name{Text: string(args[0]), Pattern: cmd.name == patterns.left})
	}
	return c.Admit()
}

// allow refuses a command that the connection may not give in its present state.
func (c *connection) allow(cmd *command) error {
	if cmd.flags&beforeLogin == 0 && c.Unauthenticated() {
		return errNoAuth
	}
	if cmd.flags&whileSubscribed == 0 && c.onlyListens() {
		return errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", cmd.name)
	}
	return c.checkAdmin(cmd)
}

func (c *connection) checkAdmin(cmd *command) error {
	if cmd.flags&needsAdmin == 0 {
		return nil
	}
	return session.RequireAdmin(c.Identity())
}

// onlyListens reports whether the client could not tell an ordinary reply from a delivery.
func (c *connection) onlyListens() bool {
	return c.Subscriptions() > 0 && c.profile.Load().encoding == resp2
}

func (c *connection) execute(cmd *command, args [][]byte) {
	if cmd.name != "publish" {
		c.SendPublishes()
	}
	if cmd.flags&repliesFirst != 0 && c.Subscriptions() > 0 {
		c.HoldDeliveries()
	}
	if err := cmd.run(c, args); err != nil {
		c.refuse(cmd, args, err)
	}
}
