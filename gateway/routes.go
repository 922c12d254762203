package gateway

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
)

var getOrHead = []string{http.MethodGet, http.MethodHead}

func (g *Gateway) newRoutes() http.Handler {
	e := echo.New()
	e.HTTPErrorHandler = g.answerError
	e.Use(g.chargeVisits, g.guard)

	e.GET("/ws", g.upgrade)
	e.POST("/ws", g.postFallback)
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

func (g *Gateway) ready(c echo.Context) error {
	if err := g.sessions.Ready(); err != nil {
		return session.Refuse(session.Unavailable, "%v", err)
	}
	return c.String(http.StatusOK, "ok\n")
}
