package session

import (
	"testing"
	"testing/synctest"

	"github.com/sluice/sluice/hub/engine"
)

const fromBackend Source = 1

// A backend is a further source of permission. It is asked where no grant allows, and answers when the test does.
type backend chan bool

func (b backend) authorize(q Question) (Source, error) {
	source, err := Grants(q)
	if err != nil && q.AtOnce {
		return 0, ErrMustWait
	} else if err != nil && <-b {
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

// two are the Items of a request.
type two [2]string

func (channels two) All(yield func(Publish, error) bool) {
	_ = yield(Publish{Channel: []byte(channels[0]), Data: []byte("1")}, nil) && yield(Publish{Channel: []byte(channels[1]), Data: []byte("1")}, nil)
}

func (two) Upcoming(func(Action, string) bool) {}

func TestPermittedMessagesGoBeforeAWaitForPermission(t *testing.T) {
	for name, publish := range map[string]func(*peer, backend){
		"a command for each": func(p *peer, _ backend) { p.publish("granted", "1")(); p.publish("private", "1")() },
		"one command": func(p *peer, _ backend) {
			p.refuse(p.PublishToEach([][]byte{[]byte("granted"), []byte("private")}, []byte("1")))
		},
		"a check of a publish": func(p *peer, _ backend) { p.publish("granted", "1")(); p.refuse(p.CheckPublish([]byte("private"))) },
		"a check of a subscribe": func(p *peer, _ backend) {
			p.publish("granted", "1")()
			p.refuse(p.CheckSubscribe([]engine.Name{{Text: "private"}}))
		},
		"a request": func(p *peer, b backend) {
			go func() { b <- true }() // for its first pass
			request := &Request{registry: p.registry, identity: p.Identity()}
			p.refuse(request.Publish(two{"granted", "private"}, func(int) {}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withBackend(t, func(t *testing.T, r *Registry, b backend, p *peer) {
				reader := open(r)
				reader.give(reader.login("bob", "granted"), reader.subscribe("granted"))
				output := p.begin(func() { publish(p, b) })
				got := reader.read()
				b <- true
				<-output
				want(t, "during the wait", got, "granted=1;")
			})
		})
	}
}
