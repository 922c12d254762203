package gateway

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/sse"
)

func (g *Gateway) streamEvents(c echo.Context) error {
	if sse.WasClosed(c.Request()) {
		return c.NoContent(http.StatusNoContent)
	}
	address := g.addressOf(c.Request())
	g.sessions.AwaitVisit(address)
	var reader *sse.Reader
	err := g.caller(func(c echo.Context, _ *session.Request) (err error) {
		reader, err = sse.Accept(c.Response(), c.Request(), bearer(c.Request()), address, g.sessions, g.accept)
		return err
	})(c)
	if err == nil {
		err = reader.Serve(c.Response(), c.Request(), g.pool)
	}
	switch {
	case errors.Is(err, sse.ErrCannotStream):
		return echo.NewHTTPError(http.StatusNotImplemented, err.Error())
	case err != nil:
		if sse.Postpone(c.Response(), c.Request(), err); c.Response().Committed {
			g.sessions.NoteRefusal(c.Path(), address, session.CodeOf(err), err)
		}
	}
	return err
}
