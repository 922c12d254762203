package session

import (
	"testing"
	"testing/synctest"
)

const fromBackend Source = 1

// A backend is a further source of permission. It is asked where no grant allows, and answers when the test does.
type backend chan bool

func (b backend) authorize(q Question) (Source, error) {
	source, err := Grants(q)
	if err != nil && <-b {
		return fromBackend, nil
	}
	return source, err
}

func withBackend(t *testing.T, test func(t *testing.T, r *Registry, b backend, p *peer)) {
	synctest.Test(t, func(t *testing.T) {
		b := make(backend)
		r := newRegistry(t, b.authorize)
		p := open(r)
		p.give(p.login("alice", "granted"))
		test(t, r, b, p)
	})
}

// begin gives a command, and returns once it has ended or waits.
func (p *peer) begin(command func()) <-chan string {
	output := make(chan string, 1)
	go func() { output <- p.give(command) }()
	synctest.Wait()
	return output
}

func TestWaitingForPermissionHoldsUpNobodyElse(t *testing.T) {
	withBackend(t, func(t *testing.T, r *Registry, b backend, p *peer) {
		output := p.begin(p.subscribe("private"))
		other := open(r)
		want(t, "the user's other session", other.give(other.login("alice", "granted"), other.subscribe("granted")), "joined granted;")
		want(t, "the waiting one, as an operator sees it", len(p.Names(false)), 0)
		b <- true
		want(t, "the output", <-output, "joined private;")
	})
}

func TestAnAnswerThatARecheckOvertakesIsAskedForAgain(t *testing.T) {
	for name, command := range map[string]func(*peer) func(){
		"subscribe": func(p *peer) func() { return p.subscribe("private") },
		"track":     func(p *peer) func() { return func() { p.refuse(p.Track("private", "", []byte("1"), 0)) } },
	} {
		t.Run(name, func(t *testing.T) {
			withBackend(t, func(t *testing.T, r *Registry, b backend, p *peer) {
				output := p.begin(command(p))
				p.Recheck(fromBackend, "")
				b <- true
				b <- false
				want(t, "the output", <-output, "forbidden;")
				want(t, "what it has", len(r.Hub.Audiences())+len(must(r.Hub.Presence("private"))), 0)
			})
		})
	}
}

func TestEachSourceIsRecheckedByItself(t *testing.T) {
	withBackend(t, func(t *testing.T, r *Registry, b backend, p *peer) {
		output := p.begin(p.subscribe("granted", "private"))
		b <- true
		want(t, "at first", <-output, "joined granted;joined private;")

		r.Reload(Limits{})
		output = p.begin(p.login("alice"))
		b <- false
		want(t, "after a reload and a narrower token", <-output, "lost granted;")

		go func() { b <- false }()
		p.Recheck(fromBackend, "")
		want(t, "after the backend's recheck", p.read(), "lost private;")
	})
}
