package resp

import (
	"bytes"
	"math"
	"slices"

	"github.com/sluice/sluice/gateway/internal/session"
)

const (
	// redisVersion is the Redis whose commands these are. Clients choose what to send by it.
	redisVersion = "7.2.0"
	databases    = 16
	maxLabel     = 512
)

// A profile is what a client has chosen for its connection. It is immutable, since CLIENT LIST reads it from elsewhere.
type profile struct {
	encoding                      *encoding
	database                      int
	name, library, libraryVersion string
}

var blankProfile = &profile{encoding: resp2}

func (c *connection) changeProfile(change func(*profile)) {
	p := *c.profile.Load()
	change(&p)
	c.profile.Store(&p)
	c.SetFormat(&p.encoding.Format)
}

// auth takes the password for a token. The token says who the user is, so a name before it is ignored.
func (c *connection) auth(args [][]byte) error {
	if len(args) > 2 {
		return errSyntax
	}
	if err := c.logIn(args[len(args)-1]); err != nil {
		return err
	}
	return c.ok()
}

func (c *connection) logIn(token []byte) error {
	err := c.Login(string(token))
	if err != nil && session.CodeOf(err) == session.Unauthorized {
		return reword(err, "WRONGPASS "+err.Error())
	}
	return err
}

// helloOptions are what HELLO asks for. A field that it does not mention is nil.
type helloOptions struct {
	encoding    *encoding
	token, name *[]byte
}

func parseHello(args [][]byte) (g helloOptions, err error) {
	if len(args) == 0 {
		return g, nil
	}
	switch version, valid := parseInteger(args[0]); {
	case !valid:
		return g, redisError("ERR Protocol version is not an integer or out of range")
	case version == 2:
		g.encoding = resp2
	case version == 3:
		g.encoding = resp3
	default:
		return g, redisError("NOPROTO unsupported protocol version")
	}
	for args = args[1:]; len(args) > 0 && err == nil; {
		switch {
		case is(args[0], "auth") && len(args) >= 3:
			g.token, args = &args[2], args[3:]
		case is(args[0], "setname") && len(args) >= 2:
			g.name, args, err = &args[1], args[2:], checkLabel("Client names", args[1])
		default:
			err = errorf("ERR Syntax error in HELLO option '%s'", excerpt(args[0]))
		}
	}
	return g, err
}

func (c *connection) hello(args [][]byte) error {
	g, err := parseHello(args)
	if err == nil && g.token != nil {
		err = c.logIn(*g.token)
	}
	if err != nil {
		return err
	}
	if c.Unauthenticated() {
		return redisError("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	c.changeProfile(func(p *profile) {
		if g.encoding != nil {
			p.encoding = g.encoding
		}
		if g.name != nil {
			p.name = string(*g.name)
		}
	})
	r := c.reply()
	r.pairs(7).bulk("server").bulk("redis").bulk("version").bulk(redisVersion).bulk("proto").integer(r.version).bulk("id").integer(int(c.number))
	r.bulk("mode").bulk("standalone").bulk("role").bulk("master").bulk("modules").array(0)
	return nil
}

func (c *connection) ping(args [][]byte) error {
	switch {
	case len(args) > 1:
		return errArity("ping")
	case c.onlyListens():
		c.reply().array(2).bulk("pong").bulk(string(bytes.Join(args, nil)))
	case len(args) == 1:
		return c.echo(args)
	default:
		c.reply().status("PONG")
	}
	return nil
}

func (c *connection) echo(args [][]byte) error {
	c.reply().bulk(string(args[0]))
	return nil
}

// selectDatabase changes nothing that matters: in Redis too, channels are the same in every database.
func (c *connection) selectDatabase(args [][]byte) error {
	switch number, valid := parseInteger(args[0]); {
	case !valid:
		return errNotInteger
	case number < math.MinInt32 || number > math.MaxInt32:
		return errorf("ERR value is out of range, value must between %d and %d", math.MinInt32, math.MaxInt32)
	case number < 0 || number >= databases:
		return redisError("ERR DB index is out of range")
	default:
		c.changeProfile(func(p *profile) { p.database = int(number) })
		return c.ok()
	}
}

func (c *connection) reset([][]byte) error {
	c.Reset()
	if c.transaction = nil; c.replyMode == repliesOff {
		c.replyMode = repliesOn
	}
	c.changeProfile(func(p *profile) { p.encoding, p.database, p.name = resp2, 0, "" })
	c.reply().status("RESET")
	return nil
}

func (c *connection) quit([][]byte) error {
	c.Close(session.ClientClosed)
	return c.ok()
}

func (c *connection) clientID([][]byte) error {
	c.reply().integer(int(c.number))
	return nil
}

func (c *connection) getName([][]byte) error {
	if name, r := c.profile.Load().name, c.reply(); name == "" {
		r.raw(r.null)
	} else {
		r.bulk(name)
	}
	return nil
}

func (c *connection) setName(args [][]byte) error {
	if err := checkLabel("Client names", args[0]); err != nil {
		return err
	}
	c.changeProfile(func(p *profile) { p.name = string(args[0]) })
	return c.ok()
}

func (c *connection) setInfo(args [][]byte) error {
	option, value := args[0], args[1]
	if !is(option, "lib-name") && !is(option, "lib-ver") {
		return errorf("ERR Unrecognized option '%s'", excerpt(option))
	}
	if err := checkLabel(string(option), value); err != nil {
		return err
	}
	c.changeProfile(func(p *profile) {
		if is(option, "lib-name") {
			p.library = string(value)
		} else {
			p.libraryVersion = string(value)
		}
	})
	return c.ok()
}

// checkLabel refuses text that could pass for more than one field of CLIENT LIST.
func checkLabel(what string, text []byte) error {
	switch {
	case len(text) > maxLabel:
		return errorf("ERR %s cannot be longer than %d bytes.", what, maxLabel)
	case slices.ContainsFunc(text, func(b byte) bool { return b < '!' || b > '~' }):
		return errorf("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	return nil
}
