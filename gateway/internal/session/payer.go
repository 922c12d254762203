package session

import (
	"time"

	"github.com/sluice/sluice/auth"
)

// A payer is a client whose reads are charged to its account. It implements hub.Payer.
type payer struct {
	registry *Registry
	identity *auth.Identity
	address  string
	sleep    func(time.Duration) (goOn bool)
}

func (p payer) BeginRead() (end func(), err error) {
	r := p.registry
	if !r.metered(p.identity) {
		return func() {}, nil
	}
	key := accountOf(p.identity, p.address)
	var mayRead chan struct{}
	r.accounts.with(key, func(a *account) {
		if a.readers++; a.mayRead == nil {
			a.mayRead = make(chan struct{}, maxReads)
		}
		mayRead = a.mayRead
	})
	mayRead <- struct{}{}
	end = func() {
		<-mayRead
		r.accounts.with(key, func(a *account) { a.readers-- })
	}
	for {
		var wait time.Duration
		r.accounts.with(key, func(a *account) {
			if wait = r.charge(&a.reads, 0, readBurst); a.readers > 1 {
				wait = max(wait, r.charge(&a.readPeak, 0, workBurst/10))
			}
		})
		if wait == 0 {
			return end, nil
		}
		if !p.sleep(wait) { // or closing would be a way around the wait
			end()
			return nil, errOverworked
		}
	}
}

func (p payer) ChargeRead(work time.Duration) {
	if r := p.registry; r.metered(p.identity) {
		r.accounts.with(accountOf(p.identity, p.address), func(a *account) {
			r.charge(&a.reads, work, 0)
			r.charge(&a.readPeak, work/readPeak, 0)
		})
	}
}
