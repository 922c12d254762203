//go:build unix

package gateway_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestAuthIsUnavailableUntilKeysHaveLoaded(t *testing.T) {
	issuer := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(issuer.Close)
	unsigned, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{"sub": "alice"}).SigningString()
	if err != nil {
		t.Fatal(err)
	}
	token := unsigned + ".c2ln"
	onPaths(t, func(o *options) { o.JWTSecret, o.JWKSURL, o.JWTAudience = "", issuer.URL, "app" }, func(t *testing.T, n *node) {
		c := n.Dial()
		c.Refused("unavailable", `"type":"auth","token":%q`, token)
		c.Quiet()
		n.call("POST /api/publish", token, `{"channel":"a","data":1}`, http.StatusServiceUnavailable, coded("unavailable"))
		n.call("GET /readyz", "", "", http.StatusServiceUnavailable, coded("unavailable"))
		n.call("GET /healthz", "", "", http.StatusOK, "")
	})
}

func TestLosingRedisGivesUnavailableAndThenAGap(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := startNode(t, gt.Polled, func(o *options) { o.RedisURL, o.RedisPrefix = server.URL, "app:" })
	n.AwaitMetric("sluice_engine_up", 1)
	plain := n.join(gt.Backend(), "a")
	n.headers = []string{gt.Batch}
	batched := n.join(gt.Backend(), "a")

	server.Kill()
	n.AwaitMetric("sluice_engine_up", 0)
	plain.Send(`[{"id":1,"type":"publish","channel":"a","data":1},{"id":2,"type":"ping"}]`)
	plain.Expect(`{"id":1,"code":"unavailable"}`, `{"type":"ok","id":2}`)
	n.call("POST /api/publish", gt.Backend(), `{"channel":"a","data":1}`, http.StatusServiceUnavailable, coded("unavailable"))

	server.Restart()
	plain.Expect(`{"type":"gap"}`)
	server.CLI("publish", "app:a", "2")
	plain.Expect(`{"channel":"a","data":2,"from":null}`)
	batched.Expect(`{"type":"gap"}`, `{"data":2}`)
}
