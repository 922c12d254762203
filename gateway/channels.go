package gateway

import (
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/peers"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
	"github.com/sluice/sluice/internal/wire"
)

// patternSuffix puts a pattern's key straight after the channel of the same name, and is no UTF-8.
const patternSuffix = "\x00\xff"

func (g *Gateway) listChannels(c echo.Context, request *session.Request) error {
	match := c.QueryParam("match")
	if err := (engine.Name{Text: match, Pattern: true}).Check(); match != "" && err != nil {
		return err
	}
	return g.answerList(c, request, c.QueryParam("node"), peers.Question{Kind: askChannels, Name: match}, func(dst []byte, row peers.Row) []byte {
		var name engine.Name
		name.Text, name.Pattern = strings.CutSuffix(string(row.Key), patternSuffix)
		return wire.Object(append(dst, '{')).String(name.Kind(), name.Text).Int("subscribers", int64(row.Count)).End()
	})
}

func (g *Gateway) ownChannels(q peers.Question) peers.Answer {
	audiences := g.sessions.Hub.Audiences()
	if q.Name != "" {
		audiences = slices.DeleteFunc(audiences, func(a hub.Audience) bool { return !glob.Match(q.Name, a.Name.Text) })
	}
	appendKey := func(dst []byte, a hub.Audience) []byte {
		if dst = append(dst, a.Name.Text...); a.Name.Pattern {
			dst = append(dst, patternSuffix...)
		}
		return dst
	}
	return rowsOf(q, audiences, appendKey, func(row *peers.Row, a hub.Audience) { row.Count = a.Subscribers })
}
