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
	limit, after, err := pageAsked(c)
	if err != nil {
		return err
	}
	keys, page, more := firstAfter(entries, func(dst []byte, entry engine.Entry) []byte { return append(dst, entry.ID...) }, after, limit)
	var next string
	if more {
		next = nextAfter([]byte(keys[len(keys)-1]))
	}
	return answerPage(c, request, wire.Object("{").Int("total", int64(total)), page, next, jsonproto.AppendEntry)
}
