package rooms

import (
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/hub/engine"
)

// A recheck is one for all who ask for the same before it has begun.
type recheck struct {
	begun bool
	done  chan struct{}
}

type affected struct {
	user       string
	wasRefused bool
}

// Recheck voids some answers, asks again about those in use, and returns once what is no longer allowed has ended.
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
	r.recheckSessions(r.void(scope, own), scope.Channel)

	r.mu.Lock()
	defer r.mu.Unlock()
	if close(own.done); r.rechecks[scope] == own {
		delete(r.rechecks, scope)
	}
}

func (r *Rooms) void(scope engine.Recheck, own *recheck) (all []affected) {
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
		all = append(all, affected{name, r.voidFor(name, scope.Channel)})
	}
	return all
}

func (r *Rooms) voidFor(name, channel string) (wasRefused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.users[name]
	if u == nil {
		return false
	}
	channels := []string{channel}
	if channel == "" {
		channels = slices.Collect(maps.Keys(u.answers))
	}
	for _, channel := range channels {
		if a := u.answers[channel]; a != nil {
			wasRefused = wasRefused || a.refused
			u.forget(channel)
		}
	}
	return wasRefused
}

func (r *Rooms) recheckSessions(users []affected, channel string) {
	var asking sync.WaitGroup
	for _, u := range users {
		for _, s := range r.Sessions.SessionsOf(u.user) {
			asking.Go(func() {
				if s.Recheck(fromBackend, channel); u.wasRefused {
					s.TellRecheck()
				}
			})
		}
	}
	asking.Wait()
}
