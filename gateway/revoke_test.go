//go:build unix

package gateway_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// issuedIn returns a token from an issuer whose clock is that many seconds ahead.
func issuedIn(seconds int64, user string) string {
	return gt.Sign(gt.Secret, gt.Claims{"sub": user, "iat": time.Now().Unix() + seconds, "sluice": gt.Claims{"publish": []string{"a"}}})
}

func (n *node) revoke(format string, args ...any) {
	n.t.Helper()
	n.call("POST /api/revoke", gt.Admin(), fmt.Sprintf(format, args...), http.StatusOK, "")
}

func (n *node) takes(token string) bool {
	return n.Do(http.MethodPost, "/api/publish", token, aMessage).Status != http.StatusUnauthorized
}

func (n *node) wantRefused(tokens ...string) {
	n.t.Helper()
	for _, token := range tokens {
		n.call("POST /api/publish", token, aMessage, http.StatusUnauthorized, coded("unauthorized"))
		c := n.Dial()
		c.Refused("unauthorized", `"type":"auth","token":%q`, token)
		c.ExpectClose(4001)
	}
}

func awaitNextSecond() { time.Sleep(time.Until(time.Unix(time.Now().Unix()+1, 0))) }

func inStateDir(dir string) func(*options) { return func(o *options) { o.StateDir = dir } }

func inCluster(redis *redistest.Server) func(*options) {
	return func(o *options) { o.RedisURL, o.RedisPrefix = redis.URL, "test:" }
}

func startReady(t *testing.T, change func(*options)) *node {
	n := startNode(t, gt.Polled, change)
	gt.Await(t, "the node to be ready", func() bool { return n.Do(http.MethodGet, "/readyz", "", "").Status == http.StatusOK })
	return n
}

func TestARevocationOutlastsARestart(t *testing.T) {
	state := inStateDir(filepath.Join(t.TempDir(), "state"))
	first, old := overHTTP(t, state), gt.User("alice")
	first.revoke(`{"sub":"alice"}`)
	first.Shutdown(t.Context())
	second := startNode(t, gt.Polled, state)
	second.wantRefused(old, alicesToken("iat", nil))
	second.join(issuedIn(1, "alice"))
	second.join(gt.User("bob"))
}

func TestARevocationThatCannotBeSavedBindsAndSaysSo(t *testing.T) {
	n, old := overHTTP(t, inStateDir(filepath.Join(os.DevNull, "state"))), gt.User("alice")
	c := n.join(old)
	answer := n.call("POST /api/revoke", gt.Admin(), `{"sub":"alice"}`, http.StatusServiceUnavailable, coded("unavailable"))
	if message := answer.Get("message").Str; !strings.Contains(message, "not saved") || !strings.Contains(message, "state-dir") {
		t.Errorf("got %q", message)
	}
	c.ExpectClose(4003)
	n.wantRefused(old)
}

func TestStateDirIsUnusedUnderDevAndWithRedis(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	for _, change := range []func(*options){func(o *options) { o.Dev = true }, inCluster(redistest.Start(t))} {
		startReady(t, func(o *options) { o.StateDir = dir; change(o) }).revoke(`{"sub":"alice"}`)
		if _, err := os.Stat(dir); err == nil {
			t.Fatal("it was made")
		}
	}
}

func TestRevocationWithTheIssuersClockAhead(t *testing.T) {
	for name, deployment := range map[string]func(*testing.T) func(*options){
		"on one node":        func(t *testing.T) func(*options) { return inStateDir(t.TempDir()) },
		"across a state-dir": func(t *testing.T) func(*options) { return inStateDir(t.TempDir()) },
		"across a cluster":   func(t *testing.T) func(*options) { return inCluster(redistest.Start(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const lead = 20
			shared := deployment(t)
			used := startReady(t, shared)
			asked := used
			if name != "on one node" {
				asked = startReady(t, shared)
			}
			awaitNextSecond() // so that each token arrives in the second of its making, and shows the whole lead
			connected, gone, overHTTP := issuedIn(lead, "alice"), issuedIn(lead, "bob"), issuedIn(lead, "carol")
			c := used.join(connected)
			used.join(gone).Close()
			used.call("POST /api/publish", overHTTP, aMessage, http.StatusOK, "")
			awaitNextSecond()
			old := []string{connected, gone, overHTTP, issuedIn(lead, "alice")} // the last is never shown

			for _, user := range []string{"dave", "alice", "bob", "carol"} {
				asked.revoke(`{"sub":%q,"reconnect":true}`, user)
			}
			fresh := []string{issuedIn(lead+1, "alice"), issuedIn(1, "dave")}
			if used == asked {
				used.wantRefused(old...)
			}
			c.ExpectClose(4002)
			// Shown to a node too early, the tokens would teach it the lead. These show next to none.
			for _, user := range []string{"alice", "bob", "carol"} {
				gt.Await(t, "the cut-off to reach the node that was asked", func() bool { return !asked.takes(issuedIn(2, user)) })
			}
			for _, n := range []*node{used, asked, startReady(t, shared)} {
				n.wantRefused(old...)
				for _, token := range fresh {
					n.join(token)
				}
			}
		})
	}
}

func TestRevokingBefore(t *testing.T) {
	t.Parallel()
	cluster := inCluster(redistest.Start(t))
	asked, other := startReady(t, cluster), startReady(t, cluster)
	// Entra dates its tokens five minutes early. The other issuer's clock is ahead.
	for user, offset := range map[string]int64{"entra": -300, "ahead": 10} {
		old := issuedIn(offset, user)
		before := time.Now().Unix() + offset
		fresh := issuedIn(offset+1, user)
		ends, stays := other.join(old), other.join(fresh)
		asked.revoke(`{"sub":%q,"reconnect":true,"before":%d.5}`, user, before)
		ends.ExpectClose(4002)
		for _, n := range []*node{asked, other} {
			n.wantRefused(old)
			n.join(fresh)
		}
		stays.Quiet()
		asked.revoke(`{"sub":%q,"before":1}`, user)
		asked.wantRefused(old)
	}
	for _, before := range []any{0, -1, `"soon"`, time.Now().UnixMilli(), 1e300} {
		asked.call("POST /api/revoke", gt.Admin(), fmt.Sprintf(`{"sub":"bob","before":%v}`, before), http.StatusBadRequest, coded("bad_request"))
	}
	asked.join(gt.User("bob"))
}

func TestRevocationsAreStoredAsEarlierNodesReadThem(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := startReady(t, inCluster(redis))
	n.join(issuedIn(20, "alice"))
	n.revoke(`{"sub":"alice"}`)
	n.revoke(`{"sub":"bob","before":7}`)
	key := redis.CLI("KEYS", "*revoked")
	if got := redis.CLI("HGET", key, "bob"); got != `{"user":"bob","exact":true,"at":7,"reconnect":false}` {
		t.Errorf("got %s", got)
	}
	if got := redis.CLI("HGET", key, "alice"); !regexp.MustCompile(`^{"user":"alice","lead":\d+,"at":\d+,"reconnect":false}$`).MatchString(got) {
		t.Errorf("got %s", got)
	}
}

func TestARevocationReachesOtherNodesThoughRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	asked, other := startReady(t, inCluster(redis)), startReady(t, inCluster(redis))
	c := other.join(gt.User("alice"))
	redis.CLI("CONFIG", "SET", "min-replicas-to-write", "1")
	asked.call("POST /api/revoke", gt.Admin(), `{"sub":"alice"}`, http.StatusServiceUnavailable, coded("unavailable"))
	other.AwaitMetric("sluice_sessions", 0)
	c.ExpectClose(4003)
}

// withSID returns a token of alice's that was issued that many seconds from now.
func withSID(sid any, seconds int64) string {
	return gt.Sign(gt.Secret, gt.Claims{"sub": "alice", "sid": sid, "iat": time.Now().Unix() + seconds, "sluice": gt.Claims{"publish": []string{"a"}}})
}

// onSharedState runs a test whose nodes share a state-dir, and again with Redis.
func onSharedState(t *testing.T, test func(*testing.T, func(*options))) {
	t.Run("state-dir", func(t *testing.T) { t.Parallel(); test(t, inStateDir(t.TempDir())) })
	t.Run("cluster", func(t *testing.T) { t.Parallel(); test(t, inCluster(redistest.Start(t))) })
}

func TestRevokingASID(t *testing.T) {
	onSharedState(t, func(t *testing.T, shared func(*options)) {
		const odd = "a/\"é😀\x00\n"
		asked, other := startReady(t, shared), startReady(t, shared)
		spared := []string{withSID("laptop", 0), gt.User("alice"), gt.Sign(gt.Secret, gt.Claims{"sub": "bob", "sid": odd})}
		stay := []*gt.Client{other.join(spared[0]), other.join(spared[1]), other.join(spared[2]), other.join(withSID(odd, 0))}
		phone, tablet, renewed := other.join(withSID(odd, 20)), other.join(withSID(9007199254740993, 0)), other.join(spared[0])
		stay[3].OK(`"type":"auth","token":%q`, spared[0])
		renewed.OK(`"type":"auth","token":%q`, withSID(odd, 0))
		slow := asked.begin("POST /api/publish", withSID(odd, 0), aMessage)

		asked.revoke(`{"sub":"alice","sid":"a/\"é😀\u0000\n"}`)
		asked.revoke(`{"sub":"alice","sid":9007199254740993,"reconnect":true}`)
		if slow() != http.StatusUnauthorized {
			t.Error("its body was published after the revocation")
		}
		phone.ExpectClose(4003)
		renewed.ExpectClose(4003)
		tablet.ExpectClose(4002)
		for _, c := range stay {
			c.Refused("unauthorized", `"type":"auth","token":%q`, withSID(odd, 0))
			c.Quiet()
		}
		for _, n := range []*node{asked, other, startReady(t, shared)} {
			n.wantRefused(withSID(odd, -100), withSID(odd, 25), withSID("9007199254740993", 25))
			for _, token := range spared {
				n.join(token)
			}
		}
	})
}

func TestABadSIDRevokesNothing(t *testing.T) {
	n := overHTTP(t, inStateDir(t.TempDir()))
	for _, sid := range []string{`""`, `null`, `true`, `["a"]`, `"\ud83d"`, `"a","before":7`, `"` + strings.Repeat("x", 513) + `"`} {
		n.call("POST /api/revoke", gt.Admin(), `{"sub":"alice","sid":`+sid+`}`, http.StatusBadRequest, coded("bad_request"))
	}
	n.call("POST /api/revoke", gt.Admin(), `{"sid":"a"}`, http.StatusBadRequest, coded("bad_request"))
	n.join(withSID("a", -100))
}

func TestAForgottenSIDStaysOut(t *testing.T) {
	onSharedState(t, func(t *testing.T, shared func(*options)) {
		n, ahead := startReady(t, shared), withSID("000", 30)
		innocent, without := n.join(withSID("laptop", 0)), n.join(gt.User("alice"))
		for i := range engine.MaxRevokedSIDs + 1 {
			if i == engine.MaxRevokedSIDs-1 {
				innocent.Quiet()
			}
			n.revoke(`{"sub":"alice","sid":"%03d"}`, i)
		}
		innocent.ExpectClose(4002)
		without.Quiet()
		awaitNextSecond()
		for _, n := range []*node{n, startReady(t, shared)} {
			n.wantRefused(ahead, withSID("002", 30))
			n.join(withSID("laptop", 30))
		}
	})
}

func TestSIDsAreBoundedInRedisAndHiddenFromEarlierNodes(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := startReady(t, inCluster(redis))
	for i := range engine.MaxRevokedSIDs + 5 {
		n.revoke(`{"sub":"alice","sid":%d}`, i)
	}
	key := redis.CLI("KEYS", "*revoked")
	stored := func() bool {
		all := redis.CLI("HVALS", key)
		return strings.HasPrefix(all, "[") && strings.Count(all, `"sid"`) == engine.MaxRevokedSIDs
	}
	if !stored() || redis.CLI("HEXISTS", key, "alice") != "0" {
		t.Errorf("got %q", redis.CLI("HGETALL", key))
	}
	redis.CLI("DEL", key)
	gt.Await(t, "the node to store them again", stored)
}

func TestASIDThatRedisRefusedIsStoredLater(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := startReady(t, inCluster(redis))
	n.revoke(`{"sub":"alice","sid":"laptop"}`)
	redis.CLI("CONFIG", "SET", "min-replicas-to-write", "1")
	n.call("POST /api/revoke", gt.Admin(), `{"sub":"alice","sid":"phone"}`, http.StatusServiceUnavailable, coded("unavailable"))
	n.wantRefused(withSID("phone", 0))
	redis.CLI("CONFIG", "SET", "min-replicas-to-write", "0")
	key := redis.CLI("KEYS", "*revoked")
	gt.Await(t, "it to be stored", func() bool { return strings.Contains(redis.CLI("HVALS", key), "phone") })
	startReady(t, inCluster(redis)).wantRefused(withSID("phone", 0), withSID("laptop", 0))
}
