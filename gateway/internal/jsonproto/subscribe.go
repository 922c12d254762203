package jsonproto

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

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

// nameIn returns the name that a command to subscribe or unsubscribe goes by, that field, and the one that would be a mistake.
func nameIn(command *wire.Command) (name engine.Name, given, mistaken []byte) {
	given, mistaken = command.Channel, command.Pattern
	if name.Pattern = command.Type[0] == 'p'; name.Pattern {
		given, mistaken = mistaken, given
	}
	name.Text = string(given)
	return name, given, mistaken
}

func sinceIn(command *wire.Command) *string {
	if command.Since == nil {
		return nil
	}
	return new(string(command.Since))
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
