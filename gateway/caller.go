package gateway

import (
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/httpconn"
	"github.com/sluice/sluice/gateway/internal/session"
)

type handler = func(echo.Context, *session.Request) error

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

func (g *Gateway) admin(handle handler) echo.HandlerFunc {
	return g.caller(func(c echo.Context, request *session.Request) error {
		if err := session.RequireAdmin(request.Identity()); err != nil {
			return err
		}
		c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
		return handle(c, request)
	})
}

// bearer returns the request's token, or "". Another scheme is a proxy's business, and is ignored.
func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get(echo.HeaderAuthorization), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// abort ends a request's waits for its client, apart from a moment in which to say why.
func abort(w http.ResponseWriter) {
	request := http.NewResponseController(w)
	_ = request.SetReadDeadline(time.Now()) // where a middleware hides the connection, the server's own timeouts must do
	_ = request.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
}
