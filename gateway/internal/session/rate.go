package session

import (
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A bucket is a rate limit's whole state: the moment at which it is full again.
// A rate.Limiter does the same in ten times the memory, and every connection has one.
type bucket time.Duration

// take spends n of an allowance that refills at perSecond up to burst, unless there is less than n.
func (b *bucket) take(n, perSecond, burst int, now time.Duration) bool {
	each := float64(time.Second) / float64(perSecond)
	full := max(time.Duration(*b), now) + time.Duration(float64(n)*each)
	if float64(full-now) > float64(burst)*each+1 {
		return false
	}
	*b = bucket(full)
	return true
}

// Admit counts one command against the rate limit. Every command comes here first, be it malformed or refused.
func (s *Session) Admit() error {
	s.owe(commandWork)
	return s.registry.spendCommands(s.Identity(), &s.commands, 1)
}

// AdmitUnsubscribe is Admit for a command that is free if it ends a subscription, whose start has paid for that.
func (s *Session) AdmitUnsubscribe(name engine.Name) error {
	if s.has(name) {
		return nil
	}
	return s.Admit()
}

func (s *Session) has(name engine.Name) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subscriber.Has(name)
}

// admitMore counts each of a command's names as a command. Admit has counted the first.
func (s *Session) admitMore(names int) (err error) {
	for i := 1; i < names && err == nil; i++ {
		err = s.Admit()
	}
	return err
}

// admitSend counts a message or a presence state, whose command has been admitted.
// A session's first takes over what a closed one had spent, so that connecting again
// gives room to restore subscriptions, and none to send more.
func (s *Session) admitSend(identity *auth.Identity, m *engine.Message) (err error) {
	r := s.registry
	r.accounts.with(s.Account(), func(a *account) {
		if !s.hasSent && len(a.closed) > 0 {
			if last := len(a.closed) - 1; a.closed[last] > s.commands {
				s.commands = a.closed[last]
				err = r.spendCommands(identity, &s.commands, 1)
			}
			a.closed = a.closed[:len(a.closed)-1]
		}
		if s.hasSent = true; err == nil {
			err = r.spendBytes(a, r.sizeOf(m))
		}
	})
	return err
}

// framing is about what a delivery has beside its payload and its names.
const framing = 64

// sizeOf returns what a message counts for. So the limit is that of payloads, and yet at most twice as much goes out.
func (r *Registry) sizeOf(m *engine.Message) int {
	return max(len(m.Data), min(len(m.Channel)+len(m.From)+len(m.Skip)+framing, int(r.Hub.Limits().MaxPayload)))
}

// commandBurst allows for restoring every subscription.
func (l *Limits) commandBurst() int { return l.MaxSubscriptions + l.CommandRate }

// overLimit tells what is worth trying again from what no wait would help.
func overLimit(n, burst int) Code {
	if n > burst {
		return TooLarge
	}
	return RateLimited
}

// spendCommands takes n commands from an allowance.
func (r *Registry) spendCommands(identity *auth.Identity, allowance *bucket, n int) error {
	limits := r.limits.Load()
	if limits.CommandRate == 0 || identity.Unlimited() {
		return nil
	}
	if !allowance.take(n, limits.CommandRate, limits.commandBurst(), r.now()) {
		return limits.overCommandRate(n)
	}
	return nil
}

func (l *Limits) overCommandRate(n int) error {
	return Refuse(overLimit(n, l.commandBurst()), "client-rate-limit allows %d commands a second, and %d at once", l.CommandRate, l.commandBurst())
}

// spendBytes takes n published bytes from an account's allowance.
func (r *Registry) spendBytes(a *account, n int) error {
	perSecond := r.limits.Load().ByteRate
	burst := max(perSecond, int(r.Hub.Limits().MaxPayload))
	if perSecond > 0 && !a.bytes.take(n, perSecond, burst, r.now()) {
		return Refuse(overLimit(n, burst), "client-byte-limit allows a user %v a second, and %v at once", queue.Size(perSecond), queue.Size(burst))
	}
	return nil
}
