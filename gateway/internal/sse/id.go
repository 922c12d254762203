package sse

import (
	"strings"

	"github.com/sluice/sluice/hub/engine"
)

// An event's id lists cursors: places that a reader who has the event is known to be at, each on its own channel.
// A stream's first event has those of all its kept channels. Later messages are shared between readers and have
// only their own, which says nothing of other channels, since those may be delivered in any order. What has no cursor gets a gap.

const (
	cursorSeparator = "."
	// maxCursors keeps an id well within what proxies allow a header.
	maxCursors = 64

	// noCursor is an id all the same, so that a reader who comes back can be told from a new one.
	noCursor = "0"
	// closedID is that of a reader who is not to come back.
	closedID = "closed"
)

// parseID returns what may be cursors.
func parseID(id string) []string { return strings.SplitN(id, cursorSeparator, maxCursors) }

func formatID(cursors []string) string {
	if len(cursors) == 0 {
		return noCursor
	}
	return strings.Join(cursors[:min(len(cursors), maxCursors)], cursorSeparator)
}

// cursorOf returns a channel's own cursor, or "".
func cursorOf(name engine.Name, cursors []string) string {
	for _, cursor := range cursors {
		if !name.Pattern && engine.ParseCursor(cursor, name.Text).Epoch != 0 {
			return cursor
		}
	}
	return ""
}
