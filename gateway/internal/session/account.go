package session

import (
	"net"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub/queue"
)

// An account is what one user has spent on this node, in all their sessions and requests. Clients without a token
// share one by address. It exists for as long as it differs from a new one, whether or not they are connected.
type account struct {
	bytes, requests                   bucket // under client-byte-limit, and client-rate-limit over HTTP
	work, reads, readPeak, deliveries bucket // see work.go
	visits                            bucket // see visit.go
	compression                       bucket // see compress.go

	closed  []bucket // the command allowances of closed sessions, which later ones take over
	held    int      // bytes in requests and their answers
	readers int      // who read a page, or wait to
	mayRead chan struct{}
}

func (a *account) unused(now time.Duration) bool {
	latest := max(a.bytes, a.requests, a.work, a.reads, a.deliveries, a.visits, a.compression)
	for _, allowance := range a.closed {
		latest = max(latest, allowance)
	}
	return time.Duration(latest) <= now && a.held == 0 && a.readers == 0
}

type accounts struct {
	mu    sync.Mutex
	byKey map[queue.Account]*account
}

// with runs use on an account, under the lock of them all.
func (all *accounts) with(key queue.Account, use func(*account)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.byKey[key]
	if a == nil {
		a = new(account)
		all.byKey[key] = a
	}
	use(a)
}

func (all *accounts) forgetUnused(now time.Duration) {
	const atOnce = 1024
	all.mu.Lock()
	defer all.mu.Unlock()
	seen := 0
	for key, a := range all.byKey {
		if a.unused(now) {
			delete(all.byKey, key)
		}
		if seen++; seen%atOnce == 0 {
			all.mu.Unlock()
			runtime.Gosched()
			all.mu.Lock()
		}
	}
	if seen > 0 && len(all.byKey) == 0 {
		all.byKey = map[queue.Account]*account{} // a map never shrinks, and a storm of logins makes it large
	}
}

// accountOf takes an address with or without a port.
func accountOf(identity *auth.Identity, address string) queue.Account {
	if !identity.Anonymous {
		// Each backend that has no name stands alone, and no sub, which is UTF-8, begins so.
		if identity.User == "" {
			return queue.Account{Name: "\xff" + address}
		}
		return queue.Account{Name: identity.User}
	}
	return AccountAt(address)
}

// AccountAt returns that of the clients without a token at an address.
func AccountAt(address string) queue.Account {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	// One subscriber's line has a whole IPv6 network.
	if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() && !ip.Is4In6() {
		address = netip.PrefixFrom(ip.WithZone(""), 64).Masked().String()
	}
	return queue.Account{Name: address, Anonymous: true}
}

// Account implements hub.Client.
func (s *Session) Account() queue.Account { return accountOf(s.Identity(), s.address) }
