package session

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// These tests run on a fake clock, on which only waits take time.

var defaults = Limits{MaxSubscriptions: 1000, MaxUserConnections: 100, MaxUserPatterns: 256, CommandRate: 100, ByteRate: 1 << 20}

func limited(t *testing.T, test func(*testing.T, *Registry)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRegistry(t, Grants)
		r.Reload(defaults)
		test(t, r)
	})
}

func (p *peer) admitted(command func()) func() {
	return func() {
		if err := p.Admit(); err != nil {
			p.refuse(err)
		} else {
			command()
		}
	}
}

func (p *peer) hangUp() {
	p.Close(ClientClosed)
	p.Readable()
	p.Queue().Discard()
	p.Closed()
}

func signedIn(r *Registry, user string) *peer {
	p := open(r)
	p.give(p.login(user, "*"))
	return p
}

func (p *peer) flood(count int, channel string) (passed int) {
	return strings.Count(p.give(slices.Repeat([]func(){p.admitted(p.publish(channel, "1"))}, count)...), "reached")
}

func names(format string, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf(format, i))
	}
	return all
}

func timed(run func()) time.Duration {
	start := time.Now()
	run()
	return time.Since(start)
}

func TestReconnectingRefillsOnlyTheRoomToSubscribe(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		first := signedIn(r, "alice")
		want(t, "at first", first.flood(2000, "a"), 1100)
		want(t, "in a second tab", signedIn(r, "alice").flood(1000, "a"), 1000)
		first.hangUp()

		passed := 0
		took := timed(func() {
			for range 50 {
				p := signedIn(r, "alice")
				want(t, "subscriptions", strings.Count(p.give(p.admitted(p.subscribe(names("c%d", 1000)...))), "joined"), 1000)
				passed += p.flood(1090, "a")
				p.hangUp()
			}
		})
		want(t, fmt.Sprint(passed, " more in ", took, " is within the rate"), passed <= int(100*took.Seconds())+1, true)

		time.Sleep(time.Minute)
		r.accounts.with(queue.Account{}, func(*account) { want(t, "other accounts that are left", len(r.accounts.byKey), 1) })
	})
}

func TestNamesAndFramingCount(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		passed, name := 0, strings.Repeat("n", 500)
		took := timed(func() {
			for range 5 {
				passed += signedIn(r, "alice").flood(1000, name)
			}
		})
		want(t, fmt.Sprint(passed, " messages are within the limit"), float64(passed*len(name)) < (1+took.Seconds())*(1<<20), true)
	})
}

func TestBeginningAKeptChannelIsCharged(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		publishAll := func(p *peer) time.Duration {
			return timed(func() {
				for _, channel := range names("kept%d", 1000) {
					p.give(p.publish(channel, "1"))
				}
			})
		}
		want(t, "who begins them waits", publishAll(signedIn(r, "alice")) > time.Second, true)
		want(t, "who goes on with them", publishAll(signedIn(r, "bob")), 0)
	})
}

func TestASenderPaysForItsOwnCopiesAlone(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		var room []*peer
		for _, user := range names("user%d", 1000) {
			p := signedIn(r, user)
			p.give(p.subscribe("room"))
			room = append(room, p)
		}
		want(t, "the wait of a sender to a large room", timed(func() { room[0].give(room[0].publish("room", strings.Repeat("x", 200_000))) }), 0)

		var patterns []string
		for i := range 256 {
			patterns = append(patterns, "own"+strings.Repeat("*", i+1))
		}
		var greedy []*peer
		for range 20 {
			p := signedIn(r, "greedy")
			p.give(p.subscribe(patterns...))
			greedy = append(greedy, p)
		}
		want(t, "a large message to 5,120 copies", greedy[0].give(greedy[0].publish("own", strings.Repeat("x", 900_000))), "rate_limited;")
		before := r.Hub.Stats().Delivered
		took := timed(func() {
			var all sync.WaitGroup
			for _, p := range greedy[:4] {
				all.Go(func() {
					for range 40 {
						p.give(p.publish("own", "1"))
					}
				})
			}
			for _, p := range greedy[4:] {
				p.Queue().SetStalled(true)
			}
			all.Wait()
		})
		work := time.Duration(r.Hub.Stats().Delivered-before) * hub.CopyWork(0)
		want(t, fmt.Sprint(work, " of work in ", took, " is a share"), work > workBurst && work <= workBurst+took/4, true)
		want(t, "sessions", r.Count(), 1020)
	})
}

func TestPatternsThatMakeOthersMessagesCostlyAreClosed(t *testing.T) {
	for kind, test := range map[string]struct {
		pattern       func(int) string
		channel, data string
	}{
		"copies":   {func(i int) string { return "c" + strings.Repeat("*", i+1) }, "c", strings.Repeat("x", 500_000)},
		"matching": {func(i int) string { return fmt.Sprintf("*[^%d]", i) + strings.Repeat("*a?", 150) + "*b" }, strings.Repeat("a", 512), "1"},
	} {
		limited(t, func(t *testing.T, r *Registry) {
			honest, greedy := signedIn(r, "honest"), signedIn(r, "greedy")
			honest.give(honest.subscribe("c", "c*", "*c", "other*"))
			for i := range 256 {
				greedy.give(greedy.subscribe(test.pattern(i)))
			}
			honest.Queue().SetStalled(true)
			greedy.Queue().SetStalled(true)
			for sent := 0; !greedy.Closing() && sent < 5000; sent++ {
				r.Hub.Publish([]engine.Message{{Channel: test.channel, Data: []byte(test.data)}}, make([]engine.Result, 1))
			}
			want(t, kind, [2]*Reason{honest.Reason(), greedy.Reason()}, [2]*Reason{nil, Overworked})
		})
	}
}

func TestScansAreCharged(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		for _, channel := range names("kept"+strings.Repeat("n", 500)+"%d", 500) {
			r.Hub.Publish([]engine.Message{{Channel: channel}}, make([]engine.Result, 1))
		}
		scan := func(p *peer, times int) time.Duration {
			return timed(func() {
				for range times {
					p.give(func() {
						p.refuse(p.Subscribe(Subscribe{Names: []engine.Name{{Text: "k*z", Pattern: true}}, Latest: true}, func(hub.Confirmation) {}))
					})
				}
			})
		}
		want(t, "a greedy user waits", scan(signedIn(r, "greedy"), 500) > time.Second, true)
		want(t, "and in a new session", scan(signedIn(r, "greedy"), 10) > 0, true)
		want(t, "another's wait", scan(signedIn(r, "honest"), 10), 0)
	})
}

func TestAFloodBeforeLoginIsClosedAndHoldsNoLoginUp(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		want(t, "the reload", r.verifier.Reload(auth.Options{Secrets: granting.Secrets}), nil)
		flooder := open(r)
		flooder.give(slices.Repeat([]func(){func() { flooder.NoteRefusal("ping", engine.Name{}, ErrUnauthenticated) }}, 20_000)...)
		want(t, "the flood's end", flooder.Reason(), Overworked)
		var honest *peer
		want(t, "the wait for a login from its address", timed(func() { honest = signedIn(r, "alice") }), 0)
		want(t, "its end", honest.Reason(), nil)
	})
}

func TestSubscriptionsAndPresenceCountAsMemory(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		p := signedIn(r, "alice")
		p.give(p.subscribe(names("few%d", 10)...))
		want(t, "a few", r.Hub.Stats().HeldBytes, 0)
		p.give(p.subscribe(names(strings.Repeat("n", 500)+"%d", 900)...), func() { p.refuse(p.Track("a", "", make([]byte, 4000), 0)) })
		want(t, "many", r.Hub.Stats().HeldBytes > 900*500+4000, true)
		p.hangUp()
		want(t, "in the end", r.Hub.Stats().HeldBytes, 0)
	})
}

func TestClientsWithoutATokenShareAnAccountByAddress(t *testing.T) {
	guest := &auth.Identity{Anonymous: true}
	for _, test := range []struct {
		a, b string
		same bool
	}{
		{"192.0.2.1:1", "192.0.2.1:2", true}, {"192.0.2.1:1", "192.0.2.1", true}, {"192.0.2.1:1", "192.0.2.2:1", false},
		{"[2001:db8::1]:1", "2001:db8::2", true}, {"[2001:db8::1]:1", "[2001:db8:0:1::1]:1", false},
	} {
		want(t, test.a+" and "+test.b, accountOf(guest, test.a) == accountOf(guest, test.b), test.same)
	}
	want(t, "a user who is named like an address", accountOf(guest, "192.0.2.1") == accountOf(&auth.Identity{User: "192.0.2.1"}, ""), false)
}
