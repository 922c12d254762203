package gateway

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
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

// demoPageTime is how long a demo's page may take to subscribe.
const demoPageTime = 5 * time.Second

// A demoFeed holds its samples back until the dashboard demo is opened, so that a subscriber to * hears only the user's own messages.
type demoFeed struct {
	mu     sync.Mutex
	unsent []demoSample // oldest first
	opened time.Time
}

type demoSample struct {
	at       time.Time
	readings map[string]float64
}

// feedDemo samples Options.DemoMetrics and the count of sessions each second.
func (g *Gateway) feedDemo() {
	read := g.settings.Load().DemoMetrics
	for ticks := time.Tick(time.Second); ; {
		readings := map[string]float64{"sessions": float64(g.sessions.Count())}
		if read != nil {
			maps.Copy(readings, read())
		}
		g.addDemoSample(readings)
		select {
		case <-ticks:
		case <-g.running.Done():
			return
		}
	}
}

func (g *Gateway) addDemoSample(readings map[string]float64) {
	d := &g.demo
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.opened) > demoPageTime && g.sessions.Hub.Subscribers(engine.Name{Text: demoRule.Match, Pattern: true}) == 0 {
		if g.settings.Load().RedisURL == "" { // Redis would give them all the time of their arrival
			d.unsent = append(d.unsent[max(len(d.unsent)+1-demoRule.Keep, 0):], demoSample{time.Now(), readings})
		}
		return
	}
	g.publishUnsent()
	g.publishDemo(readings, engine.Message{})
}

// openDemo has the samples stored before the dashboard's page can ask for its history.
func (g *Gateway) openDemo(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if strings.HasPrefix(c.Param("*"), "dashboard") {
			g.demo.mu.Lock()
			g.demo.opened = time.Now()
			g.publishUnsent()
			g.demo.mu.Unlock()
		}
		return next(c)
	}
}

// publishUnsent needs the demo's lock.
func (g *Gateway) publishUnsent() {
	for _, sample := range g.demo.unsent {
		g.publishDemo(sample.readings, engine.Message{Stored: true, Age: time.Since(sample.at)})
	}
	g.demo.unsent = nil
}

// publishDemo ignores errors, since the next second brings another sample.
func (g *Gateway) publishDemo(readings map[string]float64, m engine.Message) {
	h := g.sessions.Hub
	for name, value := range readings {
		m.Channel, m.Data = demoPrefix+name, strconv.AppendFloat(nil, value, 'f', 2, 64)
		if name := (engine.Name{Text: m.Channel}); cmp.Or(name.Check(), h.Allows(name), h.CheckSize(&m)) == nil {
			h.Publish([]engine.Message{m}, make([]engine.Result, 1))
		}
	}
}
