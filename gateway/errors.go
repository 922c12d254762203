package gateway

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
)

var statuses = map[session.Code]int{
	session.BadRequest:   http.StatusBadRequest,
	session.Unauthorized: http.StatusUnauthorized,
	session.Forbidden:    http.StatusForbidden,
	session.TooLarge:     http.StatusRequestEntityTooLarge,
	session.TooMany:      http.StatusTooManyRequests,
	session.RateLimited:  http.StatusTooManyRequests,
	session.Unavailable:  http.StatusServiceUnavailable,
	session.NotFound:     http.StatusNotFound,
}

func (g *Gateway) answerError(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	expectNoMoreBody(c)
	code := session.CodeOf(err)
	status, message := statuses[code], any(err.Error())
	if refusal, is := errors.AsType[*echo.HTTPError](err); is {
		if status, message = refusal.Code, refusal.Message; status == http.StatusNotFound {
			code = session.NotFound
		} else if status == http.StatusRequestHeaderFieldsTooLarge {
			code = session.TooLarge
		} else if status == http.StatusFailedDependency {
			code = session.Unavailable
		}
	}
	if status != http.StatusNotFound && c.Path() != "/readyz" {
		g.sessions.NoteRefusal(c.Path(), g.addressOf(c.Request()), code, err)
	}
	switch code {
	case session.Unauthorized:
		c.Response().Header().Set(echo.HeaderWWWAuthenticate, "Bearer")
	case session.RateLimited, session.Unavailable:
		c.Response().Header().Set(echo.HeaderRetryAfter, "1")
	}
	_ = c.JSON(status, map[string]any{"code": code, "message": message}) // fails only if the client has gone
}
