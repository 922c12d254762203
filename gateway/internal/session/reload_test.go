package session

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/auth"
)

var (
	secret      = []byte("a key for tests, of 32 bytes or more")
	otherSecret = []byte("another key, also of 32 bytes or more")

	granting = auth.Options{Secrets: [][]byte{secret}, Anonymous: auth.Grants{Subscribe: []string{"a"}}}
	refusing = auth.Options{Secrets: [][]byte{secret}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func reload(t *testing.T, r *Registry, options auth.Options) {
	if err := r.verifier.Reload(options); err != nil {
		t.Error(err)
	}
	r.Reload(Limits{})
}

func TestAReloadReachesASessionThatIsNotYetOpen(t *testing.T) {
	r := newRegistry(t, Grants)
	s := &newPeer(r).Session
	reload(t, r, refusing)
	if s.Open(); s.Identity().CanSubscribe("a") {
		t.Error("it kept the grant")
	}
}

func TestNothingSlipsPastAReload(t *testing.T) {
	token := must(auth.Sign(secret, auth.Token{User: "alice"}))
	for name, next := range map[string]auth.Options{"a grant": refusing, "the key": {Secrets: [][]byte{otherSecret}}} {
		t.Run("that removes "+name, func(t *testing.T) {
			r := newRegistry(t, Grants)
			for round := range 3000 {
				reload(t, r, granting)
				sessions := []*Session{&newPeer(r).Session, &newPeer(r).Session, &newPeer(r).Session}
				connecting, loggingIn, resetting := sessions[0], sessions[1], sessions[2]
				loggingIn.Open()
				resetting.Open()
				if err := resetting.Login(token); err != nil {
					t.Fatal(err)
				}
				var overlap sync.WaitGroup
				overlap.Go(connecting.Open)
				overlap.Go(resetting.Reset)
				overlap.Go(func() { _ = loggingIn.Login(token) }) // refused, if the key goes first
				overlap.Go(func() { reload(t, r, next) })
				overlap.Wait()
				for i, s := range sessions {
					if !s.Closing() && s.Identity().CanSubscribe("a") {
						t.Fatalf("round %d: session %d kept the grant", round, i)
					}
					s.leave()
					s.Closed()
				}
			}
		})
	}
}

func TestAWaitingRecheckHoldsUpNoOtherSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reloaded, release := false, make(chan struct{})
		r := newRegistry(t, func(q Question) (Source, error) {
			if !reloaded {
				return Grants(q)
			}
			if q.Identity.User == "alice" {
				<-release
			}
			return 0, Refuse(Forbidden, "no")
		})
		alice, bob := open(r), open(r)
		alice.give(alice.login("alice", "x"), alice.subscribe("x"))
		bob.give(bob.login("bob", "y"), bob.subscribe("y"))
		reloaded = true
		go r.Reload(Limits{})
		time.Sleep(10 * time.Millisecond)
		synctest.Wait()
		got := bob.read()
		close(release)
		synctest.Wait()
		want(t, "bob, while alice's answer is awaited", got, "lost y;")
	})
}
