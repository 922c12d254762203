package session

import (
	"sync"
	"testing"

	"github.com/sluice/sluice/hub/engine"
)

func TestAPausedSubscriptionIsNotReceiving(t *testing.T) {
	p := open(newRegistry(t, Grants))
	p.give(p.login("alice", "room*"), p.subscribe("room"))
	p.Pause(FromGrants, "room")
	want(t, "while it is asked about", p.Explain("room").Verdict, Paused)
	p.Recheck(FromGrants, "room")
	want(t, "afterwards", p.Explain("room").Verdict, Receiving)
}

func TestARefusalBesideACloseLeavesNothing(t *testing.T) {
	r := newRegistry(t, Grants)
	for range 500 {
		p := open(r)
		var both sync.WaitGroup
		both.Go(func() { p.NoteRefusal("subscribe", engine.Name{Text: "room"}, ErrUnauthenticated) })
		both.Go(func() { p.Close(Operator) })
		both.Wait()
		want(t, "its log", p.refusalLog(), nil)
	}
	want(t, "what is held", r.Hub.Stats().HeldBytes, 0)
}
