//go:build unix

package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

const (
	webhookSecret = "whsec_YSBrZXkgZm9yIHRoZSB0ZXN0cyBvZiB3ZWJob29rcw=="
	webhookGrace  = 1500 * time.Millisecond
	webhookErrors = `sluice_hook_seconds_count{hook="webhook",result="error"}`
)

// An announced is a deployment, and the backend that it tells of presence.
type announced struct {
	t       *testing.T
	a, b    *node             // the same without Redis
	redis   *redistest.Server // may be nil
	backend *httptest.Server
	trouble atomic.Pointer[http.HandlerFunc] // answers in the backend's place
	marks   int

	mu      sync.Mutex
	tried   []gateway.PresenceEvent // in requests that met trouble
	taken   []gateway.PresenceEvent // each once
	checked int
}

// startAnnounced returns once the gap of the first start has come.
func startAnnounced(t *testing.T, redis *redistest.Server) *announced {
	d := &announced{t: t, redis: redis}
	d.backend = httptest.NewServer(d)
	t.Cleanup(d.backend.Close)
	d.a = d.start(nil)
	if d.b = d.a; redis != nil {
		d.b = d.start(nil)
	}
	d.expect("gap")
	return d
}

func aloneAndOnRedis(t *testing.T, test func(*testing.T, *announced)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		test(t, startAnnounced(t, nil))
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, startAnnounced(t, redistest.Start(t)))
	})
}

func (d *announced) start(change func(*options)) *node {
	return startNode(d.t, gt.Polled, func(o *options) {
		o.WebhookURL, o.HookSecret, o.WebhookGrace = d.backend.URL, webhookSecret, webhookGrace
		o.Channels = []gateway.Rule{{Match: "online.exempt"}, {Match: "online.*", Webhook: true}}
		if d.redis != nil {
			o.RedisURL, o.RedisPrefix = d.redis.URL, "app:"
		}
		if change != nil {
			change(o)
		}
	})
}

func (d *announced) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	var request struct{ Events []gateway.PresenceEvent }
	verifier, _ := standardwebhooks.NewWebhook(webhookSecret)
	if err := errors.Join(verifier.Verify(body, r.Header), json.Unmarshal(body, &request)); err != nil || len(request.Events) > 100 {
		d.t.Errorf("%v in %s", err, body)
	}
	if trouble := d.trouble.Load(); trouble != nil {
		d.mu.Lock()
		d.tried = append(d.tried, request.Events...)
		d.mu.Unlock()
		(*trouble)(w, r)
	} else {
		d.take(request.Events)
	}
}

func (d *announced) take(events []gateway.PresenceEvent) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, event := range events {
		if event.ID == "" || time.Since(event.Time).Abs() > time.Minute {
			d.t.Errorf("got %+v", event)
		}
		if !slices.Contains(d.taken, event) {
			d.taken = append(d.taken, event)
		}
	}
}

// through returns the unchecked events up to the wanted one, each written as in "left online.a ann".
func (d *announced) through(want string) (got []string) {
	d.t.Helper()
	gt.Await(d.t, "the event "+want, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, event := range d.taken[d.checked:] {
			d.checked++
			if got = append(got, strings.TrimSpace(event.Type+" "+event.Channel+" "+event.User)); got[len(got)-1] == want {
				return true
			}
		}
		return false
	})
	return got
}

func (d *announced) expect(want ...string) {
	d.t.Helper()
	if got := d.through(want[len(want)-1]); !slices.Equal(got, want) {
		d.t.Fatalf("got %q, want %q", got, want)
	}
}

// quiet checks that nothing comes for a whole grace, which a further user's visit measures.
func (d *announced) quiet() {
	d.t.Helper()
	d.marks++
	user := fmt.Sprint("mark", d.marks)
	d.b.appear(user, "online.marks").Close()
	d.expect("joined online.marks "+user, "left online.marks "+user)
}

func (d *announced) awaitTry() (first gateway.PresenceEvent) {
	d.t.Helper()
	gt.Await(d.t, "a request", func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		if len(d.tried) > 0 {
			first = d.tried[0]
		}
		return len(d.tried) > 0
	})
	return first
}

func (n *node) appear(user string, channels ...string) *gt.Client {
	n.t.Helper()
	c := n.Login(gt.User(user, "*"))
	for _, channel := range channels {
		c.OK(`"type":"track","channel":%q,"state":1`, channel)
	}
	return c
}

func neverAnswer(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestWebhookTellsOfTheFirstEntryAndTheLast(t *testing.T) {
	aloneAndOnRedis(t, func(_ *testing.T, d *announced) {
		d.a.Login(gt.Backend()).OK(`"type":"track","channel":"online.a","state":1`)
		first := d.a.appear("ann", "other", "online.exempt", "online.a")
		d.expect("joined online.a ann")
		first.OK(`"type":"track","channel":"online.a","state":2`)
		second := d.b.appear("ann", "online.a")
		first.Close()
		d.quiet()

		third := d.a.appear("ann")
		second.OK(`"type":"untrack","channel":"online.a"`) // as in a reload of the page
		third.OK(`"type":"track","channel":"online.a","state":1`)
		d.quiet()

		third.Close()
		d.expect("left online.a ann")
		d.b.appear("ann", "online.a")
		d.expect("joined online.a ann")
	})
}

func TestWebhookFollowsAReload(t *testing.T) {
	aloneAndOnRedis(t, func(_ *testing.T, d *announced) {
		setWebhook := func(on bool) {
			for _, n := range []*node{d.b, d.a} {
				n.reload(func(o *options) {
					o.Channels = []gateway.Rule{{Match: "online.*", Webhook: true}, {Match: "room", Webhook: on}}
				})
			}
		}
		ann := d.a.appear("ann", "room", "online.a")
		d.expect("joined online.a ann")
		setWebhook(true)
		d.b.appear("bob", "online.b").Close()
		got := slices.Compact(slices.Sorted(slices.Values(d.through("left online.b bob")))) // each node adds a gap
		if !slices.Equal(got, []string{"gap", "joined online.b bob", "joined room ann", "left online.b bob"}) {
			d.t.Fatalf("got %q", got)
		}
		setWebhook(false)
		d.quiet()
		ann.Close()
		d.expect("left online.a ann")
		d.quiet()
	})
}

func TestWebhookRetriesInOrder(t *testing.T) {
	for name, trouble := range map[string]http.HandlerFunc{
		"500":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		"redirect": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusTemporaryRedirect) },
		"down":     func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			aloneAndOnRedis(t, func(t *testing.T, d *announced) {
				d.trouble.Store(&trouble)
				var want []string
				for i := range 120 {
					[]*node{d.a, d.b}[i%2].appear(fmt.Sprint("u", i), "online.a")
					want = append(want, fmt.Sprint("joined online.a u", i))
				}
				first := d.awaitTry()
				gt.Await(t, "a retry", func() bool { return max(d.a.Metric(webhookErrors), d.b.Metric(webhookErrors)) >= 2 })
				d.trouble.Store(nil)
				d.expect(want...)
				if d.taken[1] != first {
					t.Errorf("%+v became %+v", first, d.taken[1])
				}
				log := strings.Join(slices.Compact([]string{d.a.Log(), d.b.Log()}), "")
				if count := strings.Count(log, "hook=webhook"); count != 1 {
					t.Errorf("the failure was logged %d times", count)
				}
			})
		})
	}
}

func TestSlowWebhookHoldsNothingUp(t *testing.T) {
	aloneAndOnRedis(t, func(t *testing.T, d *announced) {
		d.trouble.Store(new(http.HandlerFunc(neverAnswer)))
		d.a.appear("ann", "online.a")
		first := d.awaitTry()
		bob := d.b.appear("bob", "online.a")
		bob.OK(`"type":"subscribe","channel":"news"`)
		d.a.publish("news", "1")
		bob.Expect(`{"data":1}`)
		d.trouble.Store(nil)
		if d.redis != nil {
			d.start(nil)
		}
		for _, n := range []*node{d.a, d.b} {
			if n.Shutdown(t.Context()); n.Metric(webhookErrors) > 0 {
				t.Error("the shutdown waited for the request to time out")
			}
		}
		if d.redis == nil {
			d.start(nil)
			d.expect("gap")
			return
		}
		d.expect("joined online.a ann", "joined online.a bob")
		if d.through("left online.a bob"); d.taken[1] != first {
			t.Errorf("under another sender, %+v became %+v", first, d.taken[1])
		}
	})
}

func TestWebhookAsAFunction(t *testing.T) {
	aloneAndOnRedis(t, func(_ *testing.T, d *announced) {
		var calls atomic.Int32
		for _, n := range []*node{d.a, d.b} {
			n.reload(func(o *options) {
				o.WebhookURL, o.Webhook = "", func(_ context.Context, events []gateway.PresenceEvent) error {
					if calls.Add(1) == 1 {
						return errors.New("not yet")
					}
					d.take(events)
					return nil
				}
			})
		}
		d.backend.Close()
		d.quiet()
	})
}

func TestWebhookAfterRedisLosesData(t *testing.T) {
	t.Parallel()
	faults := map[string]func(*redistest.Server){
		"flush":   func(r *redistest.Server) { r.CLI("FLUSHALL") },
		"restart": func(r *redistest.Server) { r.CLI("SAVE"); r.Restart() },
	}
	for _, key := range []string{"", ":members", ":away", ":nodes", ":events", ":entries:*"} {
		faults["eviction of webhook"+key] = func(r *redistest.Server) {
			r.CLI(append([]string{"DEL"}, strings.Fields(r.CLI("KEYS", "app:__sluice__:1:webhook"+key))...)...)
		}
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startAnnounced(t, redistest.Start(t))
			ann := d.a.appear("ann", "online.a")
			d.expect("joined online.a ann")
			fault(d.redis)
			if d.expect("gap"); name != "restart" {
				d.through("joined online.a ann")
			}
			ann.Close()
			if d.through("left online.a ann"); name == "eviction of webhook:members" {
				d.through("gap")
			}
		})
	}
}

func TestWebhookAfterAFailover(t *testing.T) {
	t.Parallel()
	group := redistest.StartGroup(t, "", "")
	d := startAnnounced(t, &redistest.Server{URL: group.URL})
	ann := d.a.appear("ann", "online.a")
	d.expect("joined online.a ann")
	group.Failover()
	d.through("gap")
	// The new primary may lack her entry until her node has moved too. Only for a user who is listed is left due.
	gt.Await(t, "her entry to be listed", func() bool {
		return strings.Contains(d.b.Do(http.MethodGet, "/api/presence?channel=online.a", gt.Admin(), "").Body, `"ann"`)
	})
	ann.Close()
	d.through("left online.a ann")
}

// To the others, a node without the rule is what one of the first release is.
func TestWebhookBesideANodeThatDoesNotAnnounce(t *testing.T) {
	t.Parallel()
	d := startAnnounced(t, redistest.Start(t))
	silent := d.start(func(o *options) { o.Channels = nil })
	silent.appear("ann", "online.a")
	d.a.appear("ann", "online.a").Close()
	d.expect("joined online.a ann")
	d.quiet()
	silent.Shutdown(t.Context())
	d.expect("gap", "left online.a ann")
}
