package session

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sluice/sluice/auth"
)

func TestCommandsTakeEffectAndAreAnsweredInOrder(t *testing.T) {
	p := open(newRegistry(t, Grants))
	want(t, "the output", p.give(p.login("alice", "b"), p.publish("b", "1"), p.publish("c", "2"), p.subscribe("b"), p.publish("b", "3")),
		"1 reached 0;forbidden;joined b;b=3;3 reached 1;")
}

func TestSubscribeTakesAllNamesOrNone(t *testing.T) {
	r := newRegistry(t, Grants)
	r.Reload(Limits{MaxSubscriptions: 3, MaxUserPatterns: 1})
	p := open(r)
	want(t, "refusals", p.give(p.login("alice", "b*"), p.subscribe("b1", "c"), p.subscribe("b1", "b2", "b3", "b4"), p.subscribe("b1*", "b2*")),
		"forbidden;too_many;too_many;")
	want(t, "subscriptions", r.Hub.Stats().Subscriptions, 0)
	want(t, "what fits", p.give(p.subscribe("b1", "b3*", "b1", "b3*")), "joined b1;joined b3*;joined b1;joined b3*;")
	want(t, "its count", p.Subscriptions(), 2)
}

func TestHeldDeliveriesFollowTheReplies(t *testing.T) {
	p := open(newRegistry(t, Grants))
	want(t, "the output", p.give(p.login("alice", "b"), p.subscribe("b"), func() {
		p.HoldDeliveries()
		p.publish("b", "1")()
	}), "joined b;1 reached 1;b=1;")
}

func TestClosingGivesEverythingBack(t *testing.T) {
	r := newRegistry(t, Grants)
	p := open(r)
	p.input = 1000
	p.give(p.login("alice", "b*"), p.subscribe("b*"))
	want(t, "unfinished input", r.Hub.Stats().HeldBytes, 1000)
	p.give(func() { p.refuse(p.Track("b", "", []byte("1"), 0)) })
	want(t, "the reason", p.Close(Operator), Operator)
	want(t, "the reason that stands", p.Close(Draining), Operator)
	want(t, "the last words", p.give(p.publish("b", "late")), "closed operator;")
	p.Closed()
	stats := r.Hub.Stats()
	want(t, "what is left", [5]int{r.Count(), r.Connections(), stats.Subscriptions, int(stats.HeldBytes), len(must(r.Hub.Presence("b")))}, [5]int{})
}

func TestRepliesBeforeLoginAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRegistry(t, Grants)
		reload(t, r, auth.Options{Secrets: [][]byte{secret}})
		guest, user := open(r), open(r)
		user.give(user.login("alice"))
		for _, p := range []*peer{guest, user} {
			p.Answer([]byte("unread"))
			p.Queue().SetStalled(true)
			p.Answer([]byte(strings.Repeat("x", unauthenticatedBytes)))
		}
		want(t, "without a token", guest.Reason(), SlowHard)
		want(t, "with one", user.Reason(), nil)
	})
}

type badFrames struct{ *peer }

func (badFrames) FrameReplies([]byte) []byte { panic("fault") }

func TestAPanicAfterAnotherCloseStillLeaves(t *testing.T) {
	r := newRegistry(t, Grants)
	p := open(r)
	p.give(p.login("alice", "x"), p.subscribe("x"))
	p.protocol = badFrames{p}
	p.pending = []func(){func() { p.reply("bye"); p.Close(ClientClosed) }}
	for range 2 { // a socket calls it once more after a panic
		func() {
			defer p.Queue().Recover()
			p.Readable()
		}()
	}
	p.Queue().Discard()
	p.Closed()
	want(t, "subscriptions, user's connections", [2]int{len(r.Hub.Audiences()), len(r.users["alice"].sessions())}, [2]int{})
}
