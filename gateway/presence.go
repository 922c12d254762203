package gateway

import (
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

func (g *Gateway) listPresence(c echo.Context, request *session.Request) error {
	entries, total, err := request.Presence(c.QueryParam("channel"), c.QueryParams()["user"])
	if err != nil {
		return err
	}
	head := wire.Object("{").Int("total", int64(total))
	return answerListIn(c, request, head, entries, func(entry engine.Entry) string { return entry.ID }, jsonproto.AppendEntry)
}
