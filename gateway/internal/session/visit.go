package session

import (
	"time"

	"github.com/sluice/sluice/hub"
)

// A visit is what ends without a token or a command: a request for a file or a health check, or a brief connection.
// Its address pays afterwards, so a crowd that logs in pays nothing. The address may be a whole
// office's or a balancer's, so it has a large burst, a short wait, and is never refused.
const (
	visitBurst = time.Second
	// A TLS handshake and its request may each wait for maxPause, and still pass a health check that allows a second.
	maxPause = 400 * time.Millisecond
	// A connection that lasts for briefConnection is no faster a loop than one that is made to wait.
	briefConnection = time.Second
	connectionWork  = 500 * time.Microsecond // as with TLS
)

func (r *Registry) chargeVisit(address string, work time.Duration) (wait time.Duration) {
	if r.metered(r.anonymous()) {
		r.accounts.with(AccountAt(address), func(a *account) { wait = r.chargeUpTo(&a.visits, work, visitBurst, maxPause) })
	}
	return wait
}

// PayForVisit charges an address for a request that is no Request, with an answer of that size, and may wait.
func (r *Registry) PayForVisit(address string, bytes int) {
	time.Sleep(r.chargeVisit(address, requestWork+hub.CopyWork(bytes)))
}

// AwaitVisit comes before a handshake, and waits while the address is beyond its allowance.
func (r *Registry) AwaitVisit(address string) { time.Sleep(r.chargeVisit(address, 0)) }

// EndVisit is told of a connection that has ended without a token.
func (r *Registry) EndVisit(address string, lasted time.Duration) {
	if lasted < briefConnection {
		r.chargeVisit(address, connectionWork)
	}
}
