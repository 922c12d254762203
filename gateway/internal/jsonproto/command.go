// Package jsonproto is the JSON protocol, whatever carries it: commands become calls of a session, and events become text.
//
// WebSockets, the fallback and SSE all run their commands here, so an option means the same in each.
// Package wire parses, and package session decides. docs/protocol.md has the commands and the events.
package jsonproto

import (
	"cmp"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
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
		return c.greet(command)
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

// Intents implements session.Frame.
func (c *Commands) Intents(yield func(hub.Intent) bool) {
	for command := range c.Parser.Remaining {
		switch string(command.Type) {
		case "publish", "auth":
			return
		case "subscribe":
			if command.Err == nil && !yield(hub.Intent{Channel: string(command.Channel), Since: sinceIn(command), Presence: command.Presence}) {
				return
			}
		}
	}
}

func sinceIn(command *wire.Command) *string {
	if command.Since == nil {
		return nil
	}
	return new(string(command.Since))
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

// greet runs the two commands that may name the client.
func (c *Commands) greet(command *wire.Command) error {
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

// nameIn returns the name that a command to subscribe or unsubscribe goes by, that field, and the one that would be a mistake.
func nameIn(command *wire.Command) (name engine.Name, given, mistaken []byte) {
	given, mistaken = command.Channel, command.Pattern
	if name.Pattern = command.Type[0] == 'p'; name.Pattern {
		given, mistaken = mistaken, given
	}
	name.Text = string(given)
	return name, given, mistaken
}

// RunSubscribes runs a frame of subscribe commands until one is refused. In place of replies, confirm is called.
func (c *Commands) RunSubscribes(frame []byte, confirm func(hub.Confirmation)) error {
	c.NoteInput(len(frame))
	defer c.EndPrefetch()
	err := c.Parser.Open(frame)
	for err == nil && !c.Closing() {
		command := c.Parser.Next()
		if command == nil {
			break
		}
		if err = cmp.Or(c.Admit(), command.Err); err == nil {
			err = c.subscribe(command, confirm)
		}
		if err != nil {
			kind, name := subjectOf(command)
			c.RememberRefusal(kind, name, err)
		}
		c.EndCommand()
	}
	return err
}

func (c *Commands) subscribe(command *wire.Command, confirm func(hub.Confirmation)) error {
	name, given, _ := nameIn(command)
	if err := c.require(name.Kind(), given); err != nil {
		return err
	}
	subscribe := session.Subscribe{Names: []engine.Name{name},
		Latest: command.Latest, Interval: command.Interval, Snapshot: command.Snapshot, Presence: command.Presence,
		Since: sinceIn(command), History: command.History, Synced: command.Synced, Frame: c}
	if command.View != nil {
		var err error
		if subscribe.View, err = parseView(command.View); err != nil {
			return err
		}
	}
	return c.Subscribe(subscribe, confirm)
}

// parseView refuses an unknown field, since a misspelt one would bring the whole list.
func parseView(text []byte) (hub.PresenceView, error) {
	var view struct {
		Limit *int     `json:"limit"`
		Users []string `json:"users"`
	}
	err := json.Unmarshal(text, &view, json.RejectUnknownMembers(true))
	if fault, is := errors.AsType[*json.SemanticError](err); is && errors.Is(err, json.ErrUnknownName) {
		err = session.Refuse(session.BadRequest, `"presence" has "limit" or "users", and %.40q is not known`, fault.JSONPointer.LastToken())
	} else if err != nil {
		err = session.Refuse(session.BadRequest, `"presence" is true, or has a number as "limit" or a list of names as "users"`)
	}
	return hub.PresenceView(view), err
}

func (c *Commands) confirmSubscribe(id []byte) func(hub.Confirmation) {
	return func(confirmation hub.Confirmation) {
		c.confirm(id, func(ok wire.Object) wire.Object {
			ok = appendCursor(ok.Int("count", int64(confirmation.Count)), confirmation.Position, confirmation.Name.Text)
			if confirmation.Recovered != nil {
				ok = ok.Bool("recovered", *confirmation.Recovered)
			}
			if confirmation.Replayed > 0 {
				ok = ok.Int("replayed", int64(confirmation.Replayed))
			}
			return ok
		})
	}
}

func (c *Commands) unsubscribe(command *wire.Command) error {
	name, given, mistaken := nameIn(command)
	names, err := []engine.Name{name}, c.AdmitUnsubscribe(name)
	switch {
	case err != nil:
	case c.Unauthenticated():
		err = session.ErrUnauthenticated
	case given != nil:
		err = name.Check()
	case mistaken != nil: // which must not pass for "all of them"
		err = session.Refuse(session.BadRequest, "%s takes a %q", command.Type, name.Kind())
	default:
		names = c.Names(name.Pattern)
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		c.Unsubscribe(name)
	}
	c.confirm(command.ID, func(ok wire.Object) wire.Object { return ok.Int("count", int64(c.Subscriptions())) })
	return nil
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
