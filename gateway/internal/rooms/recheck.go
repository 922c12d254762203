package rooms

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/hub/engine"
)

const (
	// recheckUsers is how many are asked about at a time, which leaves calls for new requests. The others wait with no deadline.
	recheckUsers = hooks.MaxCalls * 3 / 4

	// A recheck waits long enough for one call to fail, and then pauses the subscriptions that it has not come to.
	recheckTimeout = hooks.AuthorizeTimeout + 200*time.Millisecond
	// A recheck of everything waits less, since after a loss of Redis the whole node waits for it.
	fullRecheckTimeout = 200 * time.Millisecond
)

// A recheck is one for all who ask for the same before it has begun.
type recheck struct {
	begun bool
	done  chan struct{}
}

// An affected is a user whose answers a recheck has voided.
type affected struct {
	user       string
	void       *answer // stands in for them all, so that another recheck meanwhile still finds the user
	wasRefused bool

	mu       sync.Mutex // before a session's
	paused   bool       // since the sessions were last asked
	finished bool
}

// Recheck voids some answers, asks again about those in use, and returns once nothing is delivered by a void one.
// It waits for an equal one that is under way, since a stream of them would otherwise void each other's answers for ever.
func (r *Rooms) Recheck(scope engine.Recheck) {
	r.mu.Lock()
	previous := r.rechecks[scope]
	if previous != nil && !previous.begun {
		r.mu.Unlock()
		<-previous.done
		return
	}
	own := &recheck{done: make(chan struct{})}
	r.rechecks[scope] = own
	r.mu.Unlock()
	if previous != nil {
		<-previous.done
	}
	users, timeout := r.void(scope, own), recheckTimeout
	if scope == (engine.Recheck{}) {
		timeout = fullRecheckTimeout
	}
	select {
	case <-r.askAgain(users, scope.Channel):
	case <-time.After(timeout):
		for _, u := range users {
			r.pause(u, scope.Channel)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if close(own.done); r.rechecks[scope] == own {
		delete(r.rechecks, scope)
	}
}

func (r *Rooms) void(scope engine.Recheck, own *recheck) (all []*affected) {
	r.mu.Lock()
	own.begun = true
	names := []string{scope.User}
	if scope == (engine.Recheck{}) {
		names = slices.Collect(maps.Keys(r.users))
	} else if scope.User == "" {
		names = names[:0]
		for u := range r.byChannel[scope.Channel] {
			names = append(names, u.name)
		}
	}
	r.mu.Unlock()
	for _, name := range names {
		who := &affected{user: name, void: &answer{void: true}}
		r.eachAnswer(name, scope.Channel, func(u *user, channel string, a *answer) {
			who.wasRefused, u.answers[channel] = who.wasRefused || a.refused, who.void
		})
		all = append(all, who)
	}
	return all
}

// eachAnswer visits a user's answer about a channel, or with "" all of them, under the lock.
func (r *Rooms) eachAnswer(name, channel string, visit func(u *user, channel string, a *answer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch u := r.users[name]; {
	case u == nil:
	case channel == "":
		for channel, a := range u.answers {
			visit(u, channel, a)
		}
	case u.answers[channel] != nil:
		visit(u, channel, u.answers[channel])
	}
}

// askAgain works through the users, and closes the channel after the last.
func (r *Rooms) askAgain(users []*affected, channel string) <-chan struct{} {
	var next, finished atomic.Int64
	began, done := time.Now(), make(chan struct{})
	if len(users) == 0 {
		close(done)
	}
	for range min(len(users), recheckUsers) {
		go func() {
			for i := int(next.Add(1)); i <= len(users); i = int(next.Add(1)) {
				if r.askAbout(users[i-1], channel, began); int(finished.Add(1)) == len(users) {
					close(done)
				}
			}
		}()
	}
	return done
}

func (r *Rooms) askAbout(who *affected, channel string, began time.Time) {
	r.rechecking <- struct{}{}
	defer func() { <-r.rechecking }()
	r.mu.Lock()
	// Each of a long queue would otherwise wait in turn for a backend that has stopped answering.
	if now := time.Now(); min(now.Sub(began), now.Sub(r.answeredAt)) >= hooks.AuthorizeTimeout {
		*who.void = answer{failed: true, expires: now.Add(failureLife)}
	}
	r.mu.Unlock()
	for tell, again := who.wasRefused, true; again; tell = false {
		r.recheckSessions(who.user, channel, tell)
		who.mu.Lock()
		again, who.paused, who.finished = who.paused, false, !who.paused
		who.mu.Unlock()
	}
	r.eachAnswer(who.user, channel, func(u *user, channel string, a *answer) {
		if a == who.void {
			u.forget(channel)
		}
	})
}

func (r *Rooms) pause(who *affected, channel string) {
	who.mu.Lock()
	defer who.mu.Unlock()
	if who.paused = !who.finished; who.paused {
		for _, s := range r.Sessions.SessionsOf(who.user) {
			s.Pause(fromBackend, channel)
		}
	}
}

// recheckSessions takes them side by side, since each may have channels of its own to wait for.
func (r *Rooms) recheckSessions(user, channel string, tell bool) {
	var asking sync.WaitGroup
	for _, s := range r.Sessions.SessionsOf(user) {
		asking.Go(func() {
			if s.Recheck(fromBackend, channel); tell {
				s.TellRecheck()
			}
		})
	}
	asking.Wait()
}
