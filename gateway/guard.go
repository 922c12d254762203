package gateway

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/httpconn"
	"github.com/sluice/sluice/gateway/internal/session"
)

// guard checks where a request comes from, and answers CORS for the pages that may ask.
func (g *Gateway) guard(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		s, r := g.settings.Load(), c.Request()
		if err := httpconn.CheckHeader(r); err != nil {
			return echo.NewHTTPError(http.StatusRequestHeaderFieldsTooLarge, err.Error())
		}
		// The Host is checked too, since a page can have its own name resolve to this machine.
		if s.Dev && (!isLocal(r.Host) || !isLocal(r.RemoteAddr)) {
			return session.Refuse(session.Forbidden, "under --dev the gateway answers only this machine, as localhost or 127.0.0.1")
		}
		if r.Method != http.MethodPost && r.Method != http.MethodPatch {
			expectNoMoreBody(c)
		}
		origin := r.Header.Get(echo.HeaderOrigin)
		if origin != "" && !s.origins.allow(origin, r.Host) {
			return session.Refuse(session.Forbidden, "the origin %.200q is not among allowed-origins", origin)
		}
		if c.IsWebSocket() {
			return next(c)
		}
		header := c.Response().Header()
		header.Set(echo.HeaderXContentTypeOptions, "nosniff")
		header.Add(echo.HeaderVary, echo.HeaderOrigin)
		if origin == "" {
			return next(c)
		}
		header.Set(echo.HeaderAccessControlAllowOrigin, origin)
		if r.Method != http.MethodOptions {
			return next(c)
		}
		header.Set(echo.HeaderAccessControlAllowMethods, "GET, POST, PATCH, DELETE")
		header.Set(echo.HeaderAccessControlAllowHeaders, "Authorization, Content-Type, Last-Event-ID, Cache-Control")
		header.Set(echo.HeaderAccessControlMaxAge, "600")
		return c.NoContent(http.StatusNoContent)
	}
}
