package client

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEventsAreFoundWhereverTheStreamIsCut(t *testing.T) {
	stream := `[{"type":"ok","id":1},{"type":"message","data":"` + strings.Repeat("x", 2*maxHead) + `"}]{"type":"gap"}` +
		`[{"type":"error","message":"such as {\"type\":\"gap\"}"},{"type":"gaps"},{"type":"ok"}]`
	rapid.Check(t, func(t *rapid.T) {
		var events Events
		var got []string
		for rest := []byte(stream); len(rest) > 0; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			events.Scan(rest[:size], func(e Event) {
				got = append(got, slices.DeleteFunc([]string{"ok", "message", "gap", "error"}, func(name string) bool { return !e.Is(name) })...)
			})
			rest = rest[size:]
		}
		if want := []string{"ok", "message", "gap", "error", "ok"}; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
