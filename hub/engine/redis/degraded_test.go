//go:build unix

package redis

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

// refusals are the ways in which Redis comes to refuse writes, by what the log must say of them.
var refusals = map[string]func(*redistest.Server) (repair func()){
	"min-replicas-to-write": func(redis *redistest.Server) func() {
		redis.CLI("CONFIG", "SET", "min-replicas-to-write", "1")
		return func() { redis.CLI("CONFIG", "SET", "min-replicas-to-write", "0") }
	},
	"cannot save to disk": (*redistest.Server).FailSave,
}

func onRefusals(t *testing.T, test func(t *testing.T, redis *redistest.Server, refuse func() (repair func()), cause string)) {
	t.Parallel()
	for cause, refuse := range refusals {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			test(t, redis, func() func() { return refuse(redis) }, cause)
		})
	}
}

func joinLogged(t *testing.T, url string) (*Node, *logtest.Buffer) {
	log := new(logtest.Buffer)
	return Start(t, engineFor(t, Options{URL: url, Prefix: prefix, Logger: log.Logger()}), Rules), log
}

func TestRefusedWritesCostOnlyWrites(t *testing.T) {
	onRefusals(t, func(t *testing.T, redis *redistest.Server, refuse func() func(), cause string) {
		a, log := joinLogged(t, redis.URL)
		b := join(t, redis.URL)
		reader, start := b.Follow("chat", Presence), a.Cursor("log.a")
		a.Say("log.a", "kept")
		a.Say("value.a", "old")
		stayers := []string{track(t, a, "1").ID() + ":", track(t, b, "2").ID() + ":"}
		leaver := track(t, a, "3")
		Eventually(t, "presence", reader.Present, []string{"1", "2", "3"})
		repair, began := refuse(), time.Now()

		for _, err := range []error{a.Try(Message("log.a", "refused"))[0].Err, a.Connect().Track("chat", engine.Entry{State: []byte("4")}, 0)} {
			Equal(t, fmt.Sprint(err), errors.Is(err, engine.ErrUnavailable) && strings.Contains(err.Error(), cause), true)
		}
		leaver.Close()
		Eventually(t, "presence", reader.Present, []string{"1", "2"})
		for range 3 { // the library follows an UNSUBSCRIBE with a PING
			a.Follow("passing", Plain).Close()
		}
		time.Sleep(time.Until(began.Add(nodeLease + heartbeatEvery)))
		a.Say("chat", "1")
		redis.CLI("PUBLISH", prefix+"chat", "2")
		reader.Expect("1", "2")
		Equal(t, "the replay", b.Replay("log.a", start), "kept")
		Equal(t, "the value", opening(t, b, "value.a"), "old")
		Equal(t, "who is listed", b.Listed("chat")[:2], []string{"1", "2"})

		redis.CLI("PUBLISH", prefix+"log.a", "plain")
		redis.CLI("PUBLISH", prefix+"value.a", "new")
		Equal(t, "the replay after a plain message", b.Replay("log.a", start), Lost)
		Equal(t, "the value after one", opening(t, b, "value.a"), "old, with a gap")

		repair()
		Eventually(t, "the value once it is repaired", func() string { return opening(t, b, "value.a") }, "new")
		Equal(t, "what is stored", streamed(redis, "log.a"), []string{"kept", "plain"})
		Eventually(t, "who is listed", func() []string { return b.Listed("chat") }, []string{"1", "2"})
		track(t, a, "5")
		Eventually(t, "presence", reader.Present, []string{"1", "2", "5"})
		for _, e := range reader.Events("presence") {
			for _, id := range e.Presence.Gone {
				Equal(t, "someone who stayed was gone", slices.Contains(stayers, id), false)
			}
		}
		Equal(t, "gaps", len(reader.Events("gap")), 0)
		Equal(t, "the cause, its end and all lines in the log", []int{log.Count(cause + `"`), log.Count("writes again"), log.Count("\n")}, []int{1, 1, 3})
	})
}

func TestNodesConnectWhileWritesAreRefused(t *testing.T) {
	onRefusals(t, func(t *testing.T, redis *redistest.Server, refuse func() func(), cause string) {
		old, oldLog := joinLogged(t, redis.URL)
		reader := old.Follow("chat", Presence)
		track(t, old, "1")
		old.Say("value.a", "old")
		repair := refuse()
		redis.CLI("CLIENT", "KILL", "TYPE", "pubsub")
		waitGaps(t, reader, 1)
		Equal(t, "revoking", errors.Is(old.Revoke(revocation), engine.ErrUnavailable), true)

		fresh, freshLog := joinLogged(t, redis.URL)
		kept := fresh.Connect()
		start := kept.Follow("value.a", Plain).Cursor
		fresh.Say("chat", "hello")
		redis.CLI("PUBLISH", prefix+"value.a", "unstored")
		reader.Expect("hello")
		kept.Expect("unstored")
		Equal(t, "the replay", fresh.Replay("value.a", start), Lost)

		repair()
		Eventually(t, "presence", func() []string { return fresh.Listed("chat") }, []string{"1"})
		Eventually(t, "the revocation", func() bool { return fresh.Knows(revocation) }, true)
		Equal(t, "the value", opening(t, fresh, "value.a"), "old, with a gap")
		Equal(t, "the replay", fresh.Replay("value.a", start), Lost)
		Equal(t, "the cause in each log", []int{oldLog.Count(cause + `"`), freshLog.Count(cause + `"`)}, []int{1, 1})
	})
}

func TestRestartedRedisThatRefusesWritesGivesNoCursors(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, "--min-replicas-to-write", "1")
	n := join(t, redis.URL)
	Equal(t, "a cursor from an empty Redis", n.Cursor("log.a"), "")
	redis.CLI("CONFIG", "SET", "min-replicas-to-write", "0")
	start, reader := n.Cursor("log.a"), n.Follow("chat", Plain)
	redis.CLI("SAVE")
	n.Say("log.a", "lost")
	redis.Restart()
	waitGaps(t, reader, 1)
	Equal(t, "the replay", n.Replay("log.a", start), Lost)
	redis.CLI("CONFIG", "SET", "min-replicas-to-write", "0")
	Equal(t, "and once it takes writes", n.Replay("log.a", start), Lost)
}

func TestFullRedisThatRefusesSubscribeIsNamed(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	var full atomic.Bool
	path := redis.Proxy(func(data []byte) string {
		if full.Load() && bytes.Contains(data, []byte("\r\nSUBSCRIBE\r\n")) {
			return "-OOM command not allowed when used memory > 'maxmemory'.\r\n"
		}
		return ""
	})
	n, log := joinLogged(t, path.URL)
	reader := n.Follow("chat", Plain)
	full.Store(true)
	redis.CLI("CLIENT", "KILL", "TYPE", "pubsub")
	Eventually(t, "the cause", func() int { return log.Count("maxmemory") }, 1)
	time.Sleep(maxBackoff) // for more attempts to fail
	full.Store(false)
	waitGaps(t, reader, 1)
	Equal(t, "the cause in the end", log.Count("maxmemory"), 1)
}

func TestEvictionCostsNoConnection(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, "--maxmemory-policy", "volatile-ttl")
	a, log := joinLogged(t, redis.URL)
	b := join(t, redis.URL)
	reader := b.Follow("chat", Presence)
	track(t, a, "1")
	path := redis.Proxy(nil)
	redis.CLI("ACL", "SETUSER", "doomed", "on", ">password", "~*", "&*", "+@all")
	track(t, join(t, strings.Replace(path.URL, "//", "//doomed:password@", 1)), "9")
	path.Hold()
	redis.CLI("CLIENT", "KILL", "USER", "doomed")
	for range 3 {
		redis.CLI("CONFIG", "SET", "maxmemory", "1")
		Eventually(t, "evicted", func() string { return redis.CLI("EXISTS", own+"nodes", own+"presence:chat") }, "0")
		redis.CLI("CONFIG", "SET", "maxmemory", "0")
		Eventually(t, "leases", func() string { return redis.CLI("ZCARD", own+"nodes") }, "2")
		a.Say("chat", "still")
	}
	reader.Expect("still", "still", "still")
	Equal(t, "gaps, losses and causes", []int{len(reader.Events("gap")), log.Count("lost Redis"), log.Count("evicts")}, []int{0, 0, 1})
	track(t, a, "2")
	Eventually(t, "presence, without the node that died meanwhile", reader.Present, []string{"1", "2"})
	Equal(t, "who is listed", b.Listed("chat"), []string{"1", "2"})
}

func TestLatestEndsOnTheValueThatWasStoredLate(t *testing.T) {
	onRefusals(t, func(t *testing.T, redis *redistest.Server, refuse func() func(), _ string) {
		n := join(t, redis.URL)
		n.Say("value.1", "1")
		repair := refuse()
		redis.CLI("PUBLISH", prefix+"value.1", "2")
		redis.CLI("PUBLISH", prefix+"value.9", "first")
		old, missing, all := n.Follow("value.1", Latest), n.Follow("value.9", Latest), n.Follow("value.*", Latest)
		bystander := n.Follow("chat", Latest)
		old.Expect("1")
		all.Expect("1")
		waitGaps(t, missing, 1)

		repair()
		old.Expect("1", "2")
		missing.Expect("first")
		Eventually(t, "the pattern's values", all.Values, map[string]string{"value.1": "2", "value.9": "first"})
		Equal(t, "gaps on another channel", len(bystander.Events("gap")), 0)
	})
}
