package gateway

import (
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/ws"
	"github.com/sluice/sluice/hub/engine"
)

func (g *Gateway) listPresence(c echo.Context, request *session.Request) error {
	entries, err := request.Presence(c.QueryParam("channel"))
	if err != nil {
		return err
	}
	return answerList(c, request, entries, func(entry engine.Entry) string { return entry.ID }, ws.AppendEntry)
}
