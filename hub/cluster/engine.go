// Package cluster is the hub's engine on Redis: one server, or a primary under Sentinel.
//
// All that depends on a connection belongs to a link, and a link is never mended. On any loss the engine
// builds a new one from what the node wants (subscriptions, presence, revocations) and reports a gap.
// docs/cluster.md describes what is in Redis.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub"
)

// The pause between attempts to connect doubles from the first of these to the second.
const (
	retryAtFirst = 100 * time.Millisecond
	retryAtMost  = time.Second
)

// errDown reaches clients, so the cause and the address go only to the log.
var errDown = fmt.Errorf("%w: no connection to Redis", hub.ErrUnavailable)

type engine struct {
	namespace
	target    target
	log       *slog.Logger
	receiver  hub.Receiver
	sentinels *sentinels // nil for a single server

	link  atomic.Pointer[link] // the last that worked; nil before the first
	rules atomic.Pointer[rules]

	interests   interests
	carriers    carriers
	members     members
	revocations revocations
	shown       shown

	closing context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

func start(target target, names namespace, log *slog.Logger, receiver hub.Receiver) (hub.Engine, error) {
	e := &engine{namespace: names, target: target, log: log, receiver: receiver, sentinels: newSentinels(target)}
	e.interests.holders, e.members.entries, e.revocations.known = map[hub.Name]int{}, map[memberKey]string{}, map[string]hub.Revocation{}
	e.carriers.riders, e.carriers.byText = map[string]*rider{}, map[string]*carrier{}
	e.closing, e.stop = context.WithCancel(context.Background())
	e.rules.Store(&rules{life: storeGrace})
	l, err := e.connect()
	if hopeless(err) {
		e.Close()
		return nil, fmt.Errorf("redis-url: %w", err)
	}
	e.running.Go(func() { e.run(l, err) })
	return e, nil
}

// run keeps a link up until the engine closes. It begins with the result of the first attempt.
func (e *engine) run(l *link, err error) {
	explained := false // why connecting keeps failing, since the last loss
	for pause := retryAtFirst; ; pause = min(2*pause, retryAtMost) {
		switch {
		case err == nil:
			e.log.Info("connected to Redis", "address", l.address)
			select {
			case <-l.alive.Done():
				e.log.Warn("lost Redis", "address", l.address, "cause", context.Cause(l.alive))
			case <-e.closing.Done():
				l.leave()
			}
			l.close()
			pause, explained = retryAtFirst, false
		case !explained && e.closing.Err() == nil && (e.link.Load() == nil || hopeless(err)):
			e.log.Warn("cannot use Redis, and will keep trying", "cause", err)
			explained = true
		}
		if !sleep(e.closing, pause/2+rand.N(pause/2)) {
			return
		}
		l, err = e.connect()
	}
}

// connect returns a link on which everything has been restored.
func (e *engine) connect() (*link, error) {
	l := newLink(e)
	defer context.AfterFunc(e.closing, func() { l.end(errDown) })()
	err := l.dial()
	if err == nil {
		err = l.restore(e.link.Load())
	}
	if err != nil {
		if errors.Is(err, errDown) {
			err = context.Cause(l.alive)
		}
		l.close()
		return nil, err
	}
	return l, nil
}

// A refusal is a reason for which trying again will not help.
type refusal string

func (r refusal) Error() string { return string(r) }

// passingErrors begin the errors of a Redis that may well work in a moment.
var passingErrors = []string{"LOADING", "BUSY", "MASTERDOWN", "READONLY", "NOREPLICAS", "MISCONF", "OOM", "NOSCRIPT", "max number of clients"}

// hopeless reports whether it will take an operator to put an error right.
func hopeless(err error) bool {
	if reply, answered := errors.AsType[*rueidis.RedisError](err); answered {
		return !slices.ContainsFunc(passingErrors, func(start string) bool { return strings.HasPrefix(reply.Error(), start) })
	}
	return errors.As(err, new(refusal)) || errors.As(err, new(*tls.CertificateVerificationError))
}

// connected returns the link to work on, once Redis knows the rules that the work will follow.
func (e *engine) connected() (*link, *rules, error) {
	l := e.link.Load()
	if l == nil || l.alive.Err() != nil {
		return nil, nil, errDown
	}
	if l.rules.Load() != e.rules.Load() {
		if err := l.upkeep(staying); err != nil {
			return nil, nil, l.explain(err)
		}
	}
	return l, l.rules.Load(), nil
}

// connectedFor checks the name again, so that no slip in a caller can reach beyond the namespace.
func (e *engine) connectedFor(name hub.Name) (*link, *rules, error) {
	if err := e.Check(name); err != nil {
		return nil, nil, err
	}
	return e.connected()
}

func (e *engine) Ready() error {
	if l := e.link.Load(); l == nil || l.alive.Err() != nil {
		return errDown
	}
	return nil
}

func (e *engine) Close() {
	e.stop()
	e.running.Wait()
	e.sentinels.close()
}

// sleep reports whether the context is still alive afterwards.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
