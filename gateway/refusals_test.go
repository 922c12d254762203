//go:build unix

package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

func (n *node) wantRefusals(session, want string) {
	n.t.Helper()
	n.await("GET /api/sessions/"+session, http.StatusOK, `{"refusals":`+want+`}`)
}

func (n *node) refused(code string) int {
	return int(n.Metric(`sluice_refusals_total{code="` + code + `"}`))
}

func (n *node) wantWhy(user, channel, want string) gjson.Result {
	n.t.Helper()
	return n.await("GET /api/why?user="+user+"&channel="+channel, http.StatusOK, want)
}

func TestASessionRemembersItsRefusals(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.MaxMessageSize = 4 * kb })
	token := gt.User("alice", "room.*")
	c := n.join(token)
	c.Refused("forbidden", `"type":"subscribe","channel":"secret"`)
	c.Refused("forbidden", `"type":"psubscribe","pattern":"*"`)
	c.Refused("forbidden", `"type":"publish","channel":"secret","data":"private words"`)
	c.Refused("forbidden", `"type":"subscribe","channel":"secret"`)
	c.Refused("bad_request", `"type":"shout"`)
	c.Refused("unauthorized", `"type":"auth","token":%q`, token+"x")
	c.Refused("forbidden", `"type":"track","channel":%q,"state":1`, token)
	n.wantRefusals(c.Session, `[{"code":"forbidden","command":"track","channel":"(token)"},{"code":"unauthorized","command":"auth","channel":null},
		{"code":"bad_request","command":""},{"command":"subscribe","channel":"secret","count":2,"message":"the token does not grant subscribe on \"secret\""},
		{"command":"publish","channel":"secret","count":1},{"command":"psubscribe","pattern":"*","channel":null}]`)
	for _, path := range []string{"/api/sessions/" + c.Session, "/api/why?user=alice&channel=other", "/api/why?user=alice&channel=secret"} {
		if text := n.get(path).Raw; strings.Contains(text, tokenStart) || strings.Contains(text, "private words") {
			t.Errorf("a token or a payload is in %s", text)
		}
	}

	n.call("POST /api/publish", token, `{"channel":"secret","data":1}`, http.StatusForbidden, "")
	n.call("GET /api/nothing", token, "", http.StatusNotFound, "")
	wantList(t, "the counts", []int{n.refused("forbidden"), n.refused("bad_request"), n.refused("unauthorized"), n.refused("too_many")}, 6, 1, 1, 0)
}

func TestAFloodOfRefusalsPushesOutOnlyItsLike(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.ClientRateLimit = 0 })
	c := n.join(gt.User("alice", "room.*"))
	n.AwaitMetric("sluice_held_bytes", 0)
	c.Refused("forbidden", `"type":"subscribe","channel":"secret"`)
	for i := range 50 {
		c.Refused("bad_request", `"type":"subscribe","channel":"%d%s"`, i, strings.Repeat("x", 10*kb))
		c.Refused("forbidden", `"type":"publish","channel":"other.%d","data":1`, i)
	}
	refusals := n.get("/api/sessions/" + c.Session).Get("refusals")
	if refusals.Get("#").Int() != 10 || refusals.Get("0.channel").Str != "other.49" || refusals.Get("9.channel").Str != "secret" {
		t.Errorf("the refusals are on %.600s", refusals.Get("#.channel"))
	}
	gt.Await(t, "the refusals to be counted, within their bound", func() bool {
		held := n.Metric("sluice_held_bytes")
		return held > 2*kb && held < 14*kb
	})
}

func TestARateLimitedFloodLeavesTheForbidden(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.ClientRateLimit = 1 })
	c := n.join(gt.User("alice", "room.*"))
	gt.Await(t, "a turn", func() bool {
		c.Send(`{"type":"subscribe","channel":"secret"}`)
		return c.Next().Get("code").Str == "forbidden"
	})
	for sent := 0; n.refused("rate_limited") < 100; sent++ {
		c.Send(`%s`, arrayOf(100, fmt.Sprintf(`{"id":1,"type":"publish","channel":"room.%d.#","data":1}`, sent)))
		for range 100 {
			c.Next()
		}
	}
	n.wantWhy("alice", "secret", `{"sessions":[{"verdict":"refused","cause":{"code":"forbidden"}}]}`)
}

func TestRefusalsAreRememberedWithoutAWebSocket(t *testing.T) {
	n := overHTTP(t, nil)
	p := n.postVia(n).join(gt.User("alice", "room"), "room")
	p.send(`{"type":"subscribe","channel":"secret"}`)
	p.expect(coded("forbidden"))
	n.wantWhy("alice", "secret", `{"sessions":[{"verdict":"refused","cause":{"command":"subscribe","channel":"secret"}}]}`)

	n.call("GET /sse?channel=room&channel=secret", gt.User("bob", "room"), "", http.StatusForbidden, "")
	n.wantWhy("bob", "room", `{"sessions":[],"endings":[{"transport":"sse","refusal":{"code":"forbidden","channel":"secret"}}]}`)
	wantList(t, "the count", []int{n.refused("forbidden")}, 2)
}

func TestAPublishThatRedisFailsIsRemembered(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := startMember(t, redis.URL)
	c := n.join(gt.User("alice", "*"))
	redis.Kill()
	n.AwaitMetric("sluice_engine_up", 0)
	c.Refused("unavailable", `"type":"publish","channel":"room","data":1`)
	n.wantRefusals(c.Session, `[{"code":"unavailable","command":"publish","channel":"room"}]`)
}

func TestWhatIsWithdrawnIsRemembered(t *testing.T) {
	withRooms(t, func(_ *testing.T, b *roomsBackend, near, far *node) {
		far.reload(func(o *options) { o.Grants.Users.Subscribe = []string{"news.*"} })
		c := far.join(gt.User("alice", "own"), "open.1", "own")
		c.OK(`"type":"psubscribe","pattern":"news.*"`)
		c.OK(`"type":"track","channel":"own","state":1`)

		b.set("alice", "open.1", "")
		near.recheck(`{"channel":"open.1"}`)
		near.wantWhy("alice", "open.1", `{"sessions":[{"verdict":"refused","cause":{"withdrawn":true}}]}`)

		far.reload(func(o *options) { o.Grants.Users.Subscribe = nil })
		near.wantWhy("alice", "news.1", `{"sessions":[{"verdict":"refused","cause":{"command":"psubscribe","pattern":"news.*","withdrawn":true}}]}`)

		c.Send(`{"type":"auth","token":%q}`, gt.User("alice"))
		near.wantWhy("alice", "own", `{"sessions":[{"verdict":"refused","cause":{"withdrawn":true},"others":[{"command":"track","withdrawn":true}]}]}`)
	})
}

func TestARefusalThatWasOvercomeIsNoCause(t *testing.T) {
	n := overHTTP(t, nil)
	c := n.join(gt.User("alice", "other"))
	c.Refused("forbidden", `"type":"subscribe","channel":"room"`)
	c.OK(`"type":"unsubscribe","channel":"room"`)
	c.OK(`"type":"auth","token":%q`, gt.User("alice", "room"))
	n.wantWhy("alice", "room", `{"sessions":[{"verdict":"refused","granted":true}]}`)
	c.OK(`"type":"subscribe","channel":"room","history":5`)
	n.wantWhy("alice", "room", `{"sessions":[{"verdict":"receiving","through":[{"channel":"room","latest":null}]}]}`)
	c.OK(`"type":"subscribe","channel":"room","latest":true`)
	n.wantWhy("alice", "room", `{"sessions":[{"verdict":"receiving","through":[{"channel":"room","latest":true}],"cause":null}]}`)
	c.OK(`"type":"unsubscribe","channel":"room"`)
	n.wantWhy("alice", "room", `{"sessions":[{"verdict":"not_subscribed","others":null}]}`)
}

func TestASessionThatHadItsSubscriptionDoesNotEndAsRefused(t *testing.T) {
	n := overHTTP(t, nil)
	before := n.join(gt.User("alice", "other"))
	before.Refused("forbidden", `"type":"subscribe","channel":"room"`)
	before.OK(`"type":"auth","token":%q`, gt.User("alice", "room"))
	before.OK(`"type":"subscribe","channel":"room"`)
	before.Close()
	n.wantWhy("alice", "room", `{"sessions":[],"endings":[{"refusal":null}]}`)

	after := n.join(gt.User("bob", "room"), "room")
	after.Refused("bad_request", `"type":"subscribe","channel":"room","history":-1`)
	after.Close()
	n.wantWhy("bob", "room", `{"sessions":[],"endings":[{"refusal":null}]}`)
}

func TestOnlyASignedTokenBlamesItsUser(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.MaxUserConnections = 1 })
	old := time.Now().Add(-time.Hour).Unix()
	n.Dial().Refused("unauthorized", `"type":"auth","token":%q`, gt.Sign("another key, of 32 bytes or more..", gt.Claims{"sub": "alice", "exp": old}))
	n.wantWhy("alice", "room", `{"endings":[]}`)
	n.call("GET /sse?channel=room", gt.Sign(gt.Secret, gt.Claims{"sub": "alice", "exp": old}), "", http.StatusUnauthorized, "")
	n.wantWhy("alice", "room", `{"endings":[{"reason":"auth_refused"}]}`)

	n.join(gt.User("bob"))
	n.Dial().Send(`{"type":"auth","token":%q}`, gt.User("bob"))
	n.wantWhy("bob", "room", `{"endings":[{"message":"\"bob\" already has 1 connections, which is max-user-connections"}]}`)
}
