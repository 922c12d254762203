package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/peers"
	"github.com/sluice/sluice/gateway/internal/session"
)

func (g *Gateway) showLimits(c echo.Context, _ *session.Request) error { return g.answerLimits(c, nil) }

func (g *Gateway) changeLimits(c echo.Context, request *session.Request) error {
	var body map[string]any
	if err := decodeBody(c, request, &body); err != nil {
		return err
	}
	changes := map[string]string{}
	for name, value := range body {
		changes[name] = fmt.Sprint(value)
	}
	return g.answerLimits(c, changes)
}

// answerLimits sends one node's limits, after any changes.
func (g *Gateway) answerLimits(c echo.Context, changes map[string]string) error {
	name := cmp.Or(c.QueryParam("node"), g.id())
	if name == allNodes {
		return session.Refuse(session.BadRequest, "each node has its own limits: give one id from /api/nodes at a time")
	}
	node, err := g.peers().Find(name)
	if err != nil {
		return err
	}
	answer, err := g.peers().Ask(node, peers.Question{Kind: askLimits, Settings: changes, Changes: len(changes) > 0})
	if len(changes) > 0 && !node.Old && session.CodeOf(err) == session.Unavailable {
		return fmt.Errorf("%w, and may yet make the change", err)
	} else if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, json.RawMessage(answer.Rows[0].Value))
}

func (g *Gateway) ownLimits(q peers.Question) (peers.Answer, error) {
	if len(q.Settings) > 0 {
		if err := g.sessions.Tune(q.Settings); err != nil {
			return peers.Answer{}, err
		}
	}
	return oneRow(g.sessions.SlowSettings()), nil
}
