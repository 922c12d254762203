//go:build unix

package redis

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

// testdata/layout-1.json is all that the first release left in Redis when it stopped, as commands, and the cursors that it
// had given out. Its rules were those below, so that nothing has expired. Do not write it anew with later code.
func TestOpensWhatTheFirstReleaseStored(t *testing.T) {
	t.Parallel()
	const ttl = 400_000 * time.Hour
	retention := engine.Retention{Rules: []engine.Rule{{Match: "value.*", Keep: 1, TTL: ttl}, {Match: "log.*", Keep: 3, TTL: ttl}}}
	var released struct {
		Cursors  map[string]string
		Commands [][]string
	}
	text, err := os.ReadFile("testdata/layout-1.json")
	Equal(t, "reading", err, nil)
	Equal(t, "parsing", json.Unmarshal(text, &released), nil)

	redis := redistest.Start(t)
	for _, command := range released.Commands {
		redis.CLI(command...)
	}
	// An upgrade meets the very server that the data was written to, which has counted messages before.
	field := func(name string) string {
		return regexp.MustCompile(name + `:(\w+)`).FindStringSubmatch(redis.CLI("INFO"))[1]
	}
	redis.CLI("HSET", own+"kept", "server", field("run_id")+field("master_replid2"))
	redis.CLI("PUBLISH", prefix+"chat", "earlier")

	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), retention)
	for _, c := range []struct{ channel, after, replay string }{
		{"log.a", "start", "1 2 3"}, {"log.a", "2", "3"}, {"log.a", "3", ""}, {"log.empty", "start", ""},
		{"log.trimmed", "start", Lost}, {"log.trimmed", "1", "2 3 4"},
	} {
		Equal(t, c.channel+" after "+c.after, n.Replay(c.channel, released.Cursors[c.channel+" "+c.after]), c.replay)
	}
	viewer := n.Follow("*", Latest)
	viewer.Expect("3", "4", "plain text", `{"cpu":0.5}`)
	first := viewer.Events("message")[0]
	Equal(t, "a value's cursor and sender, and gaps", []any{first.Cursor, first.Anonymous, len(viewer.Events("gap"))}, []any{released.Cursors["log.a 3"], true, 0})
	Equal(t, "a revocation", n.Knows(engine.Revocation{User: "mallory", At: 1798902649}), true)
	Equal(t, "one that lets its user back", n.Knows(engine.Revocation{User: "zoë", At: 1798902649, Reconnect: true}), true)

	n.Say("log.a", "4")
	Equal(t, "old and new together", n.Replay("log.a", released.Cursors["log.a 1"]), "2 3 4")
}

// testdata/release-1.lua is the first release's script for a kept publish. Do not write it anew with later code.
func TestMakesRoomBesideANodeOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	const bound = 30
	script, err := os.ReadFile("testdata/release-1.lua")
	Equal(t, "reading", err, nil)
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{Rules: Rules.Rules, MaxChannels: bound})
	publishAsReleased := func(channel string) {
		Equal(t, "the released script's reply", redis.CLI("EVAL", string(script), "0", own, "released", "", "3600000", decimal(bound), "0",
			envelopeStart, prefix+channel, channel, "1", "3600000000", "1", "", viaSluice, ""), "0")
	}
	sayToEach(n, "value.", bound)
	memory := redis.CLI("HGET", own+"kept", "memory")
	publishAsReleased("value.0")
	Equal(t, "memory, once it has replaced a value", redis.CLI("HGET", own+"kept", "memory"), memory)
	for i := range bound {
		publishAsReleased("log.r" + decimal(i))
	}
	Equal(t, "values that it has left", countKept(redis, "value."), 0)

	// Were the values that it evicted still counted, their rule would seem to hold most.
	sayToEach(n, "value.", 3)
	sayToEach(n, "short.", 3*bound)
	Equal(t, "channels", number(redis.CLI("ZCARD", own+"kept:ages")), bound)
	Equal(t, "values", countKept(redis, "value."), 3)
}
