package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

func public(o *options) {
	o.Grants.Anonymous = auth.Grants{Subscribe: []string{"kept.*", "news.*"}}
	o.Channels = []gateway.Rule{{Match: "kept.*", Keep: 5}}
}

func TestSSECarriesTheWebSocketsEvents(t *testing.T) {
	onSites(t, public, func(t *testing.T, n *node, s *site) {
		e := s.open("channel=a&channel=kept.1&channel=a&pattern=b.*&presence", gt.User("alice", "*"), "")
		if h := e.Header; h.Get("Content-Type") != "text/event-stream" || h.Get("X-Accel-Buffering") != "no" || !strings.Contains(h.Get("Cache-Control"), "no-store") {
			t.Errorf("the header is %v", h)
		}
		e.expect(`{"type":"presence","reset":true}`, `{"type":"presence","reset":true}`)
		if listed := n.get("/api/sessions").Get("items.0").Raw; !gt.Matches(listed, `{"id":"`+e.session+`","transport":"sse","user":"alice","subscriptions":3}`) {
			t.Errorf("it is listed as %s", listed)
		}
		if s.embedded {
			time.Sleep(embeddedTimeout + 200*time.Millisecond)
		}
		bob := n.join(gt.User("bob", "*"))
		for _, size := range []int{2, 20 * kb, 300 * kb} {
			broken := "[\r\n\n" + padding(size) + "\r]"
			for _, channel := range []string{"a", "kept.1"} {
				bob.OK(`"type":"publish","channel":%q,"data":%s`, channel, broken)
				e.expect(`{"type":"message","from":"bob","data":[` + padding(size) + `]}`)
			}
			n.publish("b.\nid: 1", "%s", broken)
			e.expect(`{"type":"pmessage","pattern":"b.*","channel":"b.\nid: 1","data":[` + padding(size) + `]}`)
		}
		n.publish("a", "x\r\n\nevent: y\ndata: z")
		e.expect(`{"data":"x\r\n\nevent: y\ndata: z"}`)
		bob.OK(`"type":"track","channel":"a","state":%s`, "{\n\n\"x\":\r1}")
		if state := e.expect(`{"type":"presence"}`).Get("set.0.state.x"); state.Int() != 1 {
			t.Errorf("the state has %s", state.Raw)
		}
		e.Body.Close()
		n.AwaitMetric(`sluice_closes_total{reason="lost"}`, 1)
	})
}

func TestSSEOptions(t *testing.T) {
	n := overHTTP(t, public)
	s := startSite(t, n.Server, http1Server)
	first := s.open("channel=kept.1", "", "").id
	n.publish("kept.1", "1")
	n.publish("kept.1", "2")
	s.open("channel=kept.1&latest=1", "", "").expect(`{"data":2}`)
	s.open("pattern=kept.*&interval=10", "", "").expect(`{"data":2}`)
	s.open("channel=kept.1&snapshot=true&latest=false", "", "").expect(`{"data":2,"snapshot":true}`)
	s.open("channel=kept.1&channel=kept.2&pattern=news.*&since="+first, "", "", "kept.2").expect(`{"data":1}`, `{"data":2}`)
	s.open("channel=kept.1&since=nonsense", "", "", "kept.1")
	n.join(gt.User("bob", "*")).OK(`"type":"track","channel":"news.1","state":1`)
	s.open("channel=news.1&presence="+url.QueryEscape(`{"limit":0}`), "", "").expect(`{"total":1,"set":[]}`)
}

func TestSSEOpensWithAHistory(t *testing.T) {
	const channels, each = 20, 5
	n := overHTTP(t, func(o *options) { public(o); bufferLimit(2*mb, 0, 0)(o) })
	s, query := startSite(t, n.Server, http1Server), "history=5&synced"
	for channel := range channels {
		query += fmt.Sprint("&channel=kept.", channel)
		for i := range each {
			n.publish(fmt.Sprint("kept.", channel), "[%d,%s]", i, padding(feedStep)) // more in all than the hard limit
		}
	}
	e, got := s.open(query, "", ""), map[string]int{}
	atFirst := e.id
	for synced := 0; synced < channels; {
		event := e.expect(`{}`)
		if channel := event.Get("channel").Str; event.Get("type").Str == "synced" && got[channel] == each {
			synced++
		} else {
			expectNumbers(t, got[channel], gt.Event{Result: event})
			got[channel]++
		}
	}

	// One that is cut off before its history gets it again, and one that has had it goes on from there.
	const one = "channel=kept.0&history=1&synced"
	e = s.open(one, "", atFirst, "kept.0")
	e.expect(`{"type":"message"}`, `{"type":"synced"}`)
	n.publish("kept.0", "5")
	n.publish("kept.0", "6")
	s.open(one, "", e.id).expect(`{"data":5}`, `{"data":6}`, `{"type":"synced"}`)
}

func TestSSERefusals(t *testing.T) {
	onSites(t, func(o *options) { public(o); o.MaxSubscriptions, o.MaxUserConnections = 3, 1 }, func(t *testing.T, n *node, s *site) {
		alice := gt.User("alice", "*")
		s.open("channel=a", alice, "")
		for _, c := range []struct {
			query, token string
			status       int
			cause        string
		}{
			{"", "", 400, "name a channel"},
			{"channel=", "", 400, "1 to 512 bytes"},
			{"channel=%ff", "", 400, "not UTF-8"},
			{"channel=%zz", "", 400, `\"channel\" has a %`},
			{"channel=news.1&chanel=b", "", 400, `\"chanel\" is not known`},
			{"channel=news.1&latest=maybe", "", 400, `\"latest\" is true or false`},
			{"channel=news.1&latest&latest", "", 400, "twice"},
			{"channel=news.1&interval=1s", "", 400, `\"interval\" is a whole number`},
			{"channel=news.1&interval=-1", "", 400, `\"interval\" is from 0`},
			{"channel=news.1&presence=" + url.QueryEscape(`{},"type":"publish"`), "", 400, `\"presence\" is`},
			{"pattern=news.*&presence", "", 400, "not on a pattern"},
			{"pattern=news.*&since=x", "", 400, "not on a pattern"},
			{"channel=a&token=" + alice, "", 400, "Authorization"},
			{"channel=a&" + alice, "", 400, "not known"},
			{"channel=news.1&channel=a", "", 403, `\"a\"`},
			{"channel=news.1", "nonsense", 401, "token"},
			{"channel=news.1&channel=news.2&channel=news.3&channel=news.4", "", 429, "max-subscriptions"},
			{"channel=a", alice, 429, "max-user-connections"},
		} {
			e := s.get("/sse?"+c.query, c.token)
			if body := e.rest(); e.StatusCode != c.status || !strings.Contains(body, c.cause) || !strings.HasPrefix(e.Header.Get("Content-Type"), "application/json") {
				t.Errorf("%.80s: got %d %s, want %d and %s", c.query, e.StatusCode, body, c.status, c.cause)
			}
		}
		n.AwaitMetric("sluice_sessions", 1)
		n.AwaitMetric("sluice_subscriptions", 1)
	})
}

func TestSSEFromOtherOrigins(t *testing.T) {
	const page = "https://app.example"
	n := overHTTP(t, func(o *options) { o.AllowedOrigins = []string{page} })
	s := startSite(t, n.Server, http1Server)
	if e := s.get("/sse?channel=a", gt.Backend(), "Origin", page); e.Header.Get("Access-Control-Allow-Origin") != page {
		t.Errorf("the header is %v", e.Header)
	}
	if e := s.get("/sse?channel=a", gt.Backend(), "Origin", "https://other.example"); e.StatusCode != http.StatusForbidden {
		t.Errorf("another origin got %d", e.StatusCode)
	}
	if got := n.Do(http.MethodOptions, "/sse", "", "", "Origin: "+page); !strings.Contains(got.Header.Get("Access-Control-Allow-Headers"), "Last-Event-ID") {
		t.Errorf("the preflight has %v", got.Header)
	}
	n.call("GET /sse?channel=a&token="+gt.Backend(), "", "", http.StatusUnauthorized, coded("unauthorized"))
}

func TestSSEOverHTTP10(t *testing.T) {
	n := overHTTP(t, public)
	socket := n.Connect()
	_ = socket.Write([]byte("GET /sse?channel=news.1 HTTP/1.0\r\n\r\n"))
	n.AwaitMetric("sluice_subscriptions", 1)
	n.publish("news.1", "1")
	go n.Shutdown(context.Background())
	if body := socket.ReadResponse().Body; !strings.HasPrefix(body, "retry: ") || !strings.Contains(body, "\"data\":1}\n\ndata: ") || !strings.HasSuffix(body, "1012}\n\n") {
		t.Errorf("the body is %q", body)
	}
	socket.Close()
}

func TestSSESaysWhenItCannotStream(t *testing.T) {
	n, answer := overHTTP(t, public), httptest.NewRecorder()
	n.ServeHTTP(struct{ http.ResponseWriter }{answer}, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/sse?channel=news.1", nil))
	if answer.Code != http.StatusNotImplemented || !strings.Contains(answer.Body.String(), "Flush") {
		t.Errorf("got %d %s", answer.Code, answer.Body)
	}
}

func TestAReaderThatComesBackGetsWhatItMissedOrAGap(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, n, other *node) {
		s, back := startSite(t, n.Server, http1Server), startSite(t, other.Server, http2Server)
		const all = "channel=kept.1&channel=kept.2&channel=news.1&pattern=kept.*"
		one, several, unkept := s.open("channel=kept.1", "", ""), s.open(all, "", ""), s.open("channel=news.1", "", "")
		oneAtFirst, severalAtFirst := one.id, several.id
		n.publish("kept.2", "1")
		n.publish("kept.1", "2")
		one.expect(`{"data":2}`)
		for range 4 {
			several.expect(`{}`)
		}
		n.publish("kept.1", "3")

		back.open("channel=kept.1", "", oneAtFirst).expect(`{"data":2}`, `{"data":3}`)
		back.open("channel=kept.1&since="+oneAtFirst, "", one.id).expect(`{"data":3}`)
		back.open("channel=news.1", "", unkept.id, "news.1")
		back.open("channel=kept.1&latest", "", one.id, "kept.1").expect(`{"data":3}`)
		back.open(all, "", several.id, "kept.2", "news.1", "kept.*").expect(`{"data":3}`)
		again := back.open(all, "", severalAtFirst, "news.1", "kept.*")
		if again.id != severalAtFirst {
			t.Errorf("the id is %s before the replay has arrived, want %s", again.id, severalAtFirst)
		}
		again.expect(`{"data":2}`, `{"data":3}`, `{"data":1}`)
		for _, garbled := range []string{"x", one.id[1:], one.id + "A", strings.Repeat(".", 9000), "\xff"} {
			back.open("channel=kept.1", "", garbled, "kept.1")
		}
		back.open("channel=kept.2", "", one.id, "kept.2")

		for range 5 {
			n.publish("kept.1", "4")
		}
		late := back.open("channel=kept.1", "", one.id, "kept.1")
		n.publish("kept.1", "5")
		resumed := back.open("channel=kept.1", "", late.id)
		resumed.expect(`{"data":5}`)
		startSite(t, startNode(t, gt.Polled, public).Server, http1Server).open("channel=kept.1", "", resumed.id, "kept.1")
	}
	t.Run("alone", func(t *testing.T) {
		n := startNode(t, gt.Polled, public)
		test(t, n, n)
	})
	t.Run("cluster", func(t *testing.T) {
		redis := redistest.Start(t)
		start := func() *node {
			n := startNode(t, gt.Polled, func(o *options) { public(o); o.RedisURL, o.RedisPrefix = redis.URL, "app:" })
			n.AwaitMetric("sluice_engine_up", 1)
			return n
		}
		test(t, start(), start())
	})
}

func TestSSESaysWhyItEnds(t *testing.T) {
	onSites(t, public, func(t *testing.T, n *node, s *site) {
		brief := s.open("channel=news.1", gt.Sign(gt.Secret, gt.Claims{"sub": "brief", "exp": time.Now().Unix() + 5}), "")
		revoked, closed, drained := s.open("channel=a", gt.User("alice", "a"), ""), s.open("channel=news.1", "", ""), s.open("channel=news.1", "", "")

		n.call("POST /api/revoke", gt.Admin(), `{"sub":"alice"}`, http.StatusOK, "")
		revoked.expectEnd(`{"type":"error","code":"unauthorized","close":4003}`)
		n.Do(http.MethodDelete, "/api/sessions/"+closed.session, gt.Admin(), "")
		closed.expectEnd(`{"close":4003}`)
		if got := s.get("/sse?channel=news.1", "", "Last-Event-ID", closed.id).StatusCode; got != http.StatusNoContent {
			t.Errorf("a reader that an operator closed comes back to %d", got)
		}
		brief.expectEnd(`{"code":"unauthorized","close":4002}`)

		n.reload(func(o *options) { o.MaxConnections = 1 })
		if e := s.get("/sse?channel=news.1", ""); e.StatusCode != http.StatusTooManyRequests {
			t.Errorf("a full node answers %d", e.StatusCode)
		}
		n.publish("news.1", "1")
		go n.Shutdown(context.Background())
		drained.expect(`{"data":1}`)
		drained.expectEnd(`{"code":"unavailable","close":1012}`)
		if e := s.get("/sse?channel=news.1", ""); e.StatusCode != http.StatusServiceUnavailable {
			t.Errorf("a draining node answers %d", e.StatusCode)
		}
		e := s.get("/sse?channel=news.1", "", "Last-Event-ID", drained.id, "Accept", "text/event-stream")
		if e.expectEnd(`{"code":"unavailable"}`); e.StatusCode != http.StatusOK || e.id != drained.id || e.retry == "" {
			t.Errorf("an EventSource that comes back gets %d, the id %q and the retry %q", e.StatusCode, e.id, e.retry)
		}
	})
}

func TestSSEInPrivateRooms(t *testing.T) {
	withRooms(t, func(t *testing.T, b *roomsBackend, near, far *node) {
		e := startSite(t, near.Server, http2Server).open("channel=open&channel=open.2", gt.User("alice"), "")
		wantAsked(t, b, 1)
		b.set("alice", "open", "")
		far.recheck(kickAlice)
		e.expect(kicked)
		b.interfere(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusBadGateway)
			return true
		})
		far.recheck(`{"sub":"alice"}`)
		e.expect(`{"type":"unsubscribed","channel":"open.2","code":"unavailable"}`)
		e.expectEnd(`{"code":"unavailable","close":1013}`)
	})
}

func TestSSEUnderTheSlowSocketRules(t *testing.T) {
	for limit, change := range map[string]func(*options){
		"hard": bufferLimit(2*mb, 0, 0), "soft": bufferLimit(0, mb, 1),
		"maxmemory": func(o *options) { bufferLimit(0, 0, 0)(o); o.MaxmemoryClients, o.MaxMessageSize = 4*mb, 64*kb },
	} {
		t.Run(limit, func(t *testing.T) {
			onSites(t, change, func(t *testing.T, n *node, s *site) {
				// On HTTP/2 the two share a connection.
				slow, fast := s.open("channel=a", gt.User("slow", "a"), ""), s.open("channel=a", gt.User("fast", "a"), "")
				for i, receivers := 0, 2; receivers == 2; i++ {
					receivers = n.publish("a", "[%d,%s]", i, padding(feedStep))
					expectNumbers(t, i, gt.Event{Result: fast.expect(`{}`)})
					time.Sleep(time.Duration(i) * 10 * time.Microsecond)
				}
				n.expectDrops(limit, 1)
				if limit == "hard" { // whereas the others never read again
					for i := 0; ; i++ {
						event, err := slow.read()
						if err != nil || event.Get("close").Int() == 4008 {
							break
						}
						expectNumbers(t, i, gt.Event{Result: event})
					}
					slow.Body.Close()
				}
				if limit == "hard" || s.http2 || s.hidden { // a socket is kept for a minute, as a WebSocket's is
					gt.Await(t, "the slow stream to be gone", func() bool { return n.Connections() == 1 })
				}
				n.publish("a", "1")
				fast.expect(`{"data":1}`)
			})
		})
	}
}

func TestSSEHeartbeats(t *testing.T) {
	onSites(t, bufferLimit(0, 0, 0), func(t *testing.T, n *node, s *site) {
		idle := s.open("channel=quiet", gt.Backend(), "")
		s.open("channel=a", gt.Backend(), "")
		for range 400 {
			n.publish("a", "%s", padding(feedStep))
		}
		n.reload(heartbeat(beat))
		n.AwaitMetric(`sluice_closes_total{reason="heartbeat"}`, 1)
		gt.Await(t, "the silent stream to be gone", func() bool { return n.Connections() == 1 })
		n.publish("quiet", "1")
		if idle.expect(`{"data":1}`); idle.comments == 0 {
			t.Error("no heartbeat came")
		}
	})
}
