package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
	"github.com/sluice/sluice/loadtest/internal/report"
)

const (
	// The gateway's default limits for one user.
	userConnections = 100
	userPatterns    = 256

	// These keep clients that are turned away from taking the generator's CPU.
	dialsPerSecond = 1000 // for each kind
	retryPause     = 250 * time.Millisecond
)

// A greed is the greedy clients of one kind, in one run. Its clients share the counts, and the rest is fixed before they start.
type greed struct {
	greedKind
	run      *run
	token    string
	patterns int // that a session may hold
	behave   behaviour

	connections, done, received, refused, closed atomic.Int64
}

// A behaviour is what the client with a number does on one connection. If it returns nil, the next follows at once.
type behaviour func(ctx context.Context, conn *client.Conn, number int) error

// prepareGreed sets up the plan's kinds. Those of the one user divide that user's limits among them.
func (r *run) prepareGreed(ctx context.Context) error {
	kinds := slices.DeleteFunc(slices.Clone(greedKinds), func(k greedKind) bool { return !slices.Contains(r.plan.Greed, k.name) })
	var withSessions, withPatterns int
	for _, kind := range kinds {
		if !kind.anonymous && !kind.http {
			withSessions++
		}
		if kind.usesPatterns {
			withPatterns++
		}
	}
	token, err := r.tokenFor("loadtest-greedy-" + r.id)
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		r.progress.show(func() string { return "setting up " + kind.name })
		g := &greed{greedKind: kind, run: r, patterns: userPatterns}
		if !kind.anonymous {
			if g.token = token; !kind.http {
				g.clients = min(g.clients, userConnections/withSessions)
			}
		}
		if kind.usesPatterns {
			g.patterns /= withPatterns
		}
		g.clients, g.patterns = g.scaled(g.clients), g.scaled(g.patterns)
		if g.behave, err = kind.prepare(ctx, g); err != nil {
			return fmt.Errorf("--greed %s: %w", kind.name, err)
		}
		r.greeds = append(r.greeds, g)
	}
	return nil
}

// scaled divides a count by the plan's shrink, though not below 2.
func (g *greed) scaled(count int) int { return max(count/max(g.run.plan.shrink, 1), min(count, 2)) }

// start has the clients connect, and come back, until the context ends.
func (g *greed) start(ctx context.Context) {
	dials := rate.NewLimiter(dialsPerSecond, 5)
	for number := range g.clients {
		if dials.Wait(ctx) != nil {
			return
		}
		g.run.others.Go(func() {
			for {
				if err := g.visit(ctx, number); err != nil && ctx.Err() == nil {
					g.countFailure(err)
					sleep(ctx, retryPause)
				}
				if dials.Wait(ctx) != nil {
					return
				}
			}
		})
	}
}

func (g *greed) visit(ctx context.Context, number int) (err error) {
	var conn *client.Conn
	if g.http {
		conn, err = client.Open(ctx, g.run.socketURL)
	} else {
		conn, err = client.Dial(ctx, client.Login{URL: g.run.socketURL, Batch: true, Token: g.token})
	}
	if err != nil {
		return err
	}
	defer conn.Abort()
	defer context.AfterFunc(ctx, conn.Abort)()
	g.connections.Add(1)
	return g.behave(ctx, conn, number)
}

func (g *greed) countFailure(err error) {
	closed, _ := errors.AsType[client.Closed](err)
	if _, refused := errors.AsType[wire.Refusal](err); refused || closed.Code == codeTooMany {
		g.refused.Add(1)
	} else {
		g.closed.Add(1)
	}
}

// count adds an event to the figures, and reports whether it answers a command.
func (g *greed) count(e client.Event) (answer bool) {
	switch {
	case e.Is("pmessage"), e.Is("message"):
		g.received.Add(1)
	case e.Is("ok"):
		g.done.Add(1)
		return true
	case e.Is("error"):
		g.refused.Add(1)
		return true
	}
	return false
}

// ask sends a frame, and reads until so many commands are answered.
func (g *greed) ask(conn *client.Conn, frame []byte, answers int) error {
	if _, err := conn.Write(frame); err != nil {
		return err
	}
	return conn.Listen(func(e client.Event) bool {
		if g.count(e) {
			answers--
		}
		return answers <= 0
	})
}

func (g *greed) summary() report.Greed {
	return report.Greed{Kind: g.name, Clients: g.clients, Connections: g.connections.Load(), Done: g.done.Load(), Unit: g.unit,
		Received: g.received.Load(), Refused: g.refused.Load(), Closed: g.closed.Load()}
}

// greedsWithNothingDone returns how many kinds have got nothing done.
func (r *run) greedsWithNothingDone() (count int64) {
	for _, g := range r.greeds {
		if g.done.Load() == 0 {
			count++
		}
	}
	return count
}

// stall reads nothing. It writes now and then, since only a failed write shows that the gateway has closed.
func stall(ctx context.Context, conn *client.Conn, filler []byte) (err error) {
	for err == nil && sleep(ctx, 500*time.Millisecond) {
		_, err = conn.Write(filler)
	}
	return err
}

// readStatus reads no more of an HTTP answer than its status, and makes a Refusal of any but 200.
func readStatus(conn *client.Conn) error {
	var line [len("HTTP/1.1 200")]byte
	if _, err := io.ReadFull(conn, line[:]); err != nil {
		return err
	}
	if status := string(line[len(line)-3:]); status != "200" {
		return wire.Refusal{Code: status}
	}
	return nil
}
