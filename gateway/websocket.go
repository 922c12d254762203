package gateway

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/ws"
)

func (g *Gateway) upgrade(c echo.Context) error {
	if !c.IsWebSocket() {
		if c.Request().ProtoMajor == 1 { // HTTP/2 forbids the header
			c.Response().Header().Set(echo.HeaderUpgrade, "websocket")
		}
		return echo.NewHTTPError(http.StatusUpgradeRequired, "this is a WebSocket, and the request has no Upgrade header; a proxy must pass it on")
	}
	var failed *ws.HandshakeError
	address := g.addressOf(c.Request())
	g.sessions.AwaitVisit(address)
	refused := g.accept(func() {
		if failed = ws.Accept(c.Response(), c.Request(), bearer(c.Request()), address, g.sessions, g.pool); failed == nil {
			c.Set(chargedKey, true)
		}
	})
	if failed != nil {
		return echo.NewHTTPError(failed.Status, failed.Error())
	}
	return refused
}
