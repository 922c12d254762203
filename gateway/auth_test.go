package gateway_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/auth"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

const otherSecret = "another key, also of 32 bytes or more"

// alicesToken is like gt.User("alice", "*"), with one claim changed.
func alicesToken(claim string, value any) string {
	claims := gt.Claims{"sub": "alice", "sluice": gt.Claims{"subscribe": []string{"*"}, "publish": []string{"*"}}}
	claims[claim] = value
	return gt.Sign(gt.Secret, claims)
}

func badTokens() []string {
	now, parts := time.Now().Unix(), strings.Split(gt.User("alice", "*"), ".")
	return []string{
		"garbage", parts[0] + "." + parts[1], gt.Sign(otherSecret, gt.Claims{"sub": "alice"}),
		base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		parts[0] + "." + strings.Split(gt.Admin(), ".")[1] + "." + parts[2],
		alicesToken("exp", now-1), alicesToken("exp", nil), alicesToken("nbf", now+600), alicesToken("iat", now+600),
		alicesToken("sub", nil), alicesToken("sub", ""),
	}
}

func TestLogin(t *testing.T) {
	onPathsAndFormats(t, nil, func(t *testing.T, n *node) {
		c := n.Dial(n.headers...)
		c.Quiet()
		for _, command := range []string{"subscribe", "psubscribe", "unsubscribe", "punsubscribe", "publish", "track", "untrack"} {
			c.Refused("unauthorized", `"type":%q,"channel":"a","pattern":"a","data":1,"state":1`, command)
		}
		ok := c.OK(`"type":"auth","token":%q`, gt.User("alice"))
		if left := ok.Get("expiresIn").Int(); ok.Get("user").Str != "alice" || ok.Get("session").Str == "" || left < 3500 || left > 3600 {
			t.Errorf("got %s", ok.Raw)
		}
		for _, claim := range []string{"nbf", "iat"} {
			n.join(alicesToken(claim, time.Now().Unix()+29), "a")
		}
		for _, scheme := range []string{"Bearer", "bearer"} {
			c := n.Dial(append(n.headers, "Authorization: "+scheme+" "+gt.User("bob", scheme))...)
			c.OK(`"type":"subscribe","channel":%q`, scheme)
			c.Refused("unauthorized", `"type":"auth","token":%q`, gt.User("alice"))
		}

		inURL := n.Connect()
		_ = inURL.Write([]byte(strings.Replace(string(n.Handshake()), "/ws", "/ws?token="+gt.Admin(), 1)))
		inURL.Upgraded().Refused("unauthorized", `"type":"subscribe","channel":"a"`)
	})
}

func TestBadTokens(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		live := n.join(gt.User("alice", "a"), "a")
		for _, token := range badTokens() {
			c := n.Dial()
			c.Send(`[{"id":1,"type":"auth","token":%q},{"type":"auth","token":%q},{"type":"publish","channel":"a","data":1}]`, token, gt.Admin())
			refusal := c.Expect(`{"type":"error","id":1,"code":"unauthorized"}`).Raw
			c.ExpectClose(4001)

			c = n.Dial("Authorization: Bearer " + token)
			refusal += c.Expect(`{"type":"error","code":"unauthorized"}`).Raw
			c.ExpectClose(4001)

			refusal += n.call("POST /api/publish", token, `{"channel":"a","data":1}`, http.StatusUnauthorized, coded("unauthorized")).Raw
			refusal += live.Refused("unauthorized", `"type":"auth","token":%q`, token).Raw
			if strings.Contains(refusal, tokenStart) || strings.Contains(refusal, token) {
				t.Errorf("a refusal repeats the token: %s", refusal)
			}
		}
		n.publish("a", "2")
		live.Expect(`{"data":2}`)
		if !strings.Contains(n.Log(), "auth_refused") {
			t.Errorf("no refusal is in the log:\n%s", n.Log())
		}
	})
}

func TestGrants(t *testing.T) {
	grants := func(o *options) {
		o.Grants.Anonymous = auth.Grants{Subscribe: []string{"status.*"}}
		o.Grants.Users = auth.Grants{Subscribe: []string{"user:{sub}:*", "team:{claim.team}:*"}}
	}
	onPaths(t, grants, func(t *testing.T, n *node) {
		alice := n.join(gt.Sign(gt.Secret, gt.Claims{"sub": "alice", "team": "red",
			"sluice": gt.Claims{"subscribe": []string{"org.1.*", "room.?"}, "publish": []string{"out"}}}))
		for c, commands := range map[*gt.Client]string{
			alice: `+subscribe=org.1.a +psubscribe=org.1.* +psubscribe=org.1.cpu.* -psubscribe=org.1* -psubscribe=org.[12].* -subscribe=org.2.a
				+subscribe=room.1 +psubscribe=room.? -psubscribe=room.* -publish=room.1 -track=room.1 +publish=out +track=out -subscribe=out
				+subscribe=status.up +psubscribe=user:alice:* -subscribe=user:bob:a +subscribe=team:red:a -subscribe=team:blue:a`,
			n.Dial():                 `+subscribe=status.up +psubscribe=status.* -psubscribe=* -publish=status.up -subscribe=user::a`,
			n.join(gt.User("*")):     `+subscribe=user:*:a -subscribe=user:bob:a -psubscribe=user:*:* -subscribe=team::a`,
			n.join(gt.User("bob:x")): `-subscribe=user:bob:x:a`,
			n.join(gt.Admin()):       `+psubscribe=? +publish=anything`,
			n.join(gt.Sign(gt.Secret, gt.Claims{"sluice": gt.Claims{"backend": true}})): `-subscribe=a -publish=a`,
		} {
			for command := range strings.FieldsSeq(commands) {
				kind, name, _ := strings.Cut(command[1:], "=")
				const fields = `"type":%q,"channel":%q,"pattern":%[2]q,"data":1,"state":1`
				if command[0] == '+' {
					c.OK(fields, kind, name)
				} else {
					c.Refused("forbidden", fields, kind, name)
				}
			}
		}
	})
}

func TestRenewalThatNarrows(t *testing.T) {
	onPathsAndFormats(t, nil, func(t *testing.T, n *node) {
		c := n.join(gt.User("alice", "a*", "b*"), "a", "b")
		c.OK(`"type":"psubscribe","pattern":"a*"`)
		c.Refused("unauthorized", `"type":"auth","token":%q`, gt.User("bob", "*"))
		c.Refused("unauthorized", `"type":"auth","token":%q`, gt.Admin())

		// A publish on either side of the renewal is judged by the token of its moment.
		c.Send(`[{"type":"publish","channel":"b","data":1},{"id":1,"type":"auth","token":%q},{"id":2,"type":"publish","channel":"b","data":2}]`,
			gt.User("alice", "a*", "c"))
		c.Expect(`{"channel":"b","data":1}`, `{"type":"unsubscribed","channel":"b","code":"forbidden"}`,
			`{"type":"ok","id":1,"session":"`+c.Session+`"}`, `{"id":2,"code":"forbidden"}`)

		c.Send(`{"type":"auth","token":%q}`, gt.User("alice", "a", "c"))
		c.Expect(`{"type":"unsubscribed","pattern":"a*","channel":null,"code":"forbidden"}`)
		c.Send(`{"id":3,"type":"subscribe","channel":"c"}`)
		c.Expect(`{"id":3,"count":2}`)
		n.publish("b", "3")
		n.publish("a", "4")
		c.Expect(`{"type":"message","data":4}`)
		c.Quiet()
	})
}

func TestExpiry(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		expiry := time.Unix(time.Now().Unix()+5, 0)
		renewed, shortened := n.join(alicesToken("exp", expiry.Unix())), n.join(gt.User("alice", "*"), "a")
		renewed.OK(`"type":"auth","token":%q`, alicesToken("exp", expiry.AddDate(300, 0, 0).Unix()))
		shortened.OK(`"type":"auth","token":%q`, alicesToken("exp", expiry.Unix()))
		shortened.ExpectClose(4002)
		if early := time.Until(expiry); early > 0 {
			t.Errorf("closed %v before the token expired", early)
		}
		renewed.Quiet()
	})
}

func TestAuthTimeout(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		const timeout = 500 * time.Millisecond
		member, opened := n.join(gt.User("alice")), time.Now()
		silent, chatty, midFrame := n.Dial(), n.Dial(), n.Dial()
		_ = midFrame.Write(gt.Header(gt.Final|gt.Text, 100))
		n.reload(func(o *options) { o.AuthTimeout = timeout })
		gt.Await(t, "a client that only pings to be closed", func() bool {
			_ = chatty.Write(textFrame(`{"type":"ping"}`))
			return n.closes("auth_timeout") == 3
		})
		if after := time.Since(opened); after < timeout {
			t.Errorf("closed after %v", after)
		}
		silent.ExpectClose(4001)
		midFrame.ExpectClose(4001)
		member.Quiet()

		n.reload(func(o *options) { o.Grants.Anonymous.Subscribe = []string{"a"} })
		guest := n.Dial()
		time.Sleep(2 * timeout)
		guest.OK(`"type":"subscribe","channel":"a"`)
		guest.OK(`"type":"auth","token":%q`, gt.User("bob"))
		n.publish("a", "1")
		guest.Expect(`{"data":1}`)
	})
}

func TestRevocation(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		old, bob, carol := gt.User("alice", "a"), n.join(gt.User("bob", "a"), "a"), n.join(gt.User("carol"))
		tabs := []*gt.Client{n.join(old, "a"), n.join(alicesToken("iat", nil)), n.join(alicesToken("iat", time.Now().Unix()+20))}
		slow := n.begin("POST /api/publish", old, `{"channel":"a","data":0}`)
		n.call("POST /api/revoke", gt.Admin(), `{"sub":"alice"}`, http.StatusOK, "")
		if slow() != http.StatusUnauthorized {
			t.Error("its body was published after the revocation")
		}
		n.publish("a", "1")
		for _, tab := range tabs {
			tab.ExpectClose(4003)
		}
		for _, token := range []string{old, alicesToken("iat", nil)} {
			c := n.Dial()
			c.Refused("unauthorized", `"type":"auth","token":%q`, token)
			c.ExpectClose(4001)
			n.call("POST /api/publish", token, `{"channel":"a","data":2}`, http.StatusUnauthorized, coded("unauthorized"))
		}
		n.join(alicesToken("iat", time.Now().Unix()+21)).Refused("unauthorized", `"type":"auth","token":%q`, old)

		n.call("POST /api/revoke", gt.Admin(), `{"sub":"carol","reconnect":true}`, http.StatusOK, "")
		carol.ExpectClose(4002)
		for _, body := range []string{``, `{}`, `{"sub":""}`, `{"sub":7}`, `{"user":"bob"}`, `{"sub":"bob"} {"sub":"dave"}`} {
			n.call("POST /api/revoke", gt.Admin(), body, http.StatusBadRequest, coded("bad_request"))
		}
		bob.Expect(`{"data":1}`)
		bob.Quiet()
	})
}
