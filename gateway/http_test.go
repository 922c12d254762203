package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestPublishRoute(t *testing.T) {
	n := overHTTP(t, nil)
	const route, good = "POST /api/publish", `{"channel":"a","data":"é"}`
	alice, reader := gt.User("alice", "a", "b"), n.join(gt.Backend(), "a")
	for body, want := range map[string]string{
		good: `{"receivers":1}`, "\ufeff" + good + "\r\n": `{"receivers":1}`, "[" + good + "]": `[{"receivers":1}]`,
		`[{"channel":"b","data":null},` + good + "]": `[{"receivers":0},{"receivers":1}]`,
	} {
		n.call(route, alice, body, http.StatusOK, want)
		reader.Expect(`{"from":"alice","data":"é"}`)
	}
	n.call(route, alice, `[]`, http.StatusOK, `[]`)
	for _, kind := range []string{"application/json", "text/plain", "application/x-www-form-urlencoded", "multipart/form-data"} {
		n.Do(http.MethodPost, "/api/publish", alice, good, "Content-Type: "+kind)
		reader.Expect(`{"data":"é"}`)
	}

	n.call(route, "", good, http.StatusUnauthorized, coded("unauthorized"))
	n.call(route, alice, "", http.StatusBadRequest, coded("bad_request"))
	for _, bad := range []struct {
		item, code string
		status     int
	}{
		{`{"channel":"c","data":1}`, "forbidden", 403}, {`{"channel":"a","data":` + padding(1<<20+1) + `}`, "too_large", 413},
		{`{"channel":"a"}`, "bad_request", 400}, {`{"data":1}`, "bad_request", 400}, {`{"channel":"","data":1}`, "bad_request", 400},
		{`7`, "bad_request", 400}, {`{"channel":"a","data":`, "bad_request", 400}, {"{\"channel\":\"a\",\"data\":\"\xe9\"}", "bad_request", 400},
	} {
		n.call(route, alice, bad.item, bad.status, coded(bad.code))
		n.call(route, alice, "["+strings.Repeat(good+",", 1050)+bad.item+"]", bad.status, coded(bad.code))
	}

	cutOff := n.Connect()
	_ = cutOff.Write(fmt.Appendf(nil, "POST /api/publish HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: 99\r\n\r\n%s", alice, good))
	_ = cutOff.TCP.CloseWrite()
	if got := cutOff.ReadResponse(); got.Status != http.StatusBadRequest {
		t.Errorf("a body that was cut off got %+v", got)
	}
	reader.Quiet()
}

func TestWhoMayUseEachRoute(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.Grants.Anonymous.Subscribe = []string{"*"} })
	for _, route := range []string{"GET /api/channels", "GET /api/sessions", "DELETE /api/sessions/x", "POST /api/revoke",
		"GET /api/limits", "PATCH /api/limits", "GET /api/stats", "GET /metrics"} {
		n.call(route, "", "{}", http.StatusUnauthorized, coded("unauthorized"))
		n.call(route, gt.User("alice", "*"), "{}", http.StatusForbidden, coded("forbidden"))
		n.call(route, gt.Backend(), "{}", http.StatusForbidden, coded("forbidden"))
	}
	for path, kind := range map[string]string{"/healthz": "text/plain", "/readyz": "text/plain", "/sluice.js": "javascript",
		"/console": "text/html", "/console/app.js": "javascript"} {
		if got := n.Do(http.MethodGet, path, "", ""); got.Status != http.StatusOK || !strings.Contains(got.Header.Get("Content-Type"), kind) {
			t.Errorf("%s: got %d %v", path, got.Status, got.Header)
		}
	}
	if policy := n.Do(http.MethodGet, "/console", "", "").Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") {
		t.Errorf("the console's policy is %q", policy)
	}
	for _, path := range []string{"/dev/token?sub=alice", "/demos/chat", "/console/../demos/chat", "/console/%2e%2e/embed.go", "/nothing"} {
		n.call("GET "+path, gt.Admin(), "", http.StatusNotFound, coded("not_found"))
	}
}

// pages follows a list to its end, and returns one field of each item.
func (n *node) pages(path, field string, limit int) (values []string) {
	n.t.Helper()
	for after := ""; ; {
		page := n.get(fmt.Sprintf("%s&limit=%d&after=%s", path, limit, url.QueryEscape(after)))
		items := page.Get("items").Array()
		for _, item := range items {
			values = append(values, item.Get(field).String())
		}
		if after = page.Get("next").Str; len(items) > limit || after != "" && len(items) < limit {
			n.t.Fatalf("a page of %d is %s", limit, page.Raw)
		} else if after == "" {
			slices.Sort(values)
			return values
		}
	}
}

func TestLists(t *testing.T) {
	n := overHTTP(t, nil)
	n.call("GET /api/sessions", gt.Admin(), "", http.StatusOK, `{"items":[]}`)
	var sessions, channels []string
	for i := range 12 {
		c := n.join(gt.User("alice", "*"), fmt.Sprintf("c.%02d", i), "room")
		c.OK(`"type":"psubscribe","pattern":"room"`)
		c.OK(`"type":"track","channel":"a/é ?","state":{"n": 1}`)
		sessions, channels = append(sessions, c.Session), append(channels, fmt.Sprintf("c.%02d", i))
	}
	slices.Sort(sessions)
	presence := "/api/presence?channel=" + url.QueryEscape("a/é ?")
	for _, limit := range []int{1, 5, 12, 1 << 40} {
		for _, list := range []struct {
			path, field string
			want        []string
		}{{"/api/sessions?", "id", sessions}, {"/api/channels?match=c.*", "channel", channels}, {presence, "session", sessions},
			{"/api/channels?match=r%3Fom", "@values", []string{`["room",12]`, `["room",12]`}}} {
			if got := n.pages(list.path, list.field, limit); !slices.Equal(got, list.want) {
				t.Errorf("%s in pages of %d: got %v, want %v", list.path, limit, got, list.want)
			}
		}
	}
	for _, query := range []string{"limit=0", "limit=-1", "limit=x", "after=!"} {
		n.call("GET /api/channels?"+query, gt.Admin(), "", http.StatusBadRequest, coded("bad_request"))
	}
	n.call("GET /api/sessions?limit=1", gt.Admin(), "", http.StatusOK, `{"items":[{"user":"alice","subscriptions":3,"queuedBytes":0}]}`)
	n.call("GET "+presence+"&limit=1", gt.User("bob", "a*"), "", http.StatusOK, `{"items":[{"user":"alice","key":"","state":{"n":1}}]}`)
	n.call("GET "+presence, gt.User("bob", "b*"), "", http.StatusForbidden, coded("forbidden"))
	n.call("GET "+presence, "", "", http.StatusUnauthorized, coded("unauthorized"))
	n.call("GET /api/presence", gt.Admin(), "", http.StatusBadRequest, coded("bad_request"))
}

func TestOperatorClosesASession(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		c, otherTab := n.join(gt.User("alice")), n.join(gt.User("alice"))
		n.call("DELETE /api/sessions/"+c.Session, gt.Admin(), "", http.StatusNoContent, "")
		c.ExpectClose(4003)
		n.call("DELETE /api/sessions/"+c.Session, gt.Admin(), "", http.StatusNotFound, "")
		otherTab.Quiet()
	})
}

func TestLimitsRoute(t *testing.T) {
	n := overHTTP(t, nil)
	n.call("GET /api/limits", gt.Admin(), "", http.StatusOK, `{"client-output-buffer-limit":"32mb 8mb 60","maxmemory-clients":"512mb"}`)
	const changed = `{"client-output-buffer-limit":"2mb 1000 5","maxmemory-clients":"0"}`
	n.call("PATCH /api/limits", gt.Admin(), `{"client-output-buffer-limit":"pubsub 2MB 1k 5"}`, http.StatusOK, `{"maxmemory-clients":"512mb"}`)
	n.call("PATCH /api/limits", gt.Admin(), `{"maxmemory-clients":0}`, http.StatusOK, changed)
	for _, bad := range []string{`"client-output-buffer-limit":"mb 0 0"`, `"client-output-buffer-limit":"1mb"`, `"client-output-buffer-limit":null`, `"heartbeat":"1s"`} {
		n.call("PATCH /api/limits", gt.Admin(), `{"maxmemory-clients":"1gb",`+bad+`}`, http.StatusBadRequest, coded("bad_request"))
	}
	n.call("GET /api/limits", gt.Admin(), "", http.StatusOK, changed)
}

func TestMetrics(t *testing.T) {
	n := overHTTP(t, nil)
	n.join(gt.User("zebra", "*"), "zebra")
	c := n.join(gt.Backend(), "zebra", "b")
	n.publish("zebra", "12345")
	c.Expect(`{"data":12345}`)
	n.Dial().Reset()
	for series, want := range map[string]float64{"sessions": 2, "subscriptions": 3, "published_total": 1, "published_bytes_total": 5,
		"delivered_total": 2, "engine_up": 1, `closes_total{reason="lost"}`: 1, `slow_disconnects_total{limit="soft"}`: 0} {
		n.AwaitMetric("sluice_"+series, want)
	}
	n.call("GET /api/stats", gt.Admin(), "", http.StatusOK, `{"sessions":2,"messagesIn":1,"messagesOut":2,"drops":[]}`)
	if page := n.Do(http.MethodGet, "/metrics", gt.Admin(), "").Body; !strings.Contains(page, "sluice_sessions 2") || strings.Contains(page, "zebra") {
		t.Errorf("the metrics lack the sessions, or hold a client's name:\n%s", page)
	}
}

// checkOrigin checks the WebSocket, a preflight, a publish and the client's script for a page at origin.
func (n *node) checkOrigin(origin string, allowed bool) {
	n.t.Helper()
	socket := n.Connect()
	_ = socket.Write(n.Handshake("Origin: " + origin))
	if got := socket.ReadResponse(); allowed != (got.Status == http.StatusSwitchingProtocols) || !allowed && got.Status != http.StatusForbidden {
		n.t.Errorf("the handshake from %s got %+v", origin, got)
	}
	for method, path := range map[string]string{http.MethodOptions: "/api/publish", http.MethodPost: "/api/publish", http.MethodGet: "/sluice.js"} {
		got := n.Do(method, path, gt.Backend(), `{"channel":"a","data":1}`, "Origin: "+origin, "Access-Control-Request-Method: POST")
		shared := got.Header.Get("Access-Control-Allow-Origin")
		right := got.Status == http.StatusForbidden && shared == "" && gt.Matches(got.Body, coded("forbidden"))
		if allowed {
			right = got.Status < 300 && shared == origin && got.Header.Get("Vary") == "Origin" &&
				(method != http.MethodOptions || strings.Contains(got.Header.Get("Access-Control-Allow-Headers"), "Authorization"))
		}
		if !right {
			n.t.Errorf("%s %s from %s got %d %v", method, path, origin, got.Status, got.Header)
		}
	}
}

func TestOrigins(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.AllowedOrigins = []string{"https://*.example.com", "HTTP://App.test:3000/"} })
	for origin, allowed := range map[string]bool{
		n.URL: true, "https://a.example.com": true, "https://a.b.example.com": true, "http://app.test:3000": true,
		"https://example.com": false, "http://a.example.com": false, "https://a.example.com:8443": false, "https://aexample.com": false,
		"https://a.example.com.evil.test": false, "http://app.test": false, "http://localhost:3000": false, "http://127.0.0.1:1": false, "null": false,
	} {
		n.checkOrigin(origin, allowed)
	}
}

func TestDev(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.Dev, o.JWTSecret = true, "" })
	c := n.Dial("Origin: http://localhost:5173")
	c.OK(`"type":"psubscribe","pattern":"*"`)
	n.call("POST /api/publish", "", `{"channel":"a","data":1}`, http.StatusOK, `{"receivers":1}`)
	n.call("POST /api/publish", n.Do(http.MethodGet, "/dev/token?sub=zo%C3%AB", "", "").Body, `{"channel":"a","data":2}`, http.StatusOK, "")
	c.Expect(`{"anonymous":true,"data":1}`, `{"from":"zoë","data":2}`)
	for _, path := range []string{"/", "/api/sessions", "/metrics", "/demos/chat", "/demos/dashboard"} {
		n.call("GET "+path, "", "", http.StatusOK, "")
	}
	n.call("GET /dev/token", "", "", http.StatusBadRequest, coded("bad_request"))
	n.call("GET /api/sessions", gt.Admin(), "", http.StatusUnauthorized, coded("unauthorized"))

	// These are only the text of a header: every request goes to the gateway.
	for host, want := range map[string]int{"localhost:1": 200, "LOCALHOST": 200, "[::1]:1": 200, "127.0.0.1": 200,
		"evil.test": 403, "localhost.evil.test": 403, "127.0.0.1.evil.test:1": 403, "192.0.2.1": 403} {
		for _, header := range []string{"Host: " + host, "Origin: http://" + host} {
			if got := n.Do(http.MethodGet, "/dev/token?sub=alice", "", "", header); got.Status != want {
				t.Errorf("%s: got %d, want %d", header, got.Status, want)
			}
		}
	}
	remote, answer := httptest.NewRequest(http.MethodGet, "http://localhost/dev/token?sub=alice", nil), httptest.NewRecorder()
	remote.Header.Set("X-Forwarded-For", "127.0.0.1")
	if n.ServeHTTP(answer, remote); answer.Code != http.StatusForbidden {
		t.Errorf("a request from %s got %d", remote.RemoteAddr, answer.Code)
	}
}
