package gateway

import (
	"crypto/rand"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// What Options.Dev adds.

const demoPrefix = "demo.metrics."

// demoRule keeps what the dashboard demo draws: a minute, at one value a second.
var demoRule = Rule{Match: demoPrefix + "*", Keep: 60, TTL: time.Minute}

func newDevSecret() string { return rand.Text() + rand.Text() }

func welcome(c echo.Context) error {
	return c.HTML(http.StatusOK, `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Sluice</title>
<body style="font: 1.1rem/1.8 system-ui; max-width: 30rem; margin: 4rem auto; padding: 1rem"><h1>Sluice is running</h1>
<ul><li><a href="console">Console</a><li><a href="demos/chat">Chat demo</a><li><a href="demos/dashboard">Dashboard demo</a></ul>`)
}

func (g *Gateway) devToken(c echo.Context) error {
	user, everything, s := c.QueryParam("sub"), []string{"*"}, g.settings.Load()
	if user == "" {
		return session.Refuse(session.BadRequest, "say whom the token is for, as in /dev/token?sub=alice")
	}
	token, err := auth.Sign([]byte(s.JWTSecret), auth.Token{User: user, Issuer: s.JWTIssuer, Audience: s.JWTAudience,
		Grants: auth.Grants{Subscribe: everything, Publish: everything}})
	if err != nil {
		return err
	}
	return c.String(http.StatusOK, token)
}

// feedDemo publishes Options.DemoMetrics and the count of sessions, but only while the dashboard demo is open.
func (g *Gateway) feedDemo() {
	read := g.settings.Load().DemoMetrics
	for wait := time.Duration(0); ; {
		select {
		case <-time.After(wait):
		case <-g.running.Done():
			return
		}
		if wait = 100 * time.Millisecond; g.sessions.Hub.Subscribers(engine.Name{Text: demoRule.Match, Pattern: true}) == 0 {
			continue
		}
		wait = time.Second
		readings := map[string]float64{"sessions": float64(g.sessions.Count())}
		if read != nil {
			maps.Copy(readings, read())
		}
		for name, value := range readings {
			_, _ = g.Publish(demoPrefix+name, strconv.AppendFloat(nil, value, 'f', 2, 64)) // the next second brings another
		}
	}
}
