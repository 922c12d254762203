package gateway

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

func (g *Gateway) recheck(c echo.Context, request *session.Request) error {
	if err := session.RequireBackend(request.Identity()); err != nil {
		return err
	}
	var body engine.Recheck
	if err := decodeBody(c, request, &body); err != nil {
		return err
	}
	if err := g.Recheck(body.User, body.Channel); err != nil {
		return err
	}
	return c.JSON(http.StatusOK, body)
}
