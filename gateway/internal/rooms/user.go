package rooms

import (
	"time"

	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/queue"
)

const (
	answerLife = 5 * time.Minute
	// failureLife keeps the rest of a frame, and a client that tries again at once, from each making a call of its own.
	failureLife = 500 * time.Millisecond
	// An answer that has allowed something within recentUse is in use, as is one that a subscription or an entry depends on.
	recentUse = time.Minute
	// reviewPause is the least time between two reviews of a user's answers, and so between tries while the backend is away.
	reviewPause = 10 * time.Second
	// reviewUsers is how many are reviewed at a time, so that reviews never fill the queue that new requests wait in.
	reviewUsers = hooks.MaxCalls / 2

	// maxUnused is how many answers a user keeps beside those in use: the newest, and up to as many again.
	maxUnused = 2 * maxAhead
	// answerOverhead is what the budget counts for one, beside its channel.
	answerOverhead = 256
)

type rights uint8

const (
	maySubscribe rights = 1 << iota
	mayPublish
	mayTrack
)

// An answer is what one user may do on one channel.
type answer struct {
	pending         *call // until it has been given
	rights          rights
	failed          bool // the backend gave none
	void            bool // it no longer counts, and is kept so that a recheck finds the user
	refused         bool // something, so a recheck must tell the user
	number          int
	expires, usedAt time.Time
}

func (a *answer) allows(action session.Action) bool {
	switch action {
	case session.MaySubscribe:
		return a.rights&maySubscribe != 0
	case session.MayPublish:
		return a.rights&mayPublish != 0
	}
	return a.rights&(mayPublish|mayTrack) != 0
}

// A user has the answers that their sessions and requests share. It is guarded by the lock of its rooms.
type user struct {
	rooms *Rooms
	name  string
	calls chan struct{}

	answers map[string]*answer // of which there is at least one, while it is listed
	added   int
	memory  *queue.Holding
	review  *time.Timer
}

func (r *Rooms) userNamed(name string) *user {
	u := r.users[name]
	if u == nil {
		u = &user{rooms: r, name: name, calls: make(chan struct{}, userCalls), answers: map[string]*answer{}}
		u.memory, u.review = r.Sessions.Hub.NewHolding(u), time.AfterFunc(answerLife, u.reviewAnswers)
		r.users[name] = u
	}
	return u
}

// current returns an answer that counts or is on its way, or nil. It takes nil.
func (u *user) current(channel string) *answer {
	if u == nil {
		return nil
	}
	if a := u.answers[channel]; a != nil && !a.void && (!a.failed || time.Now().Before(a.expires)) {
		return a
	}
	return nil
}

func (u *user) add(channel string) *answer {
	if u.answers[channel] == nil {
		if u.rooms.byChannel[channel] == nil {
			u.rooms.byChannel[channel] = map[*user]struct{}{}
		}
		u.rooms.byChannel[channel][u] = struct{}{}
		u.memory.Add(answerOverhead + len(channel))
	}
	if u.added++; u.added%maxUnused == 0 {
		u.review.Reset(0)
	}
	u.answers[channel] = &answer{number: u.added, refused: u.answers[channel] != nil && u.answers[channel].refused}
	return u.answers[channel]
}

func (u *user) forget(channel string) {
	r := u.rooms
	if delete(r.byChannel[channel], u); len(r.byChannel[channel]) == 0 {
		delete(r.byChannel, channel)
	}
	u.memory.Add(-answerOverhead - len(channel))
	if delete(u.answers, channel); len(u.answers) == 0 {
		u.review.Stop()
		delete(r.users, u.name)
	}
}

func (u *user) forgetAll() {
	for channel := range u.answers {
		u.forget(channel)
	}
}

// reviewAnswers asks again about those that have expired and are in use, and forgets the others.
func (u *user) reviewAnswers() {
	r, inUse := u.rooms, map[string]bool{}
	sessions := r.Sessions.SessionsOf(u.name)
	for _, s := range sessions {
		for _, channel := range s.ChannelsFrom(fromBackend) {
			inUse[channel] = true
		}
	}
	calls, forgot := u.expireAnswers(inUse, len(sessions) > 0)
	changed := false
	for _, c := range calls {
		r.reviewing <- struct{}{}
		c.deadline = time.Now().Add(reviewPause)
		changed = r.send(u, c) || changed
		<-r.reviewing
	}
	u.scheduleReview()
	// A subscription that was in the making may have had an answer that is now forgotten, where no recheck would find it.
	if changed || forgot {
		r.recheckSessions(u.name, "", changed)
	}
}

func (u *user) expireAnswers(inUse map[string]bool, connected bool) (calls []*call, forgot bool) {
	u.rooms.mu.Lock()
	defer u.rooms.mu.Unlock()
	now := time.Now()
	for channel, a := range u.answers {
		expired, old := !now.Before(a.expires), a.number <= u.added-maxUnused
		switch {
		case a.pending != nil, (a.failed || a.void) && inUse[channel]:
		case !a.failed && !a.void && (inUse[channel] || !old && now.Sub(a.usedAt) < recentUse):
			if expired {
				a.expires = now.Add(reviewPause) // it stands until the backend says otherwise
				calls = addTo(calls, channel, a)
			}
		case old || expired && (!a.refused || !connected):
			u.forget(channel)
			forgot = true
		case expired:
			a.void, forgot = true, forgot || !a.void
		}
	}
	return calls, forgot
}

func (u *user) scheduleReview() {
	u.rooms.mu.Lock()
	defer u.rooms.mu.Unlock()
	next := answerLife
	for _, a := range u.answers {
		if a.pending == nil && !a.void {
			next = min(next, time.Until(a.expires))
		}
	}
	if len(u.answers) > 0 {
		u.review.Reset(max(next, reviewPause))
	}
}

// Account implements queue.Holder.
func (u *user) Account() queue.Account { return queue.Account{Name: u.name} }

// Dropped implements queue.Holder.
func (u *user) Dropped(limit queue.Limit, bytes int) {
	u.rooms.mu.Lock()
	u.forgetAll()
	u.rooms.mu.Unlock()
	for _, s := range u.rooms.Sessions.SessionsOf(u.name) {
		s.Dropped(limit, bytes)
	}
}
