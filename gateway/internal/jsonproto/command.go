// Package jsonproto is the JSON protocol, whatever carries it: commands become calls of a session, and events become text.
//
// WebSockets, the fallback and SSE all run their commands here, so an option means the same in each.
// Package wire parses, and package session decides. docs/protocol.md has the commands and the events.
package jsonproto

import (
	"cmp"
	"errors"
	"time"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/internal/wire"
)

// Commands runs a session's commands. It has no state between frames, so a transport may pool it.
type Commands struct {
	*session.Session
	Gather func(format *hub.Format, events, event []byte) []byte // appends an event to those that will be framed together
	Parser wire.Parser

	event []byte
}

// Run gives the session the commands of one frame, and returns the reason to close it, if there is one.
// The transport charges for the bytes, with NoteInput.
func (c *Commands) Run(frame []byte) *session.Reason {
	parser := &c.Parser
	defer c.EndCommand() // a frame may have none
	defer c.EndPrefetch()
	if err := parser.Open(frame); errors.Is(err, wire.ErrNotUTF8) {
		return session.NotUTF8
	} else if err != nil {
		c.refuse(&wire.Command{}, cmp.Or(c.Admit(), err))
	}
	for command := parser.Next(); command != nil && !c.Closing(); command = parser.Next() {
		if err := c.execute(command); err != nil {
			c.refuse(command, err)
		}
		c.EndCommand()
	}
	return nil
}

// execute answers a command that succeeds, or arranges for that, and returns the error of one that does not.
func (c *Commands) execute(command *wire.Command) error {
	if command.Err == nil && (string(command.Type) == "unsubscribe" || string(command.Type) == "punsubscribe") {
		return c.unsubscribe(command)
	}
	if err := cmp.Or(c.Admit(), command.Err); err != nil {
		return err
	}
	switch string(command.Type) {
	case "publish":
		if command.Channel == nil || command.Data == nil && !command.Delete {
			return cmp.Or(c.require("channel", command.Channel), missing("data"))
		}
		return c.Publish(session.Publish{ID: command.ID, Channel: command.Channel, Data: command.Data, JSON: true, NoEcho: command.NoEcho, Delete: command.Delete})
	case "auth", "ping":
		return c.authOrPing(command)
	case "subscribe", "psubscribe":
		return c.subscribe(command, c.confirmSubscribe(command.ID))
	case "track", "untrack":
		return c.track(command)
	case "":
		return missing("type")
	}
	return session.Refuse(session.BadRequest, "there is no command of type %.40q", command.Type)
}

var actions = map[string]session.Action{"subscribe": session.MaySubscribe, "publish": session.MayPublish, "track": session.MayTrack}

// Upcoming implements session.Asker.
func (c *Commands) Upcoming(yield func(session.Action, string) bool) {
	for command := range c.Parser.Remaining {
		if action, asks := actions[string(command.Type)]; asks && command.Err == nil && !yield(action, string(command.Channel)) {
			return
		}
	}
}

func missing(field string) error { return session.Refuse(session.BadRequest, "%q is missing", field) }

// require refuses a command that lacks the field. The lack of a token is named first.
func (c *Commands) require(field string, value []byte) error {
	if c.Unauthenticated() {
		return session.ErrUnauthenticated
	}
	if value == nil {
		return missing(field)
	}
	return nil
}

// authOrPing runs the two commands that may name the client.
func (c *Commands) authOrPing(command *wire.Command) error {
	isAuth := string(command.Type) == "auth"
	if isAuth && command.Token == nil {
		return missing("token")
	}
	if command.Client != nil {
		if err := c.SetClient(string(command.Client)); err != nil {
			return err
		}
	}
	if isAuth {
		c.Authenticate(command.ID, string(command.Token))
		return nil
	}
	if command.Client == nil {
		c.confirm(command.ID, nil)
		return nil
	}
	c.TellLimits()
	c.confirm(command.ID, func(ok wire.Object) wire.Object { return ok.String("session", c.ID()) })
	return nil
}

// Authenticate runs an auth command, whose id may be nil.
func (c *Commands) Authenticate(id []byte, token string) {
	first := c.Identity().Anonymous
	if err := c.Login(token); err != nil {
		if c.refuse(&wire.Command{Type: []byte("auth"), ID: id}, err); first && session.CodeOf(err) == session.Unauthorized {
			c.Close(session.Refused, "cause", err.Error())
		}
		return
	}
	c.confirm(id, func(ok wire.Object) wire.Object {
		identity := c.Identity()
		return ok.String("session", c.ID()).String("user", identity.User).Int("expiresIn", identity.ExpiresAt-time.Now().Unix())
	})
}

func (c *Commands) track(command *wire.Command) error {
	channel, key := string(command.Channel), string(command.Key)
	err := c.require("channel", command.Channel)
	switch {
	case err != nil:
	case string(command.Type) == "untrack":
		err = c.Untrack(channel, key)
	case command.State == nil:
		err = missing("state")
	default:
		err = c.Track(channel, key, command.State, command.TTL)
	}
	if err == nil {
		c.confirm(command.ID, nil)
	}
	return err
}
