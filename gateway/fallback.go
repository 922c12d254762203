package gateway

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/fallback"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/sse"
)

// postFallback serves a client that cannot open a WebSocket. It has the socket's URL, so it needs no route of its own in any proxy.
func (g *Gateway) postFallback(c echo.Context) error {
	r := c.Request()
	start, err := fallback.ReadStart(r.Body)
	if err != nil {
		return err
	} else if len(start) == 0 {
		return g.openFallback(c)
	}
	caller := g.sessions.AnonymousRequest(g.addressOf(r), func() { abort(c.Response()) })
	defer caller.Done()
	paid, err := g.fallback.Post(caller, start, r.Body)
	if paid {
		c.Set(chargedKey, true)
	}
	switch {
	case err == nil:
		return c.NoContent(http.StatusNoContent)
	case errors.Is(err, fallback.ErrUnknownHandle):
		return echo.NewHTTPError(http.StatusNotFound, err.Error())
	case session.CodeOf(err) == session.Unavailable:
		// Not 503, for which a balancer would pass this node over at the word of anyone who makes a handle up.
		return echo.NewHTTPError(http.StatusFailedDependency, err.Error())
	default:
		return err
	}
}

func (g *Gateway) openFallback(c echo.Context) (err error) {
	w, r := c.Response(), c.Request()
	address := g.addressOf(r)
	g.sessions.AwaitVisit(address)
	var stream *sse.Stream
	if refused := g.accept(func() { stream, err = g.fallback.Open(w, r, bearer(r), address) }); refused != nil {
		return refused
	}
	if err == nil {
		c.Set(chargedKey, true)
		err = stream.Serve(w, r, g.pool)
	}
	if err != nil {
		return echo.NewHTTPError(http.StatusNotImplemented, err.Error())
	}
	return nil
}
