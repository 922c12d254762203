package why

import (
	"encoding/json"
	"strings"
	"testing"
)

// These are the answers that the test of the command cannot hold still.
func TestPassingStatesAreWorded(t *testing.T) {
	for answer, want := range map[string]struct {
		outcome Outcome
		words   string
	}{
		`{"sessions":[{"verdict":"not_subscribed"},{"verdict":"paused"}]}`: {Behind, `Paused: "alice" gets nothing on "room" until`},
		`{"more":true,"sessions":[{"verdict":"not_subscribed"}]}`:          {Unknown, "Only the newest 1 of"},
		`{"sessions":[{"verdict":"something new"}]}`:                       {Unknown, "a later version"},
		`{"sessions":[{"verdict":"refused"}]}`:                             {Refused, "Refused:"},
		`{"nodes":1,"now":"2027-01-01T00:03:00Z","endings":[{"time":"2027-01-01T00:00:00Z","reason":"expired","message":"the token\u001b expired"}]}`: {
			NotConnected, `The last one ended 3 minutes ago: the token\x1b expired.`},
	} {
		var r Report
		if err := json.Unmarshal([]byte(answer), &r); err != nil {
			t.Fatal(err)
		}
		if text, outcome := r.Explain("alice", "room"); outcome != want.outcome || !strings.Contains(text, want.words) {
			t.Errorf("%s gives %d:\n%s", answer, outcome, text)
		}
	}
}
