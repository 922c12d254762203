//go:build unix

package gateway_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/tidwall/gjson"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

const leases = "app:__sluice__:1:nodes"

// lenient lets a test hold many clients, and not read from them.
func lenient(o *options) { o.ClientRateLimit, o.MaxUserConnections, o.Heartbeat = 0, 0, 0 }

func startMember(t *testing.T, redisURL string) *node {
	n := startNode(t, gt.Polled, func(o *options) {
		lenient(o)
		o.RedisURL, o.RedisPrefix = redisURL, "app:"
	})
	n.AwaitMetric("sluice_engine_up", 1)
	return n
}

// onDeployments runs a test on one node, which is then both near and far, and on two.
func onDeployments(t *testing.T, test func(t *testing.T, near, far *node)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		n := startNode(t, gt.Polled, lenient)
		test(t, n, n)
	})
	t.Run("two", func(t *testing.T) {
		redis := redistest.Start(t)
		test(t, startMember(t, redis.URL), startMember(t, redis.URL))
	})
}

func (n *node) id() string { return n.get("/api/stats").Get("id").Str }

// await repeats a request until it has the status and the JSON, since a busy machine can keep a node from answering in time.
func (n *node) await(route string, status int, want string) gjson.Result {
	n.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	var got gt.Response
	for deadline := time.Now().Add(gt.Patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if got = n.Do(method, path, gt.Admin(), ""); got.Status == status && gt.Matches(got.Body, want) {
			return gjson.Parse(got.Body)
		}
	}
	n.t.Fatalf("%s: got %d %.1000s, want %d %s", route, got.Status, got.Body, status, want)
	return gjson.Result{}
}

// whole returns an answer that lacks no node.
func (n *node) whole(path string) gjson.Result {
	n.t.Helper()
	return n.await("GET "+path, http.StatusOK, `{"partial":null,"unanswered":null}`)
}

// walk follows next, and returns one field of every item, and the size of each page.
func (n *node) walk(path, field string) (values []string, sizes []int) {
	n.t.Helper()
	for after := ""; sizes == nil || after != ""; {
		page := n.whole(path + "&after=" + after)
		values, sizes = append(values, texts(page.Get("items.#."+field))...), append(sizes, len(page.Get("items").Array()))
		after = page.Get("next").Str
	}
	return values, sizes
}

func texts(list gjson.Result) (values []string) {
	for _, value := range list.Array() {
		values = append(values, value.String())
	}
	return values
}

func sorted(values ...string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func wantList[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %.400s, want %.400s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestAnyNodeShowsAndClosesAnySession(t *testing.T) {
	onDeployments(t, func(t *testing.T, near, far *node) {
		nodes := near.whole("/api/nodes")
		wantList(t, "the nodes", texts(nodes.Get("items.#.id")), sorted(near.id(), far.id())...)
		if !gt.Matches(nodes.Raw, `{"self":"`+near.id()+`"}`) || !gt.Matches(nodes.Get("items.0").Raw, `{"state":"ready","limitsEdited":false,"clientMemory":0}`) ||
			nodes.Get("items.0.startedAt").Time().After(nodes.Get("items.0.now").Time()) {
			t.Errorf("the nodes are %s", nodes.Raw)
		}

		expiry := time.Now().Add(time.Hour).Unix()
		token := gt.Sign(gt.Secret, gt.Claims{"sub": "alice", "exp": expiry, "sluice": gt.Claims{"subscribe": []string{"*"}, "publish": []string{"*"}}})
		here, there, bob := near.join(token, "room.1"), far.join(token, "room.2", "room.1"), far.join(gt.User("bob", "*"), "room.1")
		there.OK(`"type":"psubscribe","pattern":"room.1"`)
		there.OK(`"type":"track","channel":"room.2","key":"a","state":1`)
		there.OK(`"type":"track","channel":"room.2","key":"b","state":1`)

		wantList(t, "alice's", texts(near.whole("/api/sessions?user=alice").Get("items.#.id")), sorted(here.Session, there.Session)...)
		ids, sizes := near.walk("/api/sessions?node=all&limit=2", "id")
		wantList(t, "everyone's", ids, sorted(here.Session, there.Session, bob.Session)...)
		wantList(t, "the pages", sizes, 2, 1)
		near.await("GET /api/sessions?user=bob&node="+far.id(), http.StatusOK, `{"items":[{"user":"bob","node":"`+far.id()+`"}]}`)
		near.await("GET /api/channels?node=all&limit=2", http.StatusOK, `{"items":[{"channel":"room.1","subscribers":3},{"pattern":"room.1","subscribers":1}]}`)
		near.await("GET /api/channels?node=all&match=*2", http.StatusOK, `{"items":[{"channel":"room.2","subscribers":1}],"next":null}`)
		if near != far {
			near.call("GET /api/sessions", gt.Admin(), "", http.StatusOK, `{"items":[{"id":"`+here.Session+`"}]}`)
		}

		route := "/api/sessions/" + there.Session
		detail := near.await("GET "+route, http.StatusOK,
			`{"user":"alice","node":"`+far.id()+`","channels":["room.1","room.2"],"patterns":["room.1"],"tracking":["room.2"],"refusals":[]}`)
		if got := detail.Get("expiresAt").Time().Unix(); got != expiry {
			t.Errorf("it expires at %d, want %d", got, expiry)
		}
		gt.Await(t, "an answer", func() bool {
			return near.Do(http.MethodDelete, route, gt.Admin(), "").Status != http.StatusServiceUnavailable
		})
		there.ExpectClose(4003)
		near.await("GET "+route, http.StatusNotFound, coded("not_found"))
		near.await("DELETE "+route, http.StatusNotFound, coded("not_found"))
	})
}

func TestLimitsChangeOnTheNamedNode(t *testing.T) {
	onDeployments(t, func(t *testing.T, near, far *node) {
		route := "/api/limits?node=" + far.id()
		patch := func(body string) (got gt.Response) {
			gt.Await(t, "an answer", func() bool {
				got = near.Do(http.MethodPatch, route, gt.Admin(), body)
				return got.Status != http.StatusServiceUnavailable
			})
			return got
		}
		wantStatus(t, "a change", patch(`{"maxmemory-clients":"77mb"}`).Status, http.StatusOK)
		if got := patch(`{"maxmemory-clients":"much"}`); got.Status != http.StatusBadRequest || !strings.Contains(got.Body, "maxmemory-clients") {
			t.Errorf("a bad value got %d %s", got.Status, got.Body)
		}
		near.await("GET "+route, http.StatusOK, `{"maxmemory-clients":"77mb"}`)
		edited := func(n *node) bool { return n.get("/api/stats").Get("limitsEdited").Bool() }
		wantList(t, "edited, far and near", []bool{edited(far), edited(near)}, true, near == far)
		far.reload(func(*options) {})
		wantList(t, "edited after a reload", []bool{edited(far)}, false)
	})
}

func TestAdminRoutesRefuseBadInput(t *testing.T) {
	onDeployments(t, func(_ *testing.T, near, _ *node) {
		for _, path := range []string{"sessions?user=", "sessions?user=%ff", "sessions?node=all&after=!", "limits?node=all", "why?user=a", "why?channel=a"} {
			near.await("GET /api/"+path, http.StatusBadRequest, coded("bad_request"))
		}
		for _, path := range []string{"sessions?node=NOBODY", "channels?node=%ff", "limits?node=NOBODY", "sessions/%ff"} {
			near.await("GET /api/"+path, http.StatusNotFound, coded("not_found"))
		}
		for _, path := range []string{"nodes", "sessions/a", "sessions?user=a", "why?user=a&channel=a"} {
			near.call("GET /api/"+path, gt.Backend(), "", http.StatusForbidden, coded("forbidden"))
		}
	})
}

func TestAnswersLargerThanAMessageComeWhole(t *testing.T) {
	onDeployments(t, func(t *testing.T, near, far *node) {
		c := far.join(gt.User("alice", "*"))
		var names []string
		for i := range 1000 {
			names = append(names, fmt.Sprintf("%04d", i)+strings.Repeat("\x01", 508))
			c.OK(`"type":"subscribe","channel":"%04d%s"`, i, strings.Repeat(`\u0001`, 508))
		}
		wantList(t, "the session's channels", texts(near.whole("/api/sessions/"+c.Session).Get("channels")), names...)
		near.join(gt.User("bob", "*"), "0500", "z")
		listed, sizes := near.walk("/api/channels?node=all&limit=1000", "channel")
		wantList(t, "all channels", listed, sorted(append(names, "0500", "z")...)...)
		wantList(t, "the pages", sizes, 1000, 2)

		user, ids := strings.Repeat("<", 256), []string{}
		for range 200 {
			ids = append(ids, far.join(gt.User(user)).Session)
		}
		wantList(t, "the user's sessions", texts(near.whole("/api/sessions?limit=1000&user="+url.QueryEscape(user)).Get("items.#.id")), sorted(ids...)...)
		wantList(t, "those explained", sorted(texts(near.whole("/api/why?channel=a&user="+url.QueryEscape(user)).Get("sessions.#.id"))...), sorted(ids...)...)
	})
}

// lease stands in for a node that holds one for an hour.
func lease(redis *redistest.Server, connection string) {
	redis.CLI("ZADD", leases, fmt.Sprint(time.Now().Add(time.Hour).UnixMicro()), connection)
}

func TestNodesThatDoNotAnswerAreNamed(t *testing.T) {
	t.Parallel()
	for name, silent := range map[string]struct {
		connection, id, words string
		listens               bool
	}{
		"hung":     {"HUNGAAAAAAAA0AAAAAAAAAAAAA", "HUNGAAAAAAAA", "the node does not answer", true},
		"crashed":  {"GONEAAAAAAAA0AAAAAAAAAAAAA", "GONEAAAAAAAA", "the node has stopped, or is cut off from Redis", false},
		"released": {"OLDAAAAAAAAAAAAAAAAAAAAAAA", "OLDAAAAAAAAAAAAAAAAAAAAAAA", "the node runs an earlier version of Sluice, which only answers for itself", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			near, far := startMember(t, redis.URL), startMember(t, redis.URL)
			if lease(redis, silent.connection); silent.listens {
				deaf := dialRedisPeer(t, redis)
				deaf.send("subscribe", "app:__sluice__:1:node:"+silent.id)
				deaf.read()
			}
			alice := far.join(gt.User("alice", "*"), "room.1")

			lacking := `"partial":true,"unanswered":["` + silent.id + `"]`
			items := map[string]string{near.id(): `{"sessions":0}`, far.id(): `{"sessions":1}`, silent.id: fmt.Sprintf(`{"id":%q,"error":%q}`, silent.id, silent.words)}
			ids := sorted(near.id(), far.id(), silent.id)
			near.await("GET /api/nodes", http.StatusOK, fmt.Sprintf(`{%s,"items":[%s,%s,%s]}`, lacking, items[ids[0]], items[ids[1]], items[ids[2]]))
			near.await("GET /api/sessions?user=alice", http.StatusOK, `{`+lacking+`,"items":[{"user":"alice"}]}`)
			near.await("GET /api/channels?node="+silent.id, http.StatusOK, `{`+lacking+`,"items":[]}`)
			near.await("GET /api/sessions/"+alice.Session, http.StatusOK, `{"user":"alice"}`)
			near.await("GET /api/sessions/other", http.StatusServiceUnavailable, `{"message":"the session may be on a node that did not answer: `+silent.id+`"}`)
			near.await("GET /api/limits?node="+silent.id, http.StatusServiceUnavailable, coded("unavailable"))
			if name != "hung" { // which takes three seconds
				near.await("DELETE /api/sessions/other", http.StatusServiceUnavailable, coded("unavailable"))
			}
		})
	}
}

func TestANodeWhoseLeaseHasLapsedIsNamedAsLost(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	near := startMember(t, redis.URL)
	near.await("GET /api/nodes", http.StatusOK, `{"partial":null,"lost":null}`)

	const id = "HUNGAAAAAAAA"
	redis.CLI("ZADD", leases, fmt.Sprint(time.Now().Add(-time.Minute).UnixMicro()), id+"0AAAAAAAAAAAAA")
	gt.Await(t, "the node to be named, with the end of its lease", func() bool {
		nodes := near.whole("/api/nodes")
		lost := nodes.Get("lost." + id)
		return lost.Exists() && time.Since(lost.Time()) > 59*time.Second && nodes.Get("items.#").Int() == 1
	})

	lease(redis, id+"0BBBBBBBBBBBBB") // it has come back, on a new connection
	near.await("GET /api/nodes", http.StatusOK, `{"unanswered":["`+id+`"],"lost":null}`)
}

// answerAlways stands in for a node that gives one answer to every question.
func answerAlways(t *testing.T, redis *redistest.Server, id, answer string) {
	const channelOf = "app:__sluice__:1:node:"
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{redis.Addr}, DisableCache: true})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() { client.Close(); running.Wait() })
	running.Go(func() {
		_ = client.Receive(t.Context(), client.B().Subscribe().Channel(channelOf+id).Build(), func(m rueidis.PubSubMessage) {
			words := strings.Fields(m.Message) // ask, the asker and a number
			running.Go(func() {
				client.Do(t.Context(), client.B().Publish().Channel(channelOf+words[1]).Message("answer "+words[2]+" "+answer).Build())
			})
		})
	})
	lease(redis, id+"0AAAAAAAAAAAAA")
}

func TestAnAnswerThatLacksSomethingCountsAsNone(t *testing.T) {
	t.Parallel()
	const id, unreadable = "ODDAAAAAAAAA", "the node's answer cannot be read"
	for name, rows := range map[string]string{"no row": `[]`, "an empty row": `[{}]`, "no object": `[{"key":"IQ==","value":1}]`} {
		t.Run(name, func(t *testing.T) {
			redis := redistest.Start(t)
			n := startMember(t, redis.URL)
			answerAlways(t, redis, id, `{"answer":{"rows":`+rows+`}}`)
			n.await("GET /api/limits?node="+id, http.StatusServiceUnavailable, `{"message":"`+unreadable+`"}`)
			n.await("GET /api/sessions/any", http.StatusServiceUnavailable, coded("unavailable"))
			lacking := `{"unanswered":["` + id + `"]}`
			if n.await("GET /api/nodes", http.StatusOK, lacking); rows != `[]` {
				n.await("GET /api/why?user=alice&channel=room", http.StatusOK, lacking)
				n.await("GET /api/sessions?user=alice", http.StatusOK, lacking)
			}
		})
	}
}

func TestANodeWithoutRedisAnswersForItself(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	near, far := startMember(t, redis.URL), startMember(t, redis.URL)
	here, there := near.join(gt.User("alice")), far.join(gt.User("alice"))
	ids := sorted(near.id(), far.id())

	redis.Freeze()
	near.await("GET /api/nodes", http.StatusOK, `{"partial":true,"items":[{"id":"`+near.id()+`"}]}`)
	redis.Kill()
	near.await("GET /api/nodes", http.StatusOK, `{"partial":true,"items":[{"state":"unavailable"}]}`)
	near.await("GET /api/sessions?user=alice", http.StatusOK, `{"partial":true,"items":[{"id":"`+here.Session+`"}]}`)
	near.await("GET /api/sessions?node="+far.id(), http.StatusOK, `{"unanswered":["`+far.id()+`"],"items":[]}`)
	near.await("GET /api/sessions/"+here.Session, http.StatusOK, `{"user":"alice"}`)
	near.await("GET /api/sessions/"+there.Session, http.StatusServiceUnavailable, coded("unavailable"))

	redis.Restart()
	near.await("GET /api/nodes", http.StatusOK, fmt.Sprintf(`{"partial":null,"items":[{"id":%q},{"id":%q}]}`, ids[0], ids[1]))
}

func TestClientsCanNeitherAskNorOverhearNodes(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	near, far := startMember(t, redis.URL), startMember(t, redis.URL)
	victim, eve := far.join(gt.User("alice")), far.join(gt.Admin())
	eve.OK(`"type":"psubscribe","pattern":"*"`)
	own := "__sluice__:1:node:" + far.id()
	eve.Refused("forbidden", `"type":"subscribe","channel":%q`, own)
	eve.Refused("forbidden", `"type":"publish","channel":%q,"data":%q`, own, `ask X 1 admin {"kind":"close","session":"`+victim.Session+`"}`)
	near.whole("/api/sessions?node=all")
	near.publish("marker", "1")
	eve.Expect(`{"channel":"marker"}`)
	victim.Quiet()
}

func TestNodesFindEachOtherOverARedisCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	near, far := startMember(t, cluster.Servers[0].URL), startMember(t, cluster.Servers[1].URL)
	alice := far.join(gt.User("alice", "*"), "room.1")
	near.await("GET /api/nodes", http.StatusOK, `{"partial":null,"items":[{"state":"ready"},{"state":"ready"}]}`)
	near.await("GET /api/sessions/"+alice.Session, http.StatusOK, `{"node":"`+far.id()+`","channels":["room.1"]}`)
}
