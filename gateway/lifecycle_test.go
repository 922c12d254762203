package gateway_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestReload(t *testing.T) {
	onPaths(t, func(o *options) { o.Grants.Users.Subscribe = []string{"{sub}.*"} }, func(t *testing.T, n *node) {
		c := n.join(gt.User("alice", "a", "b"), "a", "alice.inbox")
		n.checkOrigin("https://new.test", false)
		n.reload(func(o *options) {
			o.JWTSecret, o.JWTOldSecret = otherSecret, gt.Secret
			o.Grants.Users.Subscribe = []string{"news"}
			o.AllowedOrigins = []string{"https://new.test"}
			o.Channels = []gateway.Rule{{Match: "a", Keep: 1}}
			o.MaxSubscriptions = 2
		})
		c.Expect(`{"type":"unsubscribed","channel":"alice.inbox","code":"forbidden"}`)
		c.OK(`"type":"subscribe","channel":"news"`)
		c.Refused("too_many", `"type":"subscribe","channel":"b"`)
		n.checkOrigin("https://new.test", true)
		if message := c.Expect(`{"channel":"a"}`); message.Get("cursor").Str == "" {
			t.Errorf("%s has no cursor", message.Raw)
		}
		n.join(gt.User("bob"))

		c.OK(`"type":"auth","token":%q`, gt.Sign(otherSecret, gt.Claims{"sub": "alice", "sluice": gt.Claims{"subscribe": []string{"a", "b"}}}))
		n.reload(func(o *options) { o.JWTOldSecret = "" })
		for setting, spoil := range map[string]func(*options){
			"jwt-secret":        func(o *options) { o.JWTSecret = "short" },
			"allowed-origins":   func(o *options) { o.AllowedOrigins = []string{"example.com/app"} },
			"grants":            func(o *options) { o.Grants.Users.Subscribe = []string{"{sub}*"} },
			"channels":          func(o *options) { o.Channels = []gateway.Rule{{Match: "a", Keep: -1}} },
			"max-subscriptions": func(o *options) { o.MaxSubscriptions = -1 },
			"state-dir":         func(o *options) { o.StateDir = t.TempDir() },
			"dev":               func(o *options) { o.Dev = true },
		} {
			bad := gt.Options()
			spoil(&bad)
			if err := n.Reload(bad); err == nil || !strings.Contains(err.Error(), setting) {
				t.Errorf("a bad %s gave %v", setting, err)
			}
			c.Refused("unauthorized", `"type":"auth","token":%q`, gt.User("alice", "*"))
			c.Refused("too_many", `"type":"subscribe","channel":"b"`)
		}
		c.OK(`"type":"auth","token":%q`, gt.Sign(otherSecret, gt.Claims{"sub": "alice", "sluice": gt.Claims{"admin": true}}))
	})
}

// drain starts to shut the node down, and returns once it says so. The channel is closed when that is done.
func (n *node) drain(ctx context.Context) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		n.Shutdown(ctx)
	}()
	gt.Await(n.t, "/readyz to fail", func() bool { return n.Do(http.MethodGet, "/readyz", "", "").Status == http.StatusServiceUnavailable })
	return done
}

func awaitDone(t *testing.T, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(gt.Patience):
		t.Fatal("the drain does not end")
	}
}

func TestDrainIsSpread(t *testing.T) {
	const sessions, over = 60, 2 * time.Second
	onPaths(t, func(o *options) { o.Drain = over }, func(t *testing.T, n *node) {
		var readers sync.WaitGroup
		defer readers.Wait()
		for range sessions {
			c := n.join(gt.Backend(), "a")
			readers.Go(func() {
				if _, code := c.ReadToClose(); code != 1012 {
					t.Errorf("got close %d", code)
				}
			})
		}
		start := time.Now()
		done := n.drain(t.Context())
		socket := n.Connect()
		_ = socket.Write(n.Handshake())
		if got := socket.ReadResponse(); got.Status != http.StatusServiceUnavailable || !gt.Matches(got.Body, coded("unavailable")) {
			t.Errorf("a new socket got %+v", got)
		}
		n.call("GET /healthz", "", "", http.StatusOK, "")
		gt.Await(t, "the last close", func() bool {
			left := n.call("POST /api/publish", gt.Backend(), `{"channel":"a","data":1}`, http.StatusOK, "").Get("receivers").Float()
			if due := sessions*time.Since(start).Seconds()/over.Seconds() + 3; sessions-left > due {
				t.Fatalf("only %v sessions are left after %v", left, time.Since(start))
			}
			return left == 0
		})
		awaitDone(t, done)
	})
}

func TestDrainFlushesQueuesAndEndsEarly(t *testing.T) {
	onPathsAndFormats(t, func(o *options) { o.Drain = time.Hour }, func(t *testing.T, n *node) {
		f, behind := n.feed("a"), n.stall("a")
		f.fill(behind, 2*mb)
		done := n.drain(t.Context())
		events, code := behind.ReadToClose()
		if expectNumbers(t, 0, events...); len(events) != f.sent || code != 1012 {
			t.Errorf("got %d of %d messages, and close %d", len(events), f.sent, code)
		}
		f.fast.ExpectClose(1012)
		awaitDone(t, done)
	})
}

func TestDrainOutlastsNoStalledSocket(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		n.feed("a").fill(n.stall("a"), 2*mb)
		_ = n.Dial().Write(gt.Header(gt.Final|gt.Text, 100))
		awaitDone(t, n.drain(t.Context()))
	})
}

func TestTLSFromAnEmbeddersOwnListener(t *testing.T) {
	t.Parallel()
	n := startNode(t, gt.PortableTLS, bufferLimit(mb, 0, 0))
	f, slow := n.feed("a"), n.stall("a")
	f.fill(slow, mb/2)
	n.call("POST /api/publish", gt.Backend(), `{"channel":"b","data":1}`, http.StatusOK, `{"receivers":0}`)
	gt.Await(t, "the drop", func() bool { return f.step() == 0 })
	n.expectDrops("hard", 1)
	expectCutShort(t, slow, 0)
	done := n.drain(t.Context())
	f.fast.ExpectClose(1012)
	awaitDone(t, done)
}
