//go:build unix

package gateway_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

const manyRooms = 1000

// behind puts a node on Redis through the proxy. It keeps the channels that begin with "open.kept".
func behind(proxy *redistest.Proxy, b *roomsBackend) func(*options) {
	return func(o *options) {
		b.configure(o)
		o.RedisURL, o.RedisPrefix, o.Channels = proxy.URL, "app:", []gateway.Rule{{Match: "open.kept*", Keep: 100}}
	}
}

// A proxiedNode is one whose requests to Redis are counted.
type proxiedNode struct {
	*node
	backend *roomsBackend
	redis   *redistest.Server
	proxy   *redistest.Proxy
}

func startProxied(t *testing.T) *proxiedNode {
	t.Parallel()
	n := &proxiedNode{backend: newRoomsBackend(t), redis: redistest.Start(t)}
	n.proxy = n.redis.Proxy(nil)
	n.node = startNode(t, gt.Polled, behind(n.proxy, n.backend))
	n.AwaitMetric("sluice_engine_up", 1)
	t.Cleanup(func() { n.reload(func(o *options) { o.AuthorizeURL = "" }) }) // the answers would outlast the test
	return n
}

// inFewRequests allows for the heartbeats and pings that go on meanwhile.
func (n *proxiedNode) inFewRequests(most int, run func()) {
	n.t.Helper()
	before, start := n.proxy.Requests(), time.Now()
	run()
	if got := n.proxy.Requests() - before; got > most+int(20*(1+time.Since(start).Seconds())) {
		n.t.Errorf("%d requests went to Redis in %v, want about %d at most", got, time.Since(start), most)
	}
}

func (n *proxiedNode) awaitSubscribedInRedis(count int) {
	n.t.Helper()
	gt.Await(n.t, fmt.Sprint(count, " subscriptions in Redis"), func() bool {
		return strings.Count(n.redis.CLI("PUBSUB", "CHANNELS", "app:*"), "open.") == count
	})
}

// cursorsOf subscribes to so many channels, and returns a frame that resumes them.
func cursorsOf(s *gt.Server, prefix string, count int) (frame string) {
	c, commands := s.Login(gt.User("earlier", "*"), gt.Batch), make([]string, count)
	defer c.Close()
	c.Send("%s", arrayOf(count, `{"id":#,"type":"subscribe","channel":"`+prefix+`#"}`))
	for i := range commands {
		commands[i] = fmt.Sprintf(`{"id":%d,"type":"subscribe","channel":"%s%[1]d","since":%[3]q}`, i, prefix, c.Expect(`{"type":"ok"}`).Get("cursor").Str)
	}
	return "[" + strings.Join(commands, ",") + "]"
}

func TestAFramesSubscribesShareRoundTrips(t *testing.T) {
	for name, prefix := range map[string]string{"plain": "open.", "kept": "open.kept."} {
		t.Run(name, func(t *testing.T) {
			n := startProxied(t)
			c := n.Login(gt.User("alice"), gt.Batch)
			for i := 0; i < manyRooms; i += 10 {
				n.backend.set("alice", fmt.Sprint(prefix, i), "")
			}
			n.inFewRequests(20, func() {
				c.Send("%s", arrayOf(manyRooms, `{"id":#,"type":"subscribe","channel":"`+prefix+`#"}`))
				for i := range manyRooms {
					if i%10 == 0 {
						c.Expect(fmt.Sprintf(`{"id":%d,"code":"forbidden"}`, i))
					} else if ok := c.Expect(fmt.Sprintf(`{"id":%d,"count":%d}`, i, i-i/10)); ok.Get("cursor").Exists() != (name == "kept") {
						t.Fatalf("the reply is %s", ok.Raw)
					}
				}
			})
			n.awaitSubscribedInRedis(manyRooms * 9 / 10)
			if stats := n.redis.CLI("INFO", "commandstats"); strings.Contains(stats, "cmdstat_unsubscribe") {
				t.Errorf("a channel that was refused has reached Redis:\n%s", stats)
			}
			n.publish(prefix+"999", "1")
			c.Expect(`{"data":1}`)
			c.Close()
			n.awaitSubscribedInRedis(0)
		})
	}
}

func TestAFramesReplaysShareRoundTrips(t *testing.T) {
	n := startProxied(t)
	frame := cursorsOf(n.Server, "open.kept.", manyRooms)
	n.awaitSubscribedInRedis(0)
	n.call("POST /api/publish", gt.Backend(), arrayOf(manyRooms/2, `{"channel":"open.kept.#","data":#}`), http.StatusOK, "")
	const long, trimmed, large, plain = 600, 601, 602, 603
	for channel, count := range map[int]int{long: 50, trimmed: 101} {
		n.call("POST /api/publish", gt.Backend(), arrayOf(count, fmt.Sprintf(`{"channel":"open.kept.%d","data":#}`, channel)), http.StatusOK, "")
	}
	n.publish(fmt.Sprint("open.kept.", large), "%s", padding(100<<10))
	n.redis.CLI("PUBLISH", fmt.Sprint("app:open.kept.", plain), "1")
	c := n.Login(gt.User("alice"), gt.Batch)
	n.inFewRequests(40, func() {
		c.Send("%s", frame)
		for i := range manyRooms {
			ok := c.Expect(fmt.Sprintf(`{"id":%d,"recovered":%t}`, i, i != trimmed && i != plain))
			want := map[int]int{long: 50, large: 1}[i]
			if i < manyRooms/2 {
				want = 1
			}
			if int(ok.Get("replayed").Int()) != want {
				t.Fatalf("got %s, want %d replayed", ok.Raw, want)
			}
			for range want {
				c.Expect(fmt.Sprintf(`{"type":"message","channel":"open.kept.%d"}`, i))
			}
		}
	})
	c.Quiet()
}

func TestTheRedisPortAndSSEShareRoundTripsToo(t *testing.T) {
	n := startProxied(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = n.ServeRESP(listener) }()
	peer, command, query := dialRedisPeer(t, &redistest.Server{Addr: listener.Addr().String()}), []string{"subscribe"}, ""
	for i := range manyRooms {
		command, query = append(command, fmt.Sprint("open.kept.", i)), fmt.Sprint(query, "&channel=open.sse.", i)
	}
	peer.send("auth", gt.User("alice"))
	peer.read()
	n.inFewRequests(20, func() {
		peer.send(command...)
		for _, channel := range command[1:] {
			if got := peer.read(); got[1] != channel {
				t.Fatalf("got %v, want %s", got, channel)
			}
		}
	})
	n.inFewRequests(20, func() {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, n.URL+"/sse?"+query, nil)
		request.Header.Set("Authorization", "Bearer "+gt.User("bob"))
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if got := n.Metric("sluice_subscriptions"); response.StatusCode != http.StatusOK || got != 2*manyRooms {
			t.Fatalf("got status %d and %v subscriptions", response.StatusCode, got)
		}
	})
	peer.conn.Close()
	n.awaitSubscribedInRedis(0)
}

func TestNothingIsPrefetchedBeyondMaxSubscriptions(t *testing.T) {
	n := startProxied(t)
	n.reload(func(o *options) { o.MaxSubscriptions = 20 })
	c := n.Login(gt.User("alice", "*"))
	c.Send("%s", arrayOf(50, `{"id":#,"type":"subscribe","channel":"open.#"}`))
	if ok := countOK(t, c, 50, "too_many"); ok != 20 {
		t.Fatalf("%d rooms were joined", ok)
	}
	n.awaitSubscribedInRedis(20)
	if stats := n.redis.CLI("INFO", "commandstats"); strings.Contains(stats, "cmdstat_unsubscribe") {
		t.Errorf("a channel that was refused has reached Redis:\n%s", stats)
	}
}

func TestARefusedFrameLeavesNothingInRedis(t *testing.T) {
	n := startProxied(t)
	c := n.Login(gt.User("alice", "*"))
	c.Send(`[{"type":"subscribe","channel":"open.first"},%s`, arrayOf(50, `{"id":#,"type":"subscribe","channel":"open.#","presence":true,"history":-1}`)[1:])
	if ok := countOK(t, c, 50, "bad_request"); ok != 0 {
		t.Fatalf("%d rooms were joined", ok)
	}
	n.awaitSubscribedInRedis(1)
}

func TestASessionThatIsClosedWithinAFrameLeavesNothingInRedis(t *testing.T) {
	n := startProxied(t)
	c := n.Login(gt.User("alice", "open.*"))
	asked, release := n.backend.holdNext()
	c.Send(`[{"type":"subscribe","channel":"open.first"},{"type":"track","channel":"private","state":1},%s`,
		arrayOf(50, `{"type":"subscribe","channel":"open.#","presence":true}`)[1:])
	<-asked
	n.awaitSubscribedInRedis(101)
	n.call("DELETE /api/sessions/"+c.Session, gt.Admin(), "", http.StatusNoContent, "")
	release()
	n.awaitSubscribedInRedis(0)
}

// The time runs until the last reply, and the last list or history. It includes the backend's, which answers at once.
func BenchmarkRoomsWithRedisOneMillisecondAway(b *testing.B) {
	for _, kind := range []struct {
		name, prefix, options string
		rooms, events         int
	}{
		{"plain", "open.", "", 1000, 1000},
		{"kept", "open.kept.", "", 1000, 1000},
		{"since", "open.kept.", "", 1000, 1000},
		{"missed", "open.kept.", "", 1000, 2000},
		{"presence", "open.", `,"presence":true`, 1000, 2000},
		{"history", "open.kept.", `,"history":10,"synced":true`, 100, 200},
		{"latest", "open.kept.", `,"latest":true,"synced":true`, 100, 200},
		{"track", "open.", `},{"id":0,"type":"track","channel":"PREFIX#","state":1`, 100, 200},
	} {
		b.Run(fmt.Sprint(kind.name, "/", kind.rooms), func(b *testing.B) {
			o, proxy := gt.Options(), redistest.Start(b).Proxy(nil)
			behind(proxy, newRoomsBackend(b))(&o)
			s, users, requests := gt.Start(b, gt.Polled, o), 0, 0
			s.AwaitMetric("sluice_engine_up", 1)
			for b.Loop() {
				b.StopTimer()
				users++
				proxy.Delay(0)
				prefix := fmt.Sprint(kind.prefix, users, ".")
				frame := arrayOf(kind.rooms, `{"id":#,"type":"subscribe","channel":"`+prefix+`#"`+strings.ReplaceAll(kind.options, "PREFIX", prefix)+`}`)
				if kind.name == "since" || kind.name == "missed" {
					frame = cursorsOf(s, prefix, kind.rooms)
				}
				s.AwaitMetric("sluice_subscriptions", 0)
				if kind.name == "missed" {
					s.Do(http.MethodPost, "/api/publish", gt.Backend(), arrayOf(kind.rooms, `{"channel":"`+prefix+`#","data":#}`))
				}
				c := s.Login(gt.User(fmt.Sprint("user", users)), gt.Batch)
				c.OK(`"type":"subscribe","channel":"open.first.%d"`, users) // behind the last round's unsubscribes
				c.OK(`"type":"unsubscribe"`)
				proxy.Delay(time.Millisecond)
				requests -= proxy.Requests()
				b.StartTimer()
				c.Send("%s", frame)
				for range kind.events {
					if event := c.Next(); event.Get("type").Str == "error" {
						b.Fatal(event.Raw)
					}
				}
				requests += proxy.Requests()
				c.Close()
			}
			b.ReportMetric(float64(requests)/float64(users), "requests/op")
		})
	}
}
