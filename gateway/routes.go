package gateway

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/httpconn"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/gateway/internal/ws"
)

var getOrHead = []string{http.MethodGet, http.MethodHead}

func (g *Gateway) newRoutes() http.Handler {
	e := echo.New()
	e.HTTPErrorHandler = g.answerError
	e.Use(g.chargeVisits, g.guard)

	e.GET("/ws", g.upgrade)
	e.POST("/ws", g.postInstead)
	e.GET("/sse", g.streamEvents)
	e.POST("/api/publish", g.caller(g.publish))
	e.GET("/api/presence", g.caller(g.listPresence))
	e.GET("/api/history", g.caller(g.listHistory))
	e.POST("/api/recheck", g.caller(g.recheck))

	e.GET("/api/channels", g.admin(g.listChannels))
	e.GET("/api/sessions", g.admin(g.listSessions))
	e.GET("/api/sessions/:id", g.admin(g.showSession))
	e.DELETE("/api/sessions/:id", g.admin(g.closeSession))
	e.POST("/api/revoke", g.admin(g.revoke))
	e.GET("/api/limits", g.admin(g.showLimits))
	e.PATCH("/api/limits", g.admin(g.changeLimits))
	e.GET("/api/stats", g.admin(g.showStats))
	e.GET("/api/nodes", g.admin(g.listNodes))
	e.GET("/api/why", g.admin(g.explain))
	e.GET("/metrics", g.admin(g.showMetrics))

	e.Match(getOrHead, "/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.Match(getOrHead, "/readyz", g.ready)

	e.Match(getOrHead, "/sluice.js", serveFile("sluice.js"))
	e.Match(getOrHead, "/console", serveFile("console/index.html"), strictPolicy)
	e.Match(getOrHead, "/console/*", serveFolder("console", "../console"), strictPolicy)
	if g.settings.Load().Dev {
		e.Match(getOrHead, "/", serveFile("demos/start.html"))
		e.Match(getOrHead, "/demos", redirect("./"))
		e.GET("/dev/token", g.devToken)
		e.Match(getOrHead, "/demos/*", serveFolder("demos", "../"), g.openDemo)
	}
	return e
}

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

// bearer returns the request's token, or "". Another scheme is a proxy's business, and is ignored.
func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get(echo.HeaderAuthorization), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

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

func (g *Gateway) ready(c echo.Context) error {
	if err := g.sessions.Ready(); err != nil {
		return session.Refuse(session.Unavailable, "%v", err)
	}
	return c.String(http.StatusOK, "ok\n")
}

// caller identifies the client before its handler runs, and so before any body is read.
func (g *Gateway) caller(handle handler) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Set(chargedKey, true)
		request, err := g.sessions.Request(bearer(c.Request()), g.addressOf(c.Request()), func() { abort(c.Response()) })
		if err != nil {
			return err
		}
		defer request.Done()
		if !request.Identity().Anonymous {
			httpconn.Verified(c.Request(), request.Account())
		}
		return handle(c, request)
	}
}

// abort ends a request's waits for its client, apart from a moment in which to say why.
func abort(w http.ResponseWriter) {
	request := http.NewResponseController(w)
	_ = request.SetReadDeadline(time.Now()) // where a middleware hides the connection, the server's own timeouts must do
	_ = request.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
}

// expectNoMoreBody bounds net/http's wait for the rest of a body that no handler wants.
func expectNoMoreBody(c echo.Context) {
	if c.Request().ContentLength != 0 {
		_ = http.NewResponseController(c.Response()).SetReadDeadline(time.Now().Add(2 * time.Second))
	}
}

type handler = func(echo.Context, *session.Request) error

func (g *Gateway) admin(handle handler) echo.HandlerFunc {
	return g.caller(func(c echo.Context, request *session.Request) error {
		if err := session.RequireAdmin(request.Identity()); err != nil {
			return err
		}
		c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
		return handle(c, request)
	})
}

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
