package session

import (
	"math"
	"time"

	"github.com/sluice/sluice/hub"
)

const (
	// waitingBytes is what a session holds while it waits in the middle of its input, beside that input: a goroutine and its buffers.
	waitingBytes = 192 << 10
	// wakeEvery is how soon a session that waits notices that it has been closed.
	wakeEvery = 100 * time.Millisecond
)

// owe notes work that a command has caused. It is charged once enough has gathered.
func (s *Session) owe(work time.Duration) {
	if !s.registry.metered(s.Identity()) {
		return
	}
	if work += time.Duration(s.owed) * time.Microsecond; work < math.MaxUint16*time.Microsecond {
		s.owed = uint16(work / time.Microsecond)
	} else {
		s.owed = uint16(unchargedWork / time.Microsecond)
		_, _ = s.registry.spendWork(s.Account(), work-unchargedWork, false) // the next pay waits for it
	}
}

// NoteInput is told the size of each read or request, before its commands.
func (s *Session) NoteInput(bytes int) { s.owe(commandWork + time.Duration(bytes)*inputWork) }

// NoteRequest is NoteInput for an HTTP request that has brought the session input.
func (s *Session) NoteRequest(bytes int) { s.owe(forwardWork + time.Duration(bytes)*inputWork) }

// NoteControlFrame is told of each ping, and of each pong that nobody asked for.
func (s *Session) NoteControlFrame() { s.owe(controlWork) }

// oweCheck notes one check of a permission.
func (s *Session) oweCheck() {
	if work := checkWork(s.Identity()); work >= time.Microsecond {
		s.owe(work)
	}
}

// pay charges what is owed, and any work that is about to be done, which may be refused. It returns for how long to wait.
func (s *Session) pay(ahead time.Duration) (wait time.Duration, err error) {
	work := ahead + time.Duration(s.owed)*time.Microsecond
	if work < unchargedWork {
		s.owed = uint16(work / time.Microsecond)
	} else if wait, err = s.registry.spendWork(s.Account(), work, ahead > 0); err == nil {
		s.owed = 0
	}
	return wait, err
}

// PayOrWait follows each command, and any input that makes none.
func (s *Session) PayOrWait() {
	if time.Duration(s.owed)*time.Microsecond < unchargedWork {
		return
	}
	if wait, _ := s.pay(0); wait > 0 {
		s.wait(wait)
	}
}

// wait holds up the session's commands. One that has not logged in may hold too little for that, and is closed.
func (s *Session) wait(length time.Duration) {
	if s.SendPublishes(); s.workspace().slot == nil {
		s.Flush()
	}
	if s.Unauthenticated() {
		s.Close(Overworked)
		return
	}
	memory := s.registry.Hub.NewHolding(s)
	defer memory.End()
	if memory.Reserve(waitingBytes) {
		s.sleep(length)
	}
}

// sleep reports whether the session is still open.
func (s *Session) sleep(length time.Duration) bool {
	for ; length > 0 && !s.Closing(); length -= wakeEvery {
		time.Sleep(min(length, wakeEvery))
	}
	return !s.Closing()
}

// closeAccount leaves what the session has spent to its account, which it is about to leave.
func (s *Session) closeAccount() {
	r := s.registry
	if s.hasSent || s.owed > 0 {
		r.accounts.with(s.Account(), func(a *account) {
			if r.chargeUpTo(&a.work, time.Duration(s.owed)*time.Microsecond, workBurst, maxDebt); s.hasSent && time.Duration(s.commands) > r.now() {
				a.closed = append(a.closed, s.commands)
			}
		})
	}
	s.hasSent, s.owed = false, 0
}

func (s *Session) payer() hub.Payer { return payer{s.registry, s.Identity(), s.address, s.sleep} }

// BeginRead implements hub.Client.
func (s *Session) BeginRead() (end func(), err error) { return s.payer().BeginRead() }

// ChargeRead implements hub.Client.
func (s *Session) ChargeRead(work time.Duration) { s.payer().ChargeRead(work) }

// ChargeDelivery implements hub.Client.
func (s *Session) ChargeDelivery(work time.Duration) {
	r, over := s.registry, false
	if !r.metered(s.Identity()) || s.Closing() {
		return
	}
	r.accounts.with(s.Account(), func(a *account) {
		before := a.deliveries
		if over = r.charge(&a.deliveries, work, deliveryBurst) > 0; over {
			a.deliveries = before // the close pays for it, so the user's other sessions can stay
		}
	})
	if over {
		s.Close(Overworked)
	}
}
