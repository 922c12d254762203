package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/peers"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/internal/wire"
)

func (g *Gateway) showStats(c echo.Context, _ *session.Request) error {
	return c.JSON(http.StatusOK, g.stats())
}

// listNodes answers the console's question, once a second.
func (g *Gateway) listNodes(c echo.Context, _ *session.Request) error {
	nodes, err := g.peers().List()
	outcomes := slices.SortedFunc(g.peers().AskEach(nodes, peers.Question{Kind: askStats}), func(a, b peers.Outcome) int { return cmp.Compare(a.Node, b.Node) })
	var unanswered []string
	for _, outcome := range outcomes {
		if outcome.Err != nil {
			unanswered = append(unanswered, outcome.Node)
		}
	}
	head := beginPartial(err != nil, unanswered).String("self", g.id())
	if err == nil {
		head = g.withLostNodes(head)
	}
	list := wire.List(head, "items", outcomes, func(dst []byte, outcome peers.Outcome) []byte {
		if outcome.Err != nil {
			return wire.Object(append(dst, '{')).String("id", outcome.Node).String("error", outcome.Err.Error()).End()
		}
		return appendValue(dst, outcome.Rows[0])
	})
	return c.JSONBlob(http.StatusOK, append(list.End(), '\n'))
}

// withLostNodes names the nodes that have lately gone silent. They are no longer listed or asked, so nothing else shows them.
func (g *Gateway) withLostNodes(answer wire.Object) wire.Object {
	if lost := g.peers().Lost(); len(lost) > 0 {
		return answer.Raw("lost", encode(lost))
	}
	return answer
}

func (g *Gateway) stats() echo.Map {
	stats, limits, settings := g.sessions.Hub.Stats(), g.sessions.Hub.Limits(), g.settings.Load()
	host, _ := os.Hostname() // it is only a label
	return echo.Map{
		"id":            g.id(),
		"host":          host,
		"version":       Version(),
		"dev":           settings.Dev,
		"state":         g.state(),
		"startedAt":     g.started,
		"now":           time.Now(),
		"uptimeSeconds": time.Since(g.started).Seconds(),
		"sessions":      g.sessions.Count(),
		"subscriptions": stats.Subscriptions,
		"messagesIn":    stats.Published,
		"messagesOut":   stats.Delivered,
		"queuedBytes":   stats.QueuedBytes,
		"clientMemory":  stats.HeldBytes,
		"drops":         g.sessions.Drops(),
		"limitsEdited":  limits != settings.limits,
		"limits": echo.Map{"hard": int64(limits.Buffer.Hard), "soft": int64(limits.Buffer.Soft),
			"softSeconds": limits.Buffer.SoftSeconds, "maxmemory": int64(limits.MaxMemory)},
	}
}

// state is what /readyz would say.
func (g *Gateway) state() string {
	switch err := g.sessions.Ready(); {
	case err == nil:
		return "ready"
	case errors.Is(err, session.ErrDraining):
		return "draining"
	}
	return "unavailable"
}
