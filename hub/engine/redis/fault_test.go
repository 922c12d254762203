//go:build unix

package redis

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

// A scenario is two nodes under traffic, each with a publisher, readers and someone present.
type scenario struct {
	*testing.T
	nodes   []*Node
	readers []*Client
	log     logtest.Buffer
	cursor  string

	stop     func()
	mu       sync.Mutex
	accepted map[string]bool // "channel number"
	refused  map[string]bool // the channels on which a publish has failed
}

var (
	busyChannels = []string{"chat", "log.busy"} // by the node that publishes there
	revocation   = engine.Revocation{User: "mallory", At: 1000}
)

func newScenario(t *testing.T, options Options) *scenario {
	s := &scenario{T: t, accepted: map[string]bool{}, refused: map[string]bool{}}
	options.Prefix, options.Logger = cmp.Or(options.Prefix, prefix), s.log.Logger()
	for i := range 2 {
		n := Start(t, engineFor(t, options), Rules)
		reader := n.Follow("chat", Presence)
		reader.Follow("log.*", Plain)
		track(t, n, strconv.Itoa(i))
		s.nodes, s.readers = append(s.nodes, n), append(s.readers, reader)
	}
	Equal(t, "revoking", s.nodes[0].Revoke(revocation), nil)
	s.cursor = s.nodes[0].Cursor("log.quiet")
	s.nodes[0].Say("log.quiet", "0")

	var stopped atomic.Bool
	var publishers sync.WaitGroup
	for i, n := range s.nodes {
		publishers.Go(func() {
			for number := 1; !stopped.Load(); number++ {
				s.publish(n, busyChannels[i], number)
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	s.stop = func() {
		stopped.Store(true)
		publishers.Wait()
	}
	t.Cleanup(s.stop)
	s.waitForTraffic()
	return s
}

func (s *scenario) publish(n *Node, channel string, number int) {
	err := n.Try(Message(channel, strconv.Itoa(number)))[0].Err
	if err != nil && !errors.Is(err, engine.ErrUnavailable) {
		s.Errorf("publishing: %v", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.refused[channel] = true
	}
	s.accepted[fmt.Sprint(channel, " ", number)] = err == nil
}

func (s *scenario) waitForTraffic() {
	for _, reader := range s.readers {
		for _, channel := range busyChannels {
			before := reader.Values()[channel]
			Eventually(s, "traffic on "+channel, func() bool { return reader.Values()[channel] != before }, true)
		}
	}
}

// recover checks that everything is back, on the server that is now the primary.
func (s *scenario) recover(options Options) {
	for _, reader := range s.readers {
		Eventually(s, "a gap", func() bool { return len(reader.Events("gap")) > 0 }, true)
	}
	waitReady(s, true, s.nodes...)
	s.waitForTraffic()
	s.stop()
	for _, reader := range s.readers {
		Eventually(s, "presence", reader.Present, []string{"0", "1"})
		s.checkOrder(reader)
	}
	options.Prefix = cmp.Or(options.Prefix, prefix)
	Equal(s, "a new node knows the revocation", Start(s, engineFor(s, options), Rules).Knows(revocation), true)
}

// checkOrder allows a hole in what was accepted only where a gap has come since the message before it.
func (s *scenario) checkOrder(reader *Client) {
	last, gapped := map[string]int{}, map[string]bool{}
	for _, e := range reader.Events("message", "gap") {
		if e.Type == "gap" {
			gapped[busyChannels[0]], gapped[busyChannels[1]] = true, true
			continue
		}
		number, _ := strconv.Atoi(e.Data)
		if number <= last[e.Channel] && e.Channel != "log.quiet" {
			s.Fatalf("%s: %d came after %d", e.Channel, number, last[e.Channel])
		}
		for missed := last[e.Channel] + 1; missed < number && !gapped[e.Channel]; missed++ {
			if s.accepted[fmt.Sprint(e.Channel, " ", missed)] {
				s.Fatalf("%s: %d is missing, with no gap", e.Channel, missed)
			}
		}
		last[e.Channel], gapped[e.Channel] = number, false
	}
}

// within checks what a timer is set to. How late it fires depends on the machine.
func within(t testing.TB, what string, takes, promised time.Duration) {
	t.Helper()
	if takes >= promised {
		t.Errorf("%s takes %v, and the promise is %v", what, takes, promised)
	}
}

func TestRedisIsKilledAndComesBackEmpty(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	s := newScenario(t, Options{URL: redis.URL})
	n, leaver := s.nodes[0], track(t, s.nodes[0], "9")
	redis.Kill()
	waitReady(t, false, s.nodes...)

	_, subscribing := n.Connect().Try(Name("chat"), Plain)
	_, listing := n.Presence("chat")
	offline := engine.Revocation{User: "eve", At: 5}
	for _, err := range []error{n.Try(Message("chat", "x"))[0].Err, subscribing, listing, n.Connect().Track("chat", engine.Entry{}, 0), n.Revoke(offline)} {
		Equal(t, "while Redis is away", err, errDown)
	}
	Equal(t, "a revocation binds its own node", n.Knows(offline), true)
	leaver.Close()
	time.Sleep(maxBackoff) // for attempts to fail, which the log must not show
	Equal(t, "gaps before delivery works", len(s.readers[0].Events("gap")), 0)

	redis.Restart()
	s.recover(Options{URL: redis.URL})
	Eventually(t, "and later the others", func() bool { return s.nodes[1].Knows(offline) }, true)
	Equal(t, "an old cursor", s.nodes[1].Replay("log.quiet", s.cursor), Lost)
	Equal(t, "losses, connections and lines in the log", []int{s.log.Count("lost Redis"), s.log.Count("connected to"), s.log.Count("\n")}, []int{2, 4, 6})
}

func TestRedisRestartsFromAnOlderSave(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	s := newScenario(t, Options{URL: redis.URL})
	s.nodes[0].Say("value.a", "saved")
	viewer, leaver := s.nodes[1].Follow("value.a", Latest), track(t, s.nodes[0], "9")
	viewer.Expect("saved")
	redis.CLI("SAVE")
	leaver.Close()
	s.nodes[0].Say("log.quiet", "lost")
	redis.Restart()
	s.recover(Options{URL: redis.URL})
	Equal(t, "a cursor from before the lost write", s.nodes[1].Replay("log.quiet", s.cursor), Lost)
	viewer.Expect("saved", "saved")
	Equal(t, "a value from before the lost write", opening(t, s.nodes[0], "value.a"), "saved, with a gap")
}

func TestRedisFreezes(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	s := newScenario(t, Options{URL: redis.URL})
	redis.Freeze()
	waitReady(t, false, s.nodes...)
	Eventually(t, "nodes whose publish has failed while Redis is frozen", func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.refused)
	}, len(s.nodes))
	Eventually(t, "nodes that noticed by readTimeout", func() bool { return s.log.Count(fmt.Sprint("no answer for ", readTimeout)) >= len(s.nodes) }, true)
	within(t, "noticing, and failing a publish", readTimeout, 5*time.Second)
	redis.Thaw()
	s.recover(Options{URL: redis.URL})
}

func TestRedisStaysUpButDropsSomething(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"CLIENT KILL TYPE pubsub", "CLIENT KILL TYPE normal", "FLUSHALL"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			s := newScenario(t, Options{URL: redis.URL})
			redis.CLI(strings.Fields(command)...)
			s.recover(Options{URL: redis.URL})
			// Where no node listened for a while, the messages to "chat" might have been anyone's, to any channel.
			if replay := s.nodes[1].Replay("log.quiet", s.cursor); replay != Lost && (replay != "0" || command == "FLUSHALL") {
				t.Errorf("the replay is %q", replay)
			}
		})
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Group){
		"the primary is killed":  func(g *redistest.Group) { g.Outage((*redistest.Server).Kill) },
		"the primary freezes":    func(g *redistest.Group) { g.Outage((*redistest.Server).Freeze) },
		"the primary is swapped": (*redistest.Group).Failover,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := redistest.StartGroup(t, "data-secret", "sentinel-secret")
			// The first Sentinel in the list is away.
			url := strings.Replace(group.URL, group.Sentinel.Addr, "127.0.0.1:"+redistest.FreePort(t), 1) + "&addr=" + group.Sentinel.Addr
			options := Options{URL: url, SentinelPassword: "sentinel-secret"}
			s := newScenario(t, options)
			Eventually(t, "replicated", func() string { return group.Replica.CLI("-a", "data-secret", "EXISTS", own+"stream:log.quiet") }, "1")
			fail(group)
			Eventually(t, "nodes on the new primary", func() bool { return s.log.Count(`connected to Redis" address=`+group.Replica.Addr) >= 2 }, true)
			s.recover(options)
			Equal(t, "a cursor from the old primary", s.nodes[1].Replay("log.quiet", s.cursor), Lost)
			s.nodes[1].Follow("log.quiet", Latest).Expect("0")
			Equal(t, "secrets in the log", s.log.Count("secret"), 0)
		})
	}
}

func TestSentinelThatIsCutOffIsOutvoted(t *testing.T) {
	t.Parallel()
	group := redistest.StartGroup(t, "secret", "")
	cutOff := redistest.StartSentinel(t, group.Primary.Addr) // without the password, it learns of no failover
	url := strings.Replace(group.URL, group.Sentinel.Addr, cutOff.Addr, 1) + "&addr=" + group.Sentinel.Addr
	n := join(t, url)
	reader := n.Follow("chat", Plain)
	group.Outage((*redistest.Server).Kill)
	waitGaps(t, reader, 1)

	group.Sentinel.Kill()
	time.Sleep(3 * pingEvery) // for the node to get answers from the other alone, and not follow it back
	n.Say("chat", "hello")
	reader.Expect("hello")
}

func TestNodeThatMovesLateTellsTheOthers(t *testing.T) {
	t.Parallel()
	group := redistest.StartGroup(t, "", "")
	path := group.Sentinel.Proxy(nil)
	reader, late := join(t, group.URL).Follow("chat", Plain), join(t, path.URL+"?master_set=main")
	release := path.Hold()
	group.Failover()
	waitGaps(t, reader, 1)
	late.Say("chat", "to the old primary")
	release()
	waitGaps(t, reader, 2)
	reader.Expect()
}

func TestDemotedServerIsNotUsed(t *testing.T) {
	t.Parallel()
	redis, other := redistest.Start(t), redistest.Start(t)
	s := newScenario(t, Options{URL: redis.URL})
	host, port, _ := net.SplitHostPort(other.Addr)
	redis.CLI("REPLICAOF", host, port)
	waitReady(t, false, s.nodes...)
	redis.CLI("REPLICAOF", "NO", "ONE")
	s.recover(Options{URL: redis.URL})
}

func TestLostNodesMembersLeaveAndComeBack(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	path := redis.Proxy(nil)
	watcher, lost := join(t, redis.URL).Follow("chat", Presence), join(t, path.URL)
	var states []string
	for range 600 { // more than one heartbeat removes
		track(t, lost, "1")
		states = append(states, "1")
	}
	Eventually(t, "at first", watcher.Present, states)
	release := path.Hold()
	lease := redis.CLI("EVAL", "return redis.call('ZSCORE', KEYS[1], ARGV[1]) - redis.call('TIME')[1] * 1e6", "1", own+"nodes", connectionOf(lost).id)
	left, err := time.ParseDuration(lease + "us")
	Equal(t, "reading its lease", err, nil)
	within(t, "its lease, and the next heartbeat", left+heartbeatEvery, 15*time.Second)
	Eventually(t, "once it is lost", watcher.Present, nil)
	Equal(t, "what is left of them", redis.CLI("KEYS", "*presence*")+redis.CLI("KEYS", "*roster*"), "")
	release()
	Eventually(t, "once it is back", watcher.Present, states)
}

func TestBriefLossDoesNotShowInPresence(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	watcher := join(t, redis.URL).Follow("chat", Presence)
	redis.CLI("ACL", "SETUSER", "flaky", "on", ">password", "~*", "&*", "+@all")
	flaky := join(t, "redis://flaky:password@"+redis.Addr)
	reader := flaky.Follow("chat", Plain)
	track(t, flaky, "1")
	Eventually(t, "at first", watcher.Present, []string{"1"})
	redis.CLI("CLIENT", "KILL", "USER", "flaky")
	waitGaps(t, reader, 1)
	Eventually(t, "leases", func() string { return redis.CLI("ZCARD", own+"nodes") }, "2")
	track(t, flaky, "2")
	Eventually(t, "afterwards", watcher.Present, []string{"1", "2"})
	for _, e := range watcher.Events("presence") {
		Equal(t, "gone", e.Presence.Gone, nil)
	}
}

func TestPresenceKeepsItsOrderWhenWrittenAgain(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	nodes := []*Node{join(t, redis.URL), join(t, redis.URL)}
	var states []string
	for i := range 20 {
		states = append(states, strconv.Itoa(i))
		track(t, nodes[i%2], states[i])
	}
	for _, fault := range []func(){func() { redis.CLI("CLIENT", "KILL", "TYPE", "pubsub") }, redis.Restart} {
		readers := []*Client{nodes[0].Follow("chat", Plain), nodes[1].Follow("chat", Plain)}
		fault()
		waitGaps(t, readers[0], 1)
		waitGaps(t, readers[1], 1)
		Equal(t, "the list", nodes[0].Listed("chat"), states)
	}
}

func TestRevocationsOutliveNodesAndTheirKey(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	first := join(t, redis.URL)
	Equal(t, "revoking", first.Revoke(revocation), nil)
	Equal(t, "revoking up to an earlier time", first.Revoke(engine.Revocation{User: revocation.User, At: 1}), nil)
	first.Close()
	Equal(t, "a later node knows", join(t, redis.URL).Knows(revocation), true)

	redis.CLI("EXPIRE", own+"revoked", "100")
	Eventually(t, "renewed", func() bool { return number(redis.CLI("TTL", own+"revoked")) > 100 }, true)
	redis.CLI("DEL", own+"revoked")
	Eventually(t, "written again", func() string { return redis.CLI("HKEYS", own+"revoked") }, revocation.User)
}

func TestRefusedRevocationIsSentAgain(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a, b := join(t, redis.URL), join(t, redis.URL)
	Equal(t, "an earlier one", a.Revoke(engine.Revocation{User: revocation.User, At: 1}), nil)
	redis.CLI("ACL", "SETUSER", "default", "-evalsha")
	Equal(t, "it fails", a.Revoke(revocation) != nil, true)
	redis.CLI("ACL", "SETUSER", "default", "+evalsha")
	Eventually(t, "the other node knows", func() bool { return b.Knows(revocation) }, true)
}

func TestEvictedEntriesStillLeave(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a, watcher := join(t, redis.URL), join(t, redis.URL).Follow("chat", Presence)
	leaver := track(t, a, "1")
	Eventually(t, "presence", watcher.Present, []string{"1"})
	redis.CLI("DEL", own+"presence:chat")
	leaver.Close()
	track(t, a, "2")
	Eventually(t, "presence", watcher.Present, []string{"2"})
}

func TestStartsWithoutRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	redis.Kill()
	var log logtest.Buffer
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix, Logger: log.Logger()}), Rules)
	Equal(t, "ready", n.Ready(), errDown)
	redis.Restart()
	waitReady(t, true, n)
	redis.CLI("PUBLISH", prefix+"value.a", "1")
	n.Follow("value.a", Latest).Expect("1")
	Equal(t, "complaints", log.Count("cannot use Redis"), 1)
}
