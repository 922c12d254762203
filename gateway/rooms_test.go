package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

const (
	kickAlice = `{"sub":"alice","channel":"open"}`
	kicked    = `{"type":"unsubscribed","channel":"open","code":"forbidden"}`
)

func wantAsked(t *testing.T, b *roomsBackend, count int) {
	t.Helper()
	if got := b.asked(); got != count {
		t.Fatalf("the backend was asked %d times, want %d", got, count)
	}
}

func TestTheBackendDecidesWhatNoGrantCovers(t *testing.T) {
	withRooms(t, func(t *testing.T, b *roomsBackend, n, _ *node) {
		b.set("alice", "reads", "subscribe")
		b.set("alice", "appears", "presence")
		c := n.join(gt.User("alice", "granted"), "granted")
		c.Refused("forbidden", `"type":"psubscribe","pattern":"open"`)
		n.Dial().Refused("unauthorized", `"type":"subscribe","channel":"open"`)
		wantAsked(t, b, 0)

		for channel, allowed := range map[string]string{"open": "subscribe publish track", "reads": "subscribe", "appears": "track", "closed": ""} {
			for _, kind := range []string{"publish", "track", "subscribe"} {
				const fields = `"type":%q,"channel":%q,"data":1,"state":1`
				if strings.Contains(allowed, kind) {
					c.OK(fields, kind, channel)
				} else {
					c.Refused("forbidden", fields, kind, channel)
				}
			}
		}
		wantAsked(t, b, 4)

		// Another session, a renewed token and HTTP share the answers, refusals too.
		alice := gt.User("alice")
		n.join(alice, "reads").Refused("forbidden", `"type":"subscribe","channel":"closed"`)
		c.Send(`{"id":1,"type":"auth","token":%q}`, gt.User("alice", "granted", "other"))
		c.Expect(`{"type":"ok","id":1}`)
		n.call("POST /api/publish", alice, `{"channel":"reads","data":1}`, http.StatusForbidden, "")
		n.call("POST /api/publish", alice, `{"channel":"open","data":`+padding(100*kb)+`}`, http.StatusOK, `{"receivers":1}`)
		n.call("GET /api/presence?channel=reads", alice, "", http.StatusOK, "")
		n.call("GET /api/history?channel=reads", alice, "", http.StatusOK, "")
		n.call("GET /api/history?channel=closed", alice, "", http.StatusForbidden, "")
		c.Expect(`{"channel":"open","from":"alice"}`)
		wantAsked(t, b, 4)
		if ok, failed := n.Metric(`sluice_hook_seconds_count{hook="authorize",result="ok"}`), n.Metric(`sluice_hook_seconds_count{hook="authorize",result="error"}`); ok != 4 || failed != 0 {
			t.Errorf("the metrics count %v calls and %v failures", ok, failed)
		}
	})
}

func TestChannelsThatComeTogetherShareAQuestion(t *testing.T) {
	t.Parallel()
	b := newRoomsBackend(t)
	n := b.start(t, "")
	c := n.Dial()
	c.Send(`[{"type":"auth","token":%q},%s`, gt.User("alice"), arrayOf(1000, `{"id":#,"type":"subscribe","channel":"open.#"}`)[1:])
	if ok := countOK(t, c, 1000, ""); ok != 1000 {
		t.Fatalf("%d rooms were joined", ok)
	}
	wantAsked(t, b, 2)

	n.call("POST /api/publish", gt.User("bob"), `[{"channel":"open.a","data":1},{"channels":["open.b","open.c"],"data":1},{"channel":"open.d","data":1}]`, http.StatusOK, "")
	wantAsked(t, b, 3)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = n.ServeRESP(listener) }()
	client := redis.NewClient(&redis.Options{Addr: listener.Addr().String(), Password: gt.User("carol")})
	defer client.Close()
	subscription := client.Subscribe(t.Context(), "open.1", "open.2", "open.3")
	defer subscription.Close()
	if _, err := subscription.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantAsked(t, b, 4)
}

func TestAKick(t *testing.T) {
	for _, scope := range []string{kickAlice, `{"sub":"alice"}`, `{"channel":"open"}`} {
		t.Run(scope, func(t *testing.T) {
			withRooms(t, func(t *testing.T, b *roomsBackend, near, far *node) {
				alice, bob := far.join(gt.User("alice"), "open", "open.other"), far.join(gt.User("bob"), "open")
				alice.OK(`"type":"track","channel":"open","state":1`)
				b.set("alice", "open", "")
				near.recheck(scope)
				near.publish("open", "1")
				near.publish("open.other", "2")
				alice.Expect(kicked, `{"data":2}`)
				bob.Expect(`{"data":1}`)
				alice.Refused("forbidden", `"type":"publish","channel":"open","data":1`)
				far.call("GET /api/presence?channel=open", gt.Admin(), "", http.StatusOK, `{"items":[]}`)
			})
		})
	}
}

func TestAClientThatWasRefusedIsTold(t *testing.T) {
	withRooms(t, func(_ *testing.T, b *roomsBackend, near, far *node) {
		named, bare, other := far.Dial(), far.join(gt.User("alice")), far.Dial()
		for c, user := range map[*gt.Client]string{named: "alice", other: "bob"} {
			c.Send(`{"id":1,"type":"auth","token":%q,"client":"c"}`, gt.User(user))
			c.Expect(`{"type":"limits"}`, `{"type":"ok"}`)
		}
		named.Refused("forbidden", `"type":"subscribe","channel":"room"`)
		b.set("alice", "room", "subscribe")
		near.recheck(`{"channel":"room"}`)
		named.Expect(`{"type":"recheck"}`)
		named.OK(`"type":"subscribe","channel":"room"`)
		bare.Quiet()
		other.Quiet()
	})
}

func TestAKickVoidsAnAnswerOnItsWay(t *testing.T) {
	withRooms(t, func(_ *testing.T, b *roomsBackend, near, far *node) {
		alice := far.join(gt.User("alice"))
		asked, release := b.holdNext()
		alice.Send(`{"id":1,"type":"subscribe","channel":"open"}`)
		<-asked
		far.join(gt.User("bob"), "open") // the wait is that session's alone
		b.set("alice", "open", "")
		near.recheck(kickAlice)
		release()
		alice.Expect(`{"id":1,"code":"forbidden"}`)
	})
}

func TestAKickRacesSubscribesAndRenewals(t *testing.T) {
	withRooms(t, func(t *testing.T, b *roomsBackend, near, far *node) {
		for round := range 60 {
			user := fmt.Sprint("user", round)
			c := far.join(gt.User(user, []string{"open", "none"}[round%2]), "open")
			c.Send(`[{"type":"auth","token":%q},{"type":"unsubscribe"},{"type":"subscribe","channel":"open"},{"type":"auth","token":%[1]q},{"id":1,"type":"ping"}]`, gt.User(user))
			time.Sleep(time.Duration(round) * 30 * time.Microsecond)
			b.set(user, "open", "")
			near.recheck(`{"sub":"` + user + `"}`)
			for c.Next().Get("id").Int() != 1 { // until then the first token's grant may still hold
			}
			if far.publish("open", `"late"`) != 0 {
				t.Fatalf("round %d: the user is still in the room", round)
			}
			c.Close()
		}
	})
}

func TestAKickWhileANodeIsCutOff(t *testing.T) {
	t.Parallel()
	b, server := newRoomsBackend(t), redistest.Start(t)
	link := server.Proxy(nil)
	near, far := b.start(t, server.URL), b.start(t, link.URL)
	alice, bob := far.join(gt.User("alice"), "open"), far.join(gt.User("bob"), "open")
	release := link.Hold()
	b.set("alice", "open", "")
	near.recheck(kickAlice)
	near.publish("open", `"during"`)
	far.AwaitMetric("sluice_engine_up", 0)
	far.call("POST /api/recheck", gt.Backend(), `{"sub":"carol"}`, http.StatusServiceUnavailable, "")
	release()
	bob.Expect(`{"type":"gap"}`)
	near.publish("open", `"after"`)
	bob.Expect(`{"data":"after"}`)
	alice.Expect(kicked)
	alice.Quiet()
}

// A node that hears of a recheck late, without having lost Redis, must not deliver what follows the 200 while it asks.
func TestAnOverdueRecheckHoldsBackLaterMessages(t *testing.T) {
	t.Parallel()
	b, server := newRoomsBackend(t), redistest.Start(t)
	n := b.start(t, server.URL)
	alice, bob := n.join(gt.User("alice"), "open"), n.join(gt.User("bob"), "open")
	b.set("alice", "open", "")
	asked, release := b.holdNext()
	server.CLI("PUBLISH", "app:__sluice__:1:rechecks", "recheck gone 1 "+kickAlice)
	server.CLI("PUBLISH", "app:__sluice__:1:rechecks", "overdue gone 1")
	server.CLI("PUBLISH", "app:open", "1")
	<-asked
	release()
	bob.Expect(`{"data":1}`)
	alice.Expect(kicked)
	alice.Quiet()
}

func TestABadBackendLetsNobodyInAndDropsNobody(t *testing.T) {
	t.Parallel()
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	for name, fault := range map[string]http.HandlerFunc{
		"slow": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"down": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"500": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"subscribe":["open.new"]}`, http.StatusInternalServerError)
		},
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"page":  say("<!doctype html>"),
		"null":  say("null"),
		"shape": say(`{"subscribe":"open.new"}`),
		"huge":  say(`{"subscribe":["open.new"]}` + strings.Repeat(" ", 2*mb)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newRoomsBackend(t)
			n := b.start(t, "")
			member, newcomer := n.join(gt.User("alice"), "open"), n.join(gt.User("bob"))
			b.interfere(func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == "/elsewhere" {
					t.Error("the redirect was followed")
				}
				fault(w, r)
				return true
			})
			newcomer.Send("%s", arrayOf(100, `{"id":#,"type":"subscribe","channel":"open.new"}`))
			if ok := countOK(t, newcomer, 100, "unavailable"); ok != 0 {
				t.Fatalf("%d got in", ok)
			}
			n.publish("open", "1")
			member.Expect(`{"data":1}`)

			n.recheck(kickAlice)
			member.Expect(`{"type":"unsubscribed","channel":"open","code":"unavailable"}`)
			gt.Await(t, "two calls to fail", func() bool { return n.Metric(`sluice_hook_seconds_count{hook="authorize",result="error"}`) >= 2 })
			if lines := strings.Count(n.Log(), "no usable answer"); lines != 1 {
				t.Errorf("the log has %d lines about it", lines)
			}
			b.interfere(nil)
			gt.Await(t, "a new try to work", func() bool {
				member.Send(`{"id":0,"type":"subscribe","channel":"open"}`)
				return countOK(t, member, 1, "unavailable") == 1
			})
		})
	}
}

func TestOnlyTheNamesThatWereAskedCount(t *testing.T) {
	t.Parallel()
	b := newRoomsBackend(t)
	b.interfere(func(w http.ResponseWriter, _ *http.Request) bool {
		b.interfere(nil)
		_, _ = io.WriteString(w, `{"subscribe":["*","room.*","secret"],"more":1}`)
		return true
	})
	c := b.start(t, "").join(gt.User("alice"))
	c.Refused("forbidden", `"type":"subscribe","channel":"room.1"`)
	c.Refused("forbidden", `"type":"subscribe","channel":"secret"`)
}

func TestAStormOfQuestionsIsAQueue(t *testing.T) {
	var underWay, most atomic.Int32
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	n := overHTTP(t, func(o *options) {
		o.Authorize = func(_ context.Context, _ string, channels []string) (auth.Grants, error) {
			defer underWay.Add(-1)
			if now := underWay.Add(1); now >= 64 {
				most.Store(max(now, most.Load()))
				fill()
			}
			<-full
			if channels[0] == "panic" {
				panic("in the embedder's function")
			}
			return auth.Grants{Subscribe: channels}, nil
		}
	})
	defer n.reload(func(o *options) { o.Authorize = nil })
	var clients []*gt.Client
	for i := range 200 {
		clients = append(clients, n.join(gt.User(fmt.Sprint("user", i))))
	}
	for _, c := range clients {
		c.Send(`{"id":1,"type":"subscribe","channel":"room"}`)
	}
	for _, c := range clients {
		c.Expect(`{"type":"ok"}`)
	}
	if most.Load() != 64 {
		t.Errorf("%d calls were under way", most.Load())
	}
	clients[0].Refused("unavailable", `"type":"subscribe","channel":"panic"`)
}

func TestWhoMayRecheck(t *testing.T) {
	n := overHTTP(t, nil)
	const route = "POST /api/recheck"
	n.call(route, "", kickAlice, http.StatusUnauthorized, "")
	n.call(route, gt.User("alice", "*"), kickAlice, http.StatusForbidden, "")
	n.call(route, gt.Admin(), kickAlice, http.StatusOK, "")
	for _, body := range []string{`{}`, `{"user":"alice"}`, `{"sub":1}`, `{"channel":"` + strings.Repeat("c", 513) + `"}`} {
		n.call(route, gt.Backend(), body, http.StatusBadRequest, "")
	}
}

func TestHookSettings(t *testing.T) {
	for cause, change := range map[string]func(*options){
		"hook-secret":   func(o *options) { o.AuthorizeURL = "http://127.0.0.1:1" },
		"whsec_":        func(o *options) { o.WebhookURL, o.HookSecret = "http://127.0.0.1:1", "whsec_c2hvcnQ=" },
		"authorize-url": func(o *options) { o.AuthorizeURL, o.HookSecret = "app.example.com/sluice", roomsSecret },
		"webhook-url":   func(o *options) { o.Channels = []gateway.Rule{{Match: "online", Webhook: true}} },
	} {
		o := gt.Options()
		change(&o)
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error about %s", err, cause)
		}
	}
}

func TestPublishingToManyChannelsAndLeavingASessionOut(t *testing.T) {
	withRooms(t, func(_ *testing.T, _ *roomsBackend, near, far *node) {
		const route = "POST /api/publish"
		sender, other := far.Dial(), far.join(gt.Backend(), "a", "b")
		sender.Send(`{"id":1,"type":"ping","client":"c"}`)
		id := sender.Expect(`{"type":"limits"}`, `{"id":1}`).Get("session").Str
		sender.Send(`[{"type":"auth","token":%q},{"id":2,"type":"subscribe","channel":"a"}]`, gt.Backend())
		sender.Expect(`{"type":"limits"}`, `{"id":2}`)

		far.call(route, gt.Backend(), `[{"channels":[],"data":0},{"channels":["a","b","c"],"data":1},{"channels":[],"data":0},{"channel":"b","data":2}]`,
			http.StatusOK, `[{"receivers":0},{"receivers":3},{"receivers":0},{"receivers":1}]`)
		near.call(route, gt.Backend(), `{"channel":"a","data":3,"exclude":"`+id+`"}`, http.StatusOK, "")
		near.call(route, gt.Backend(), `{"channel":"a","data":4,"exclude":null}`, http.StatusOK, "")
		sender.Expect(`{"data":1}`, `{"data":4}`)
		other.Expect(`{"channel":"a","data":1}`, `{"channel":"b","data":1}`, `{"data":2}`, `{"data":3}`, `{"data":4}`)

		alice := gt.User("alice", "a", "many.*")
		near.call(route, alice, `{"channel":"a","data":1,"exclude":"x"}`, http.StatusForbidden, "")
		near.call(route, alice, `[{"channel":"a","data":1},{"channels":["a","b"],"data":1}]`, http.StatusForbidden, "")
		near.call(route, alice, `{"channels":`+arrayOf(2000, `"many.#"`)+`,"data":1}`, http.StatusRequestEntityTooLarge, "")
		near.call(route, gt.Backend(), `{"channels":`+arrayOf(10_000, `"many.#"`)+`,"data":1}`, http.StatusOK, `{"receivers":0}`)
		near.call(route, gt.Backend(), `{"channels":`+arrayOf(10_001, `"many.#"`)+`,"data":1}`, http.StatusRequestEntityTooLarge, "")
		for _, fields := range []string{`"channel":"a","channels":["a"]`, `"channels":"a"`, `"channels":["a",1]`, `"channels":["a",""]`, `"channel":"a","exclude":1`} {
			near.call(route, gt.Backend(), `{"data":1,`+fields+`}`, http.StatusBadRequest, "")
		}
		other.Quiet()
	})
}

func TestAPublishDoesNotWaitBehindALaterQuestion(t *testing.T) {
	t.Parallel()
	b := newRoomsBackend(t)
	n := b.start(t, "")
	alice, bob := n.join(gt.User("alice", "granted")), n.join(gt.User("bob", "granted"), "granted")
	asked, release := b.holdNext()
	alice.Send(`[{"type":"publish","channel":"granted","data":1},{"id":1,"type":"publish","channel":"open","data":0}]`)
	<-asked
	n.publish("granted", "2")
	bob.Expect(`{"data":1}`, `{"data":2}`)
	release()
	alice.Expect(`{"id":1}`)
}
