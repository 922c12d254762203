package rooms

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

const (
	// maxAhead is how many channels are asked about before their turn has come.
	maxAhead = 2000
	// One call stays well within the 100 KB that web frameworks take by default.
	callChannels = 500
	callBytes    = 32 << 10
	// userCalls is how many of the node's calls one user may have under way.
	userCalls = 4

	// What a user is charged, which is more than our own work, since the backend's is too.
	callWork    = 2 * time.Millisecond
	channelWork = 10 * time.Microsecond
)

// A call is one request to the backend.
type call struct {
	channels []string
	answers  []*answer // that it will fill in
	bytes    int
	urgent   bool      // someone who is in would be dropped without it, so it goes ahead of the queue
	deadline time.Time // for those who wait; a later answer still serves whoever tries again
	done     chan struct{}
}

// await reports whether the call has ended in time.
func (c *call) await(deadline time.Time) bool {
	select {
	case <-c.done:
		return true
	case <-time.After(min(time.Until(deadline), time.Until(c.deadline))):
		return false
	}
}

// addTo puts a channel in the last of the calls, or in a new one.
func addTo(calls []*call, channel string, a *answer) []*call {
	if last := len(calls) - 1; last < 0 || len(calls[last].channels) == callChannels || calls[last].bytes >= callBytes {
		calls = append(calls, &call{deadline: time.Now().Add(hooks.AuthorizeTimeout), done: make(chan struct{})})
	}
	c := calls[len(calls)-1]
	c.channels, c.answers, c.bytes = append(c.channels, channel), append(c.answers, a), c.bytes+len(channel)
	return calls
}

// ask starts the calls for a question and those that are about to follow, and returns the one to wait for.
func (r *Rooms) ask(q session.Question) *call {
	channels, next := []string{q.Name.Text}, q
	for action, channel := range q.Asker.Upcoming {
		next.Action, next.Name = action, engine.Name{Text: channel}
		if channel != channels[len(channels)-1] && next.Name.Check() == nil && !next.Granted() && !r.knows(q.Identity.User, channel) {
			if channels = append(channels, channel); len(channels) == maxAhead {
				break
			}
		}
	}
	u, calls, awaited := r.addPending(q.Identity.User, channels)
	for _, c := range calls {
		r.Sessions.Charge(q.Identity, callWork+time.Duration(len(c.channels))*channelWork)
		c.urgent = q.Again()
		go r.send(u, c)
	}
	return awaited
}

func (r *Rooms) knows(name, channel string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.users[name].current(channel) != nil
}

var alreadyAnswered = func() *call {
	c := &call{deadline: time.Now().Add(math.MaxInt64), done: make(chan struct{})}
	close(c.done)
	return c
}()

func (r *Rooms) addPending(name string, channels []string) (u *user, calls []*call, first *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u = r.userNamed(name)
	for _, channel := range channels {
		if u.current(channel) == nil {
			a := u.add(channel)
			calls = addTo(calls, channel, a)
			a.pending = calls[len(calls)-1]
		}
	}
	return u, calls, cmp.Or(u.answers[channels[0]].pending, alreadyAnswered)
}

// send waits for a turn, makes the call, and fills in its answers. It reports whether any that had been given has changed.
func (r *Rooms) send(u *user, c *call) (changed bool) {
	defer close(c.done)
	grants, err := r.authorizeInTurn(u, c)
	given := map[string]rights{}
	for right, channels := range map[rights][]string{maySubscribe: grants.Subscribe, mayPublish: grants.Publish, mayTrack: grants.Presence} {
		for _, channel := range channels {
			given[channel] |= right
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.answeredAt = time.Now()
	}
	for i, a := range c.answers {
		switch now := time.Now(); {
		case err == nil:
			changed = changed || a.pending == nil && a.rights != given[c.channels[i]]
			a.pending, a.rights, a.expires = nil, given[c.channels[i]], now.Add(answerLife)
		case a.pending != nil:
			a.pending, a.failed, a.expires = nil, true, now.Add(failureLife)
		}
	}
	return changed
}

// authorizeInTurn gives up on a call that nobody waits for any more by the time that it could begin.
func (r *Rooms) authorizeInTurn(u *user, c *call) (auth.Grants, error) {
	waiting, cancel := context.WithDeadline(r.running, c.deadline)
	defer cancel()
	select {
	case u.calls <- struct{}{}:
		defer func() { <-u.calls }()
	case <-waiting.Done():
		return auth.Grants{}, errNoAnswer
	}
	var ahead chan struct{}
	if c.urgent {
		ahead = r.ahead
	}
	select {
	case r.calls <- struct{}{}:
	case <-ahead:
	case <-waiting.Done():
		return auth.Grants{}, errNoAnswer
	}
	defer r.passTurn()
	return r.backend.Authorize(r.running, u.name, c.channels)
}

func (r *Rooms) passTurn() {
	select {
	case r.ahead <- struct{}{}:
	default:
		<-r.calls
	}
}
