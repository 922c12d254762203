package session

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// repeatFor has each of some clients act again and again for a while on the fake clock, and counts the turns.
// It gives up at most, since turns that never wait take no time.
func repeatFor(length time.Duration, clients, most int, act func(client int)) int {
	var all sync.WaitGroup
	var turns atomic.Int64
	end := time.Now().Add(length)
	for client := range clients {
		all.Go(func() {
			for ; time.Now().Before(end) && int(turns.Load()) < most; turns.Add(1) {
				act(client)
			}
		})
	}
	all.Wait()
	return int(turns.Load())
}

func wantBetween(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

func TestPermissionChecksCostByTheNumberOfGrants(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		p := open(r)
		login := p.login("alice", names("c%d", 2000)...)
		p.give(login, p.subscribe(names("c%d", 1000)...))
		wantBetween(t, "renewals in a second", repeatFor(time.Second, 1, 100, func(int) { p.give(login) }), 5, 15)
		wantBetween(t, "refused subscriptions", repeatFor(time.Second, 1, 10_000, func(int) { p.give(p.subscribe("other")) }), 4000, 7000)
		wantBetween(t, "refused publishes", repeatFor(time.Second, 1, 20_000, func(int) { p.give(p.publish("other", "1")) }), 10_000, 15_000)

		honest := signedIn(r, "bob")
		honest.give(honest.subscribe(names("c%d", 1000)...))
		want(t, "the wait for a usual renewal", timed(func() { honest.give(honest.login("bob", "*")) }), 0)
	})
}

type endless struct {
	One
	yielded int
}

func (e *endless) All(yield func(Publish, error) bool) {
	for e.yielded < 100_000 && yield(Publish(e.One), nil) {
		e.yielded++
	}
}

func TestARequestIsNotCheckedBeyondWhatItMayHold(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		token := must(auth.Sign(secret, auth.Token{User: "alice", Grants: auth.Grants{Publish: []string{"a"}}}))
		items := &endless{One: One{Channel: []byte("a")}}
		want(t, "the refusal", CodeOf(must(r.Request(token, "", nil)).Publish(items, nil)), TooLarge)
		want(t, "items looked at", items.yielded, defaults.commandBurst()+1)
	})
}

func TestLoginsArePacedAndDebtEnds(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		wantBetween(t, "logins in a second", repeatFor(time.Second, 10, 2000, func(int) { signedIn(r, "alice").hangUp() }), 900, 1250)

		r.Charge(&auth.Identity{User: "alice"}, time.Hour)
		p := open(r)
		want(t, "a login in debt", p.give(p.login("alice", "*")), "rate_limited;")
		time.Sleep(maxDebt)
		want(t, "a later one", p.give(p.login("alice", "*")), "")
	})
}

func TestASessionThatClosesWhileItWaitsReadsNothing(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		p := signedIn(r, "alice")
		p.ChargeRead(2 * readBurst)
		time.AfterFunc(time.Second, func() { p.Close(Lost) })
		_, err := r.Hub.PresenceFor(&p.Session, "a")
		want(t, "the read", err, errOverworked)
		r.accounts.with(p.Account(), func(a *account) { want(t, "readers left", a.readers+len(a.mayRead), 0) })
	})
}

func TestPresenceListsWaitForTheAllowance(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		p := signedIn(r, "alice")
		watch := func() {
			p.refuse(p.Subscribe(Subscribe{Names: []engine.Name{{Text: "a"}}, Presence: true}, func(hub.Confirmation) {}))
		}
		p.SetFormat(&hub.Format{Message: words.Message, Presence: func(*hub.PresenceChange) []byte { return []byte("list;") }})
		p.ChargeRead(2 * readBurst)
		lists := make(chan string)
		go func() { lists <- p.give(watch) }()
		time.Sleep(3 * time.Second)
		want(t, "subscriptions in debt", p.Subscriptions(), 0)
		early := <-lists
		time.Sleep(time.Second)
		want(t, "lists afterwards", early+p.read(), "list;")
		p.hangUp()
	})
}

func TestVisitsArePacedByAddressAndNeverRefused(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		wantBetween(t, "requests in a second", repeatFor(time.Second, 20, 30_000, func(int) { r.PayForVisit("192.0.2.1:1", 0) }), 24_000, 25_100)
		want(t, "another address's wait", timed(func() { r.PayForVisit("192.0.2.2:1", 0) }), 0)
		for range 10_000 {
			r.EndVisit("192.0.2.1:2", 0)
		}
		want(t, "the longest wait", timed(func() { r.PayForVisit("192.0.2.1:3", 0) }), maxPause)

		wantBetween(t, "connections without a token in a second", repeatFor(time.Second, 20, 3000, func(int) {
			r.AwaitVisit("nowhere")
			open(r).hangUp()
		}), 2400, 2550)
	})
}

func TestACrowdAtOneAddressIsNoVisitor(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		var guests []*peer
		for _, user := range names("user%d", 3000) {
			signedIn(r, user).hangUp()
			guests = append(guests, open(r))
		}
		time.Sleep(briefConnection)
		for _, p := range guests {
			p.hangUp()
		}
		r.accounts.with(AccountAt("nowhere"), func(a *account) { want(t, "its charge", a.visits, 0) })
	})
}

func TestGuestsAtOneAddressPayForTheirPatternsTogether(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		var guests []*peer
		for range 50 {
			p := open(r)
			p.identity.Store(must(auth.NewVerifier(auth.Options{Secrets: granting.Secrets, Anonymous: auth.Grants{Subscribe: []string{"*"}}})).Anonymous())
			for stars := range 20 {
				p.give(p.subscribe("c" + strings.Repeat("*", stars+1)))
			}
			p.Queue().SetStalled(true)
			guests = append(guests, p)
		}
		want(t, "the account", guests[0].Account(), queue.Account{Name: "nowhere", Anonymous: true})
		for range 10 { // which costs each alone a twenty-fifth of the burst
			r.Hub.Publish([]engine.Message{{Channel: "c", Data: make([]byte, 500_000)}}, make([]engine.Result, 1))
		}
		want(t, fmt.Sprint("some are closed, with ", r.Count(), " left"), slices.ContainsFunc(guests, func(p *peer) bool { return p.Reason() == Overworked }), true)
	})
}
