package gateway

import (
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/queue"
)

// chargedKey marks a request that is charged as a session.Request or a session.
const chargedKey = "charged"

// chargeVisits has an address pay for every other request, be it refused or not.
func (g *Gateway) chargeVisits(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		err := next(c)
		if c.Get(chargedKey) == nil {
			g.sessions.PayForVisit(g.addressOf(c.Request()), int(c.Response().Size))
		}
		return err
	}
}

// anonymousClients implements httpconn.AnonymousClients.
type anonymousClients struct{ *Gateway }

func (anonymousClients) Account(address string) queue.Account { return session.AccountAt(address) }

func (g anonymousClients) AwaitHandshake(address string) { g.sessions.AwaitVisit(address) }

// Disconnected spares a trusted proxy, whose handshakes are everyone's.
func (g anonymousClients) Disconnected(address string, lasted time.Duration) {
	if !g.settings.Load().isProxy(address) {
		g.sessions.EndVisit(address, lasted)
	}
}
