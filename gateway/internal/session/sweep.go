package session

import (
	"math"
	"time"
)

const (
	sweepEvery = 200 * time.Millisecond
	// A sweep that is this late shows that the process stood still, and heard nobody.
	pausedFrom = time.Second

	// Data between two pings beyond usualBytes, such as a large message, earns a reader time at slowestRate bytes a second.
	usualBytes  = 128 << 10
	slowestRate = 4 << 10
)

// sweep stands in for every session's timers. It looks only at those that are due.
func (r *Registry) sweep() {
	var due []*Session
	var resumedAt time.Duration
	last := r.now()
	for timer := time.NewTimer(0); ; {
		period := sweepEvery
		if heartbeat := r.limits.Load().Heartbeat; heartbeat > 0 {
			period = min(period, max(heartbeat/4, time.Millisecond))
		}
		timer.Reset(period)
		select {
		case <-timer.C:
		case <-r.closed:
			return
		}
		now := r.now()
		if now-last > period+pausedFrom {
			resumedAt = now
		}
		last = now
		r.mu.Lock()
		for i := range r.sessions {
			if listed := &r.sessions[i]; listed.due <= now {
				due, listed.due = append(due, listed.Session), never
			}
		}
		r.mu.Unlock()
		limits := r.limits.Load() // a Reload from here on has them looked at again
		for _, s := range due {
			s.check(limits, now, resumedAt)
		}
		clear(due)
		due = due[:0]
		r.accounts.forgetUnused(now)
	}
}

const never = time.Duration(math.MaxInt64)

func (s *Session) check(limits *Limits, now, resumedAt time.Duration) {
	defer s.Queue().Recover()
	s.scheduleCheck(min(s.checkToken(limits, now, resumedAt), s.checkLife(limits, now, resumedAt)))
}

// scheduleCheck has the sweep look at the session by then, if not sooner.
func (s *Session) scheduleCheck(at time.Duration) {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.place >= 0 {
		r.sessions[s.place].due = min(r.sessions[s.place].due, at)
	}
}

// checkToken closes a session that is out of time, and returns when to look again.
func (s *Session) checkToken(limits *Limits, now, resumedAt time.Duration) time.Duration {
	identity := s.Identity()
	switch {
	case !identity.Anonymous:
		left := time.Until(time.Unix(identity.ExpiresAt, 0))
		if left <= 0 {
			s.Close(Expired)
		}
		return now + min(left, time.Minute) // in case the wall clock jumps
	case unauthenticated(identity) && limits.AuthTimeout > 0:
		deadline := max(time.Duration(s.anonymousAt.Load()), resumedAt) + limits.AuthTimeout
		if now >= deadline {
			s.Close(AuthTimeout)
		}
		return deadline
	}
	return never
}

type liveness struct {
	pingedAt   time.Duration
	askedAt    time.Duration // of the first ping since the last sign of life
	advancedAt time.Duration
}

// checkLife pings, closes a session that has gone silent, and returns when to look again.
func (s *Session) checkLife(limits *Limits, now, resumedAt time.Duration) time.Duration {
	if s.Format().Ping == nil || limits.Heartbeat == 0 {
		return never
	}
	l, queue := &s.liveness, s.Queue()
	// Taking bytes from a backlog is life too. From the soft limit on, the slow-socket rules alone decide.
	if queue.Advanced() || queue.Backlog().OverSoft > 0 {
		l.advancedAt = now
	}
	aliveAt := max(now-s.conn().Silence(), l.advancedAt)
	if now >= l.pingedAt+limits.Heartbeat {
		if l.pingedAt = now; l.askedAt <= aliveAt {
			l.askedAt = now
		}
		queue.Ping()
	}
	nextPing := l.pingedAt + limits.Heartbeat
	if l.askedAt <= aliveAt {
		return nextPing
	}
	// Only a peer that has been asked, and has had the time to answer, is silent.
	_, bytes := queue.UnansweredPings()
	deadline := max(aliveAt+limits.Heartbeat, l.askedAt, resumedAt) + limits.Heartbeat +
		time.Duration(max(bytes-usualBytes, 0))*time.Second/slowestRate
	if now >= deadline {
		s.Close(Silent)
	}
	return min(deadline, nextPing)
}
