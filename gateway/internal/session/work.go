package session

import (
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// The documented limits count commands and bytes, which says little of their cost. So an account is also
// charged for the work that it causes, of four kinds, and may have a share of a core for each.
const (
	// coreShare goes with limits of up to usualCommandRate and usualByteRate, and rises with them.
	coreShare        = 0.25
	usualCommandRate = 100
	usualByteRate    = 1 << 20

	// Commands wait beyond workBurst, which is short since all of a user's sessions can spend it at the same moment.
	workBurst = 50 * time.Millisecond
	// Reading stored pages waits beyond readBurst, and only maxReads are under way at a time.
	// Side by side, they spend that burst no faster than readPeak times the share.
	readBurst = time.Second
	readPeak  = 2
	maxReads  = 4
	// A publisher cannot wait for someone else's patterns, so beyond deliveryBurst their session is closed.
	deliveryBurst = 500 * time.Millisecond
	// Beyond compressionBurst, what no other reader pays for goes uncompressed.
	compressionBurst = 250 * time.Millisecond

	// A publish, a login or a request that would have to wait for longer than maxWait is refused.
	maxWait = 2 * time.Second
	// Work that would be waited for beyond maxDebt is forgiven, so that an account is usable again soon after a flood.
	maxDebt = 10 * time.Second
	// A session that has done less than this is not held up, whatever the others of its account do.
	unchargedWork = 250 * time.Microsecond
)

// What things cost, beside those that the hub knows.
const (
	commandWork   = time.Microsecond
	refusalWork   = 3 * time.Microsecond
	publishWork   = 15 * time.Microsecond // as in a cluster
	subscribeWork = 20 * time.Microsecond // with its end, and likewise a presence entry
	requestWork   = 50 * time.Microsecond
	forwardWork   = 3 * requestWork // of one that is passed to another node
	loginWork     = unchargedWork
	controlWork   = 10 * time.Microsecond // a ping, with its answer
	grantWork     = 10 * time.Nanosecond  // for each grant that a permission is looked for among
	tokenWork     = 10 * time.Nanosecond  // for each byte of a login's token
	inputWork     = 2 * time.Nanosecond   // for each byte
	// Beginning a kept channel costs more than its time, since it can push another one out.
	keptChannelWork = 500 * time.Microsecond

	// From so many subscriptions to patterns, it pays to find out how many of them a message matches.
	fewPatterns = 4
)

var errOverworked = Refuse(RateLimited, "this would take more than the user's share of the gateway's time")

// metered reports whether the rate limits bind an identity.
func (r *Registry) metered(identity *auth.Identity) bool {
	return r.limits.Load().CommandRate != 0 && !identity.Unlimited()
}

// charge adds work to an allowance, and returns for how long that is then beyond its burst.
func (r *Registry) charge(allowance *bucket, work, burst time.Duration) (wait time.Duration) {
	limits, now := r.limits.Load(), r.now()
	share := coreShare * max(1, float64(limits.CommandRate)/usualCommandRate, float64(limits.ByteRate)/usualByteRate)
	full := max(time.Duration(*allowance), now) + time.Duration(float64(work)/share)
	*allowance = bucket(full)
	return max(full-now-time.Duration(float64(burst)/coreShare), 0)
}

// chargeUpTo is charge that forgives whatever would make the wait longer than longest.
func (r *Registry) chargeUpTo(allowance *bucket, work, burst, longest time.Duration) (wait time.Duration) {
	wait = r.charge(allowance, work, burst)
	*allowance -= bucket(max(wait-longest, 0))
	return min(wait, longest)
}

func checkWork(identity *auth.Identity) time.Duration {
	return time.Duration(identity.GrantCount()) * grantWork
}

// spendWork returns for how long the caller must wait. If it may be refused and is, nothing is spent.
func (r *Registry) spendWork(key queue.Account, work time.Duration, mayRefuse bool) (wait time.Duration, err error) {
	r.accounts.with(key, func(a *account) {
		before := a.work
		if wait = r.chargeUpTo(&a.work, work, workBurst, maxDebt); mayRefuse && wait > maxWait {
			a.work, wait, err = before, 0, errOverworked
		}
	})
	return wait, err
}

// Charge makes a user's later commands and requests wait for work that has been done for them.
func (r *Registry) Charge(identity *auth.Identity, work time.Duration) {
	if r.metered(identity) {
		_, _ = r.spendWork(accountOf(identity, ""), work, false) // it refuses only if it may
	}
}

// copiesWork returns what a message costs in copies to its publisher's own subscriptions, of whom u may be nil. Other readers are free.
func (r *Registry) copiesWork(u *user, m *engine.Message) (work time.Duration) {
	if u == nil {
		return 0
	}
	sessions, copies := u.counts()
	if copies > fewPatterns {
		copies = 0
		work = r.Hub.MatchPatterns(m.Channel, func(pattern string) { copies += u.holders(pattern) })
	}
	return work + time.Duration(sessions+copies)*hub.CopyWork(len(m.Data)+len(m.Channel))
}
