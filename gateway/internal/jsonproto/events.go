package jsonproto

import (
	"math"
	"strings"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

// AppendMessage is the Message of a hub.Format, without any framing.
func AppendMessage(dst []byte, m *engine.Message, via engine.Name) (head, payload []byte, tail string) {
	var event wire.Object
	if via.Pattern {
		event = wire.Begin(dst, "pmessage").String("pattern", via.Text)
	} else {
		event = wire.Begin(dst, "message")
	}
	event = event.String("channel", m.Channel)
	if m.Anonymous {
		event = event.Bool("anonymous", true)
	} else if m.From != "" {
		event = event.String("from", m.From)
	}
	if m.Snapshot {
		event = event.Bool("snapshot", true)
	}
	if m.Deleted {
		event = event.Bool("deleted", true)
	}
	if m.Stored {
		event = event.Int("age", m.Age.Milliseconds())
	}
	if payload = m.Data; !m.JSON {
		if m.Rendered == nil {
			m.Rendered = wire.Render(m.Data)
		}
		payload = m.Rendered
	}
	return appendCursor(event, m.Position, m.Channel).Name("data"), payload, "}"
}

func appendCursor(event wire.Object, position engine.Position, channel string) wire.Object {
	if position.Epoch == 0 {
		return event
	}
	return append(position.AppendCursor(append(event.Name("cursor"), '"'), channel), '"')
}

var longestPattern = engine.Name{Text: strings.Repeat("*", engine.MaxName), Pattern: true}

// EventSize returns how large a message's event can be.
func EventSize(m *engine.Message) int {
	kept := *m
	kept.Position.Epoch, kept.Snapshot, kept.Stored, kept.Age = 1, true, true, math.MaxInt64
	head, payload, tail := AppendMessage(nil, &kept, longestPattern)
	m.Rendered = kept.Rendered
	return len(head) + len(payload) + len(tail)
}

// PresenceEvent encodes a list or a change.
func PresenceEvent(change *hub.PresenceChange) []byte {
	event := wire.Begin(nil, "presence").String("channel", change.Channel).Int("total", int64(change.Total))
	if change.Reset {
		event = event.Bool("reset", true)
	}
	if change.More {
		event = event.Bool("more", true)
	}
	if change.Reset || len(change.Set) > 0 {
		event = wire.List(event, "set", change.Set, AppendEntry)
	}
	if len(change.Gone) > 0 {
		event = wire.List(event, "gone", change.Gone, wire.AppendString)
	}
	return event.End()
}

// AppendEntry appends a presence entry, with its state as it was written.
func AppendEntry(dst []byte, entry engine.Entry) []byte {
	object := wire.Object(append(dst, '{')).String("id", entry.ID).String("session", entry.Session).String("user", entry.User)
	if entry.Anonymous {
		object = object.Bool("anonymous", true)
	}
	return object.String("key", entry.Key).Raw("state", entry.State).End()
}

// NoticeEvent encodes a notice.
func NoticeEvent(n session.Notice) []byte {
	event := wire.Begin(nil, string(n.Type))
	if n.Name != (engine.Name{}) {
		event = event.String(n.Name.Kind(), n.Name.Text)
	}
	if n.Code != "" {
		event = event.String("code", string(n.Code))
	}
	if a := n.Allowance; n.Type == session.LimitsNotice {
		event = event.Int("frameBytes", int64(a.FrameBytes)).
			Int("commandRate", int64(a.CommandRate)).Int("commandBurst", int64(a.CommandBurst)).Int("byteRate", int64(a.ByteRate))
	}
	return event.End()
}

// LargeEvent encodes the notice that a frame of that size follows.
func LargeEvent(size int) []byte { return wire.Begin(nil, "large").Int("bytes", int64(size)).End() }
