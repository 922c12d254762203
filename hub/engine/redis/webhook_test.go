//go:build unix

package redis

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

// A stuckBackend never answers, so all events stay in the outbox.
type stuckBackend struct{ engine.Receiver }

func (stuckBackend) Announce(ctx context.Context, _ []engine.PresenceEvent) error {
	<-ctx.Done()
	return ctx.Err()
}

// startStuck runs a node under the documented ACL.
func startStuck(t *testing.T) (*redistest.Server, *Node, *webhook) {
	redis := redistest.Start(t)
	redis.CLI(documentedACL(t)...)
	start := engineFor(t, Options{URL: "redis://sluice:PASSWORD@" + redis.Addr, Prefix: "app:"})
	n := Start(t, func(r engine.Receiver) (engine.Engine, error) { return start(stuckBackend{r}) },
		engine.Retention{Rules: []engine.Rule{{Match: "online.*", Webhook: true}}})
	w := &webhook{conn: connectionOf(n)}
	awaitOldest(t, w, "gap")
	return redis, n, w
}

func awaitOldest(t *testing.T, w *webhook, want ...string) {
	t.Helper()
	Eventually(t, "the oldest events", func() (types []string) {
		for _, event := range w.Oldest() {
			types = append(types, event.Type)
		}
		return types
	}, want)
}

func TestEventsThatAreGivenUpLeaveAGap(t *testing.T) {
	t.Parallel()
	redis, n, w := startStuck(t)
	for _, user := range []string{"ann", "bob"} {
		Equal(t, "tracking", n.Engine.Presence.Track("online.a", engine.Entry{ID: "1", User: user, State: []byte("1")})(), nil)
	}
	awaitOldest(t, w, "gap", "joined", "joined", "left")
	w.Remove(w.Oldest()[2], true)
	awaitOldest(t, w, "left", "gap")
	for key := range strings.FieldsSeq(redis.CLI("KEYS", "*webhook*")) {
		Equal(t, key+" expires", redis.CLI("TTL", key) != "-1", true)
	}
}

func TestAFullOutboxEndsInAGap(t *testing.T) {
	t.Parallel()
	const outbox = "app:__sluice__:1:webhook:events"
	redis, n, _ := startStuck(t)
	redis.CLI("EVAL", "for _ = 3, tonumber(ARGV[1]) do redis.call('XADD', KEYS[1], '*', 'type', 'left') end", "1", outbox, decimal(engine.MaxEvents))
	for _, user := range []string{"ann", "bob", "cat"} {
		Equal(t, "tracking", n.Engine.Presence.Track("online.a", engine.Entry{ID: user, User: user, State: []byte("1")})(), nil)
	}
	Equal(t, "events", number(redis.CLI("XLEN", outbox)), engine.MaxEvents+1)
	last := strings.Fields(redis.CLI("XREVRANGE", outbox, "+", "-", "COUNT", "2"))
	Equal(t, "the last two", []bool{last[2] == "gap", slices.Contains(last, "ann")}, []bool{true, true})
}

func TestManyEntriesOfALostConnectionAreCountedOut(t *testing.T) {
	t.Parallel()
	const users = 2000
	redis, n, w := startStuck(t)
	for i := range users {
		n.Engine.Presence.Track("online.a", engine.Entry{ID: decimal(i), User: decimal(i), State: []byte("1")})
	}
	Equal(t, "writing", w.conn.awaitEntryChanges(), nil)
	Start(t, engineFor(t, Options{URL: redis.URL, Prefix: "app:"}), w.conn.rules.Load().Retention)
	n.Close()
	Eventually(t, "members", func() string { return redis.CLI("HLEN", "app:__sluice__:1:webhook:members") }, "1")
}

func TestOtherChannelsWriteNothingForTheWebhook(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	Equal(t, "tracking", join(t, redis.URL).Engine.Presence.Track("chat", engine.Entry{ID: "1", User: "ann", State: []byte("1")})(), nil)
	Equal(t, "keys", redis.CLI("KEYS", "*webhook*"), "")
}
