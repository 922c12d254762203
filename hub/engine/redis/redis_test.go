//go:build unix

package redis

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests look at Redis as a backend would.

func TestPlainPublishReachesSessions(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	c := join(t, redis.URL).Follow("*", Plain)
	redis.CLI("PUBLISH", "app1:chat", "what the prefix would match as a pattern")
	redis.CLI("PUBLISH", prefix+"log.a", `{"a":1}`)
	redis.CLI("PUBLISH", prefix+"chat", envelopeStart+`{"from":"billing"}`+"\nnot JSON")
	c.Expect(`{"a":1}`, "not JSON")
	via := Name("*")
	Equal(t, "events", c.Events("message"), []Event{
		{Type: "message", Via: via, Channel: "log.a", Data: `{"a":1}`, Size: 7},
		{Type: "message", Via: via, Channel: "chat", Data: "not JSON", Size: 8, From: "billing"},
	})
}

func TestBackendsSeeBarePayloadsAndEnvelopes(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, received := join(t, redis.URL), listen(t, redis, prefix+"chat")
	n.Send(Message("chat", "bare"), engine.Message{Channel: "chat", Data: []byte("signed"), From: "alice", Skip: "s1"})
	Equal(t, "the first", <-received, "bare")
	Equal(t, "the second", <-received, "\x1esluice1"+`{"from":"alice","skip":"s1"}`+"\nsigned")
}

func TestWhatCannotBeDeliveredGivesAGap(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, publish := join(t, redis.URL), publisher(t, redis)
	c := n.Follow("value.*", Plain)
	bad := []engine.Message{
		Message("value.\xff", "name"),
		Message("value."+strings.Repeat("n", engine.MaxName), "name"),
		Message("value.large", strings.Repeat("x", MaxPayload+1)),
		Message("value.a", envelopeMagic+"2{}\nfrom the future"),
		Message("value.a", envelopeStart+"{\"from\":\"\xff\"}\nsender"),
	}
	var want []string
	for _, m := range bad {
		publish(m.Channel, string(m.Data))
		publish("value.good", "good")
		want = append(want, "gap value.*", "message value.*")
	}
	Eventually(t, "events", func() (got []string) {
		for _, e := range c.Events("gap", "message") {
			got = append(got, e.Type+" "+e.Via.Text)
		}
		return got
	}, want)

	viewer := n.Follow("value.*", Latest)
	viewer.Expect("good")
	waitGaps(t, viewer, 1)
}

func TestNodeSubscribesOnlyToWhatIsWanted(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{})
	subscribed := func() string {
		return strings.Join(strings.Fields(redis.CLI("PUBSUB", "NUMSUB", prefix+"chat", own+"presence:chat")+" "+redis.CLI("PUBSUB", "NUMPAT")), " ")
	}
	state := func(count int) string {
		return fmt.Sprintf("%schat %d %spresence:chat %d %d", prefix, count, own, count, count)
	}
	Equal(t, "at first", subscribed(), state(0))
	first, second := n.Follow("chat", Presence), n.Follow("chat", Presence)
	second.Follow("c*", Plain)
	Equal(t, "for two sessions", subscribed(), state(1))
	first.Close()
	redis.CLI("PUBLISH", prefix+"chat", "still")
	second.Expect("still", "still")
	second.Close()
	Eventually(t, "after both", subscribed, state(0))

	redis.CLI("CONFIG", "RESETSTAT")
	n.Follow("chat", Plain)
	n.Follow("chat", Plain)
	Equal(t, "one SUBSCRIBE for both", strings.Contains(redis.CLI("INFO", "commandstats"), "cmdstat_subscribe:calls=1,"), true)
}

func TestNamesOutsideTheNamespaceAreForbidden(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	some := Start(t, engineFor(t, Options{URL: redis.URL, Channels: []string{"value.cpu.*", "chat.?"}}), Rules)
	all := Start(t, engineFor(t, Options{URL: redis.URL, Channels: []string{"*"}}), engine.Retention{})
	forbidden := func(n *Node, names ...string) {
		for _, name := range names {
			_, err := n.Connect().Try(Name(name), Plain)
			Equal(t, "subscribing to "+name, errors.Is(err, engine.ErrForbidden), true)
			Equal(t, "publishing to "+name, errors.Is(n.Try(Message(name+"!", "x"))[0].Err, engine.ErrForbidden), true)
		}
	}
	forbidden(some, "secret", "*", "value.*", "value.cpu*", "chat.*", "chat.12")
	forbidden(all, "__sluice__:1:nodes", "__sluice__:*", "other:__sluice__:2:x", "__sentinel__:hello")

	everything := all.Follow("*", Plain)
	some.Follow("chat.1", Presence)
	Equal(t, "tracking", some.Connect().Track("chat.1", engine.Entry{State: []byte("1")}, 0), nil)
	Equal(t, "revoking", some.Revoke(engine.Revocation{User: "alice", At: 1}), nil)
	redis.CLI("PUBLISH", "__sentinel__:hello", "gossip")
	redis.CLI("PUBLISH", "value.secret", "outside")
	redis.CLI("PUBLISH", "value.cpu.1", "inside")
	everything.Expect("outside", "inside")
	some.Follow("value.cpu.*", Latest).Expect("inside")
	Equal(t, "streams", redis.CLI("KEYS", "*stream*"), "__sluice__:1:stream:value.cpu.1")
}

// The ACL is the one in docs/cluster.md, so Redis itself sees to it that nothing else is touched.
func TestEverythingStaysUnderThePrefixAndExpires(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	Equal(t, "the ACL", redis.CLI(documentedACL(t)...), "OK")
	options := Options{URL: "redis://sluice:PASSWORD@" + redis.Addr + "/2", Prefix: "app:"}
	retention := engine.Retention{Rules: Rules.Rules, MaxChannels: 2, MaxMemory: 8000}
	a, b := Start(t, engineFor(t, options), retention), Start(t, engineFor(t, options), retention)

	watcher := b.Follow("chat", Presence)
	a.Say("log.dropped", "0")
	a.Say("log.a", make([]string, 20)...)
	start := b.Cursor("log.a")
	a.Say("log.a", "1")
	redis.CLI("PUBLISH", "app:value.a", "2")
	b.Follow("value.a", Latest).Expect("2")
	Equal(t, "the replay", b.Replay("log.a", start), "1")
	Equal(t, "revoking", a.Revoke(engine.Revocation{User: "alice", At: 1}), nil)
	track(t, b, "1")
	leaver := track(t, a, "2")
	Eventually(t, "presence", watcher.Present, []string{"1", "2"})
	leaver.Close()
	a.Close()
	Eventually(t, "presence", watcher.Present, []string{"1"})
	redis.CLI("PUBLISH", "app:chat", "end")
	watcher.Expect("end")

	var kinds []string
	Eventually(t, "the keys", func() []string {
		kinds = nil
		for key := range strings.FieldsSeq(redis.CLI("-n", "2", "KEYS", "*")) {
			if redis.CLI("-n", "2", "PTTL", key) == "-1" {
				t.Fatalf("%s never expires", key)
			}
			kind := strings.TrimPrefix(key, "app:__sluice__:1:")
			if kind != "lost" { // there if the leaver was too slow to say so
				kinds = append(kinds, strings.TrimRight(kind, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"+nodeMark))
			}
		}
		slices.Sort(kinds)
		return kinds
	}, []string{"keeper", "keepers", "kept", "kept:ages", "kept:deadlines", "kept:names", "kept:sizes",
		"nodes", "presence:chat", "revoked", "roster:", "stream:log.a", "stream:value.a"})
	Equal(t, "what the ACL refused", redis.CLI("ACL", "LOG"), "")
}

func TestExpiredChannelsFreeAllTheyHeld(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{Rules: []engine.Rule{{Match: "*", Keep: 5, TTL: time.Second}}})
	epoch := redis.CLI("HGET", own+"kept", "epoch")
	for i := range 600 {
		n.Say(strconv.Itoa(i), "x")
	}
	Eventually(t, "keys", func() string { return redis.CLI("KEYS", "*:stream:*") + redis.CLI("KEYS", "*:kept:*") }, "")
	n.Cursor("a")
	Equal(t, "memory and epoch", redis.CLI("HMGET", own+"kept", "memory", "epoch"), "0\n"+epoch)
}

func TestACLRefusalsAreForbidden(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	redis.CLI("ACL", "SETUSER", "default", "resetchannels", "&*__sluice__:*", "&*:open", "&*:narrowed")
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{Rules: Rules.Rules[1:]})
	c, narrowed := n.Follow("open", Plain), n.Follow("narrowed", Plain)
	for _, name := range []string{"closed", "o*"} {
		_, err := c.Try(Name(name), Plain)
		Equal(t, "subscribing to "+name, fmt.Sprint(err), "forbidden: Redis's ACL does not allow it")
	}
	for i, result := range n.Try(Message("closed", "x"), Message("log.closed", "x"), Message("open", "1")) {
		Equal(t, fmt.Sprint("message ", i, " is forbidden"), errors.Is(result.Err, engine.ErrForbidden), i < 2)
	}
	c.Expect("1")
	Equal(t, "what was stored", redis.CLI("KEYS", "*stream*"), "")

	// Redis closes a connection whose subscriptions it no longer allows.
	redis.CLI("ACL", "SETUSER", "default", "resetchannels", "&*__sluice__:*", "&*:open")
	waitGaps(t, narrowed, 1)
	n.Say("open", "2")
	c.Expect("1", "2")
	redis.CLI("ACL", "SETUSER", "default", "&*:narrowed")
	waitGaps(t, narrowed, 2)
	n.Say("narrowed", "back")
	narrowed.Expect("back")
}

func TestConsumerGroupReadsTheStream(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, stream := join(t, redis.URL), own+"stream:log.orders"
	start := n.Cursor("log.orders")
	redis.CLI("XGROUP", "CREATE", stream, "billing", "0", "MKSTREAM")
	n.Send(engine.Message{Channel: "log.orders", Data: []byte("first"), From: "alice"}, Message("log.orders", "second"))

	read := func(from string) []string {
		return strings.Split(redis.CLI("XREADGROUP", "GROUP", "billing", "worker", "COUNT", "1", "STREAMS", stream, from), "\n")[1:]
	}
	first := read(">")
	Equal(t, "the first entry", first[1:7], []string{"data", "first", "from", "alice", "via", "sluice"})
	Equal(t, "the second", read(">")[2], "second")
	Equal(t, "acknowledged", redis.CLI("XACK", stream, "billing", first[0]), "1")
	Equal(t, "what is pending", read("0")[2], "second")
	Equal(t, "the stream never expires", redis.CLI("PTTL", stream) == "-1", false)
	Equal(t, "a browser's replay", n.Replay("log.orders", start), "first second")
}

func TestDamageGivesNoSilentHole(t *testing.T) {
	t.Parallel()
	stream := own + "stream:log.a"
	remove := func(index int) func(*redistest.Server) {
		return func(redis *redistest.Server) {
			redis.CLI("EVAL", "redis.call('XDEL', KEYS[1], redis.call('XRANGE', KEYS[1], '-', '+')[ARGV[1] + 1][1])", "1", stream, strconv.Itoa(index))
		}
	}
	run := func(args ...string) func(*redistest.Server) {
		return func(redis *redistest.Server) { redis.CLI(args...) }
	}
	for name, damage := range map[string]func(*redistest.Server){
		"the first entry deleted": remove(0),
		"a middle entry deleted":  remove(1),
		"the last entry deleted":  remove(2),
		"the stream trimmed":      run("XTRIM", stream, "MAXLEN", "1"),
		"the stream evicted":      run("DEL", stream),
		"and an index with it":    run("DEL", stream, own+"kept:ages"),
		"and the whole index":     run("DEL", stream, own+"kept:ages", own+"kept:names", own+"kept:deadlines", own+"kept:sizes"),
		"and the counters":        run("DEL", stream, own+"kept"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			n := join(t, redis.URL)
			start := n.Cursor("log.a")
			n.Say("log.a", "1", "2", "3")
			damage(redis)
			Equal(t, "at once", n.Replay("log.a", start), Lost)
			later := n.Cursor("log.a")
			n.Say("log.a", "4")
			Equal(t, "after another message", n.Replay("log.a", start), Lost)
			Equal(t, "from after the damage", n.Replay("log.a", later), "4")
		})
	}
}

// Setting the counter an hour ahead is what Redis's clock stepping back an hour looks like.
func TestClockSteppingBack(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{Rules: []engine.Rule{{Match: "*", Keep: 9, TTL: 2 * time.Hour}}})
	start := n.Cursor("a")
	n.Say("a", "1")
	redis.CLI("HSET", own+"kept", "seq", decimal(time.Now().Add(time.Hour).UnixMicro()))
	ahead := n.Cursor("a")
	n.Say("a", "2")
	Equal(t, "from before", n.Replay("a", start), "1 2")
	Equal(t, "from the future", n.Replay("a", ahead), "2")

	redis.CLI("DEL", own+"kept")
	anew := n.Cursor("a")
	n.Say("a", "3")
	Equal(t, "once the counter is lost too", n.Replay("a", ahead), Lost)
	Equal(t, "from then on", n.Replay("a", anew), "3")
}

func TestScriptFlushLosesNothing(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	c := n.Follow("log.a", Plain)
	redis.CLI("SCRIPT", "FLUSH")
	n.Say("log.a", "1", "2")
	redis.CLI("SCRIPT", "FLUSH")
	n.Follow("log.a", Latest).Expect("2")
	c.Expect("1", "2")
}

func TestFullRedisRefusesOnlyKeptMessages(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a, b := join(t, redis.URL), join(t, redis.URL)
	c, start := b.Follow("*", Plain), a.Connect().Follow("log.a", Plain).Cursor
	redis.CLI("CONFIG", "SET", "maxmemory", "1")
	leases := func() string { return redis.CLI("ZRANGE", own+"nodes", "0", "0", "WITHSCORES") }
	before := leases()
	Eventually(t, "heartbeats go on", func() bool { return leases() != before }, true)
	results := a.Try(Message("log.a", "kept"), Message("chat", "passing"))
	Equal(t, "the errors", fmt.Sprint(results[0].Err, ", ", results[1].Err), "unavailable: Redis is out of memory, <nil>")
	c.Expect("passing")
	Equal(t, "the replay", a.Replay("log.a", start), "")
}
