// Package gateway is Sluice as an http.Handler, which another program can mount on its own server:
//
//	options := gateway.Defaults()
//	options.JWTSecret = os.Getenv("JWT_SECRET")
//	g, err := gateway.New(options)
//	…
//	mux.Handle("/realtime/", http.StripPrefix("/realtime", g))
//	g.Publish("orders.42", []byte(`{"status":"paid"}`))
//
// This package has the settings and the routes, and joins the parts: the transports under internal/ give commands to
// sessions, which share one hub on one engine.
//
// Only the names in docs/embedding.md, and the types that they use, are stable. That page also says what your server must do.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway/internal/fallback"
	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/gateway/internal/httpconn"
	"github.com/sluice/sluice/gateway/internal/rooms"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/socket"
	"github.com/sluice/sluice/gateway/internal/ws"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/descriptors"
)

// A Gateway is one node. Its methods are safe for concurrent use.
type Gateway struct {
	settings  atomic.Pointer[settings]
	devSecret string
	started   time.Time
	assembled atomic.Bool // New has finished; other nodes may ask before that

	verifier   *auth.Verifier
	sessions   *session.Registry
	hookClient *http.Client
	backend    *hooks.Backend
	rooms      *rooms.Rooms
	fallback   fallback.Transport
	pool       *socket.Pool
	httpConns  *httpconn.Limiter
	metrics    http.Handler
	routes     http.Handler
	demo       demoFeed

	reloading  sync.Mutex
	closing    sync.Mutex      // orders stop with accepting, so that no connection slips past a shutdown
	running    context.Context // ends when Shutdown begins
	stop       context.CancelFunc
	accepting  sync.WaitGroup
	background sync.WaitGroup
	shutdown   sync.Once
}

// New starts a gateway. It must be shut down.
func New(options Options) (*Gateway, error) {
	g := &Gateway{devSecret: newDevSecret(), started: time.Now(), hookClient: hooks.NewClient()}
	s, err := options.resolve(g.devSecret, g.hookClient)
	if err != nil {
		return nil, err
	}
	g.settings.Store(s)
	if g.verifier, err = auth.NewVerifier(s.auth); err != nil {
		return nil, err
	}
	if g.pool, err = socket.NewPool(); err != nil {
		g.verifier.Close()
		return nil, err
	}
	g.pool.SetFlushDelay(s.FlushDelay)
	g.backend = hooks.New(s.hooks, s.Logger)
	g.rooms = rooms.New(g.backend)
	latency := newLatencyHistogram()
	g.sessions, err = session.NewRegistry(session.Options{
		Limits: s.session, Verifier: g.verifier, Authorizer: g.rooms.Authorize, Dev: s.Dev, Log: s.Logger,
		Hub: hub.Options{Limits: s.limits, Retention: s.retention, Engine: s.engine, FrameSize: ws.FrameSize,
			Recheck: g.rooms.Recheck, Announce: g.backend.Announce, Answer: g.answer, Written: func(after time.Duration) { latency.Observe(after.Seconds()) }},
	})
	if err != nil {
		g.rooms.Close()
		g.pool.Close()
		g.verifier.Close()
		return nil, err
	}
	g.rooms.Sessions, g.fallback.Sessions = g.sessions, g.sessions
	if s.MaxConnections > s.session.MaxConnections {
		s.Logger.Warn("max-connections is lowered to fit the descriptor limit", "to", s.session.MaxConnections, "descriptors", descriptors.Limit())
	}
	g.running, g.stop = context.WithCancel(context.Background())
	g.httpConns = httpconn.NewLimiter(g.Connections, g.sessions.Hub.NewHolding, anonymousClients{g})
	g.metrics = g.newMetrics(latency)
	g.routes = g.newRoutes()
	g.assembled.Store(true)
	if s.Dev {
		g.background.Go(g.feedDemo)
	}
	return g, nil
}

// ServeHTTP serves /ws, /sse, the HTTP API, the health checks, the client and the console.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.routes.ServeHTTP(w, r) }

// Serve is server.Serve, over TLS and with HTTP/2 if the server has a TLSConfig. It bounds the connections that are not sessions, and counts
// their headers against Options.MaxmemoryClients. The server's Handler may have other routes too. Each server takes one call.
func (g *Gateway) Serve(server *http.Server, listener net.Listener) error {
	return g.httpConns.Serve(server, listener)
}

// Metrics serves Prometheus metrics without asking for a token.
func (g *Gateway) Metrics() http.Handler { return g.metrics }

// Publish sends a message that has no sender, and returns how many copies were queued on this node.
// It needs no grant, and has no rate limit.
// Data that is JSON reaches browsers as that JSON, other text as a string, and anything else in base64.
func (g *Gateway) Publish(channel string, data []byte) (receivers int, err error) {
	return g.publishOne(&session.One{Channel: []byte(channel), Data: data})
}

// Delete forgets what a channel has kept, tells its subscribers, and returns how many copies were queued on this node.
func (g *Gateway) Delete(channel string) (receivers int, err error) {
	return g.publishOne(&session.One{Channel: []byte(channel), Delete: true})
}

func (g *Gateway) publishOne(message *session.One) (receivers int, err error) {
	err = g.sessions.Trusted().Publish(message, func(n int) { receivers = n })
	return receivers, err
}

// Recheck does what POST /api/recheck does, for a user, a channel or both. The other may be "".
// Once it returns nil, nothing published later reaches a user who has lost the channel. After an error, call it again.
func (g *Gateway) Recheck(user, channel string) error {
	if user == "" && channel == "" {
		return session.Refuse(session.BadRequest, `say what has changed, as in {"sub":"alice"}, {"channel":"room.1"} or both`)
	}
	if err := (engine.Name{Text: channel}).Check(); channel != "" && err != nil {
		return err
	}
	return g.sessions.Hub.Recheck(engine.Recheck{User: user, Channel: channel})
}

// Reload replaces the settings, for open sessions too. After an error the old ones stand.
// Dev, StateDir and the settings of the cluster cannot change.
func (g *Gateway) Reload(options Options) error {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	old := g.settings.Load()
	options.Logger = old.Logger
	s, err := options.resolve(g.devSecret, g.hookClient)
	if err != nil {
		return err
	}
	if s.Dev != old.Dev || s.StateDir != old.StateDir || !reflect.DeepEqual(s.clusterOptions(), old.clusterOptions()) {
		return errors.New("dev, state-dir and the redis settings change only with a restart")
	}
	if err := g.verifier.Reload(s.auth); err != nil {
		return err
	}
	g.settings.Store(s)
	g.backend.Set(s.hooks)
	g.pool.SetFlushDelay(s.FlushDelay)
	g.sessions.Hub.SetLimits(s.limits)
	g.sessions.Hub.Retain(s.retention)
	g.sessions.Reload(s.session)
	if s.AuthorizeURL != old.AuthorizeURL || s.session.AsksBackend != old.session.AsksBackend {
		g.rooms.Recheck(engine.Recheck{})
	}
	return nil
}

// Shutdown fails /readyz, refuses new sessions and closes the others, spread over Options.Drain or
// at once when ctx ends. Publishing works until it returns. Shut the HTTP server down after it.
func (g *Gateway) Shutdown(ctx context.Context) {
	g.shutdown.Do(func() {
		g.closing.Lock()
		g.stop()
		g.closing.Unlock()
		g.accepting.Wait()
		g.sessions.Drain(ctx, g.settings.Load().Drain)
		g.background.Wait()
		g.rooms.Close()
		g.sessions.Close()
		g.hookClient.CloseIdleConnections()
		g.pool.Close()
		g.verifier.Close()
	})
}

// accept runs adopt, which opens a session, unless the node is in no state even to say that it is full.
func (g *Gateway) accept(adopt func()) error {
	g.closing.Lock()
	if g.running.Err() != nil {
		g.closing.Unlock()
		return session.ErrDraining
	}
	g.accepting.Add(1)
	g.closing.Unlock()
	defer g.accepting.Done()
	if spare := descriptors.Limit() - maxConnections(); g.sessions.Connections() >= maxConnections()+spare/4 {
		return session.Refuse(session.TooMany, "the node is at max-connections")
	}
	adopt()
	return nil
}

// Connections returns how many sockets the gateway has taken over.
func (g *Gateway) Connections() int { return g.sessions.Connections() }
