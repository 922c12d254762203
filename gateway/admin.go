package gateway

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/wire"
)

const maxAdminBody = 64 << 10

func (g *Gateway) listChannels(c echo.Context, request *session.Request) error {
	audiences := g.sessions.Hub.Audiences()
	if match := c.QueryParam("match"); match != "" {
		if err := (engine.Name{Text: match, Pattern: true}).Check(); err != nil {
			return err
		}
		audiences = slices.DeleteFunc(audiences, func(a hub.Audience) bool { return !glob.Match(match, a.Name.Text) })
	}
	key := func(a hub.Audience) string {
		if a.Name.Pattern {
			return a.Name.Text + "\x00\xff" // straight after the channel of the same name, and no UTF-8
		}
		return a.Name.Text
	}
	return answerList(c, request, audiences, key, func(dst []byte, a hub.Audience) []byte {
		return wire.Object(append(dst, '{')).String(a.Name.Kind(), a.Name.Text).Int("subscribers", int64(a.Subscribers)).End()
	})
}

func (g *Gateway) listSessions(c echo.Context, request *session.Request) error {
	furthestBehindFirst := func(s *session.Session) string {
		return string(binary.BigEndian.AppendUint64(make([]byte, 0, 8), ^uint64(s.Queue().Backlog().Bytes))) + s.ID()
	}
	return answerList(c, request, g.sessions.Sessions(), furthestBehindFirst, func(dst []byte, s *session.Session) []byte {
		info, _ := json.Marshal(s.Info()) // it has no field that can fail
		return append(dst, info...)
	})
}

func (g *Gateway) closeSession(c echo.Context, _ *session.Request) error {
	for _, s := range g.sessions.Sessions() {
		if s.ID() == c.Param("id") {
			s.Close(session.Operator)
			return c.NoContent(http.StatusNoContent)
		}
	}
	return echo.NewHTTPError(http.StatusNotFound, "this node has no such session")
}

func (g *Gateway) showLimits(c echo.Context, _ *session.Request) error {
	return c.JSON(http.StatusOK, g.sessions.SlowSettings())
}

func (g *Gateway) changeLimits(c echo.Context, request *session.Request) error {
	var body map[string]any
	if err := decodeBody(c, request, &body); err != nil {
		return err
	}
	changes := map[string]string{}
	for name, value := range body {
		changes[name] = fmt.Sprint(value)
	}
	if err := g.sessions.Tune(changes); err != nil {
		return err
	}
	return g.showLimits(c, request)
}

// decodeBody reads an admin's request, and checks the token again, since the body may have taken long.
func decodeBody(c echo.Context, request *session.Request, into any) error {
	body, err := io.ReadAll(io.LimitReader(c.Request().Body, maxAdminBody+1))
	if len(body) > maxAdminBody {
		return session.Refuse(session.TooLarge, "this body may be %v", queue.Size(maxAdminBody))
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, byteOrderMark)))
		decoder.DisallowUnknownFields()
		decoder.UseNumber()
		if err = decoder.Decode(into); err == nil && decoder.Decode(new(any)) != io.EOF {
			err = errors.New("more follows the first value")
		}
	}
	if err != nil {
		return fmt.Errorf("the body is not the JSON that this route takes: %w", err)
	}
	return request.Recheck()
}

// showStats answers the console's question, once a second.
func (g *Gateway) showStats(c echo.Context, _ *session.Request) error {
	stats, limits := g.sessions.Hub.Stats(), g.sessions.Hub.Limits()
	return c.JSON(http.StatusOK, echo.Map{
		"version":       Version(),
		"dev":           g.settings.Load().Dev,
		"uptimeSeconds": time.Since(g.started).Seconds(),
		"sessions":      g.sessions.Count(),
		"subscriptions": stats.Subscriptions,
		"messagesIn":    stats.Published,
		"messagesOut":   stats.Delivered,
		"queuedBytes":   stats.QueuedBytes,
		"drops":         g.sessions.Drops(),
		"limits": echo.Map{"hard": int64(limits.Buffer.Hard), "soft": int64(limits.Buffer.Soft),
			"softSeconds": limits.Buffer.SoftSeconds, "maxmemory": int64(limits.MaxMemory)},
	})
}
