// Package hooks calls the application's backend: to ask about private rooms, and to say who came and went.
//
// Each hook is a function, which an embedder gives or [OverHTTP] makes of a URL, so both have the same timeouts, metrics and log.
// A call is one attempt: package rooms decides when to ask again, and the engine when to send events again.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub/engine"
)

const (
	// AuthorizeTimeout is how long the backend has to answer a question.
	AuthorizeTimeout = 2 * time.Second
	webhookTimeout   = 10 * time.Second
	// A hook's failures are logged once, until they have stayed away for this long.
	quietTime = time.Minute
)

// Functions are the backend. Either may be nil.
type Functions struct {
	Authorize func(ctx context.Context, user string, channels []string) (auth.Grants, error)
	Webhook   func(ctx context.Context, events []engine.PresenceEvent) error
}

// A Backend makes the calls, counts them and logs their failures. It is a prometheus.Collector.
type Backend struct {
	prometheus.Collector

	functions          atomic.Pointer[Functions]
	log                *slog.Logger
	authorize, webhook hook
}

type hook struct {
	name     string
	timeout  time.Duration
	seconds  [2]prometheus.Observer // of calls that worked, and that failed
	failedAt atomic.Pointer[time.Time]
}

// New returns a Backend that calls the functions, until Set.
func New(functions Functions, log *slog.Logger) *Backend {
	seconds := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "sluice_hook_seconds", Help: "Time that calls to the application's backend took, by hook and result.",
	}, []string{"hook", "result"})
	b := &Backend{Collector: seconds, log: log,
		authorize: hook{name: "authorize", timeout: AuthorizeTimeout}, webhook: hook{name: "webhook", timeout: webhookTimeout}}
	for _, h := range []*hook{&b.authorize, &b.webhook} {
		h.seconds = [2]prometheus.Observer{seconds.WithLabelValues(h.name, "ok"), seconds.WithLabelValues(h.name, "error")}
	}
	b.Set(functions)
	return b
}

// Set replaces the functions.
func (b *Backend) Set(functions Functions) { b.functions.Store(&functions) }

// Authorizes reports whether there is anyone to ask.
func (b *Backend) Authorizes() bool { return b.functions.Load().Authorize != nil }

// Authorize asks what a user may do on some channels. With nobody to ask, that is nothing.
func (b *Backend) Authorize(ctx context.Context, user string, channels []string) (answer auth.Grants, err error) {
	if authorize := b.functions.Load().Authorize; authorize != nil {
		err = b.call(ctx, &b.authorize, func(ctx context.Context) (err error) {
			answer, err = authorize(ctx, user, slices.Clone(channels))
			return err
		})
	}
	return answer, err
}

// Announce makes one attempt to hand events over.
func (b *Backend) Announce(ctx context.Context, events []engine.PresenceEvent) error {
	webhook := b.functions.Load().Webhook
	if webhook == nil {
		return errors.New("this node has no webhook")
	}
	return b.call(ctx, &b.webhook, func(ctx context.Context) error { return webhook(ctx, slices.Clone(events)) })
}

func (b *Backend) call(running context.Context, h *hook, function func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(running, h.timeout)
	defer cancel()
	defer func(start time.Time) {
		if value := recover(); value != nil {
			err = fmt.Errorf("it panicked: %v", value)
		}
		now := time.Now()
		if err == nil {
			h.seconds[0].Observe(now.Sub(start).Seconds())
		} else if running.Err() == nil {
			h.seconds[1].Observe(now.Sub(start).Seconds())
			if last := h.failedAt.Swap(&now); last == nil || now.Sub(*last) > quietTime {
				b.log.Warn("the backend gives no usable answer", "hook", h.name, "cause", err.Error())
			}
		}
	}(time.Now())
	return function(ctx)
}
