//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/gatewaytest"
)

func TestHeadersAreBoundedAndCounted(t *testing.T) {
	const budget = 2 << 20
	n := serve(t, "--maxmemory-clients", "2mb", "--auth-timeout", "1h")
	reader := n.subscriber("news")

	tiny := n.Connect()
	_ = tiny.Write([]byte("POST /api/publish HTTP/1.1\r\nHost: a\r\n" + strings.Repeat("a:\r\n", 15_000)))
	refusal := tiny.ReadResponse()
	wantStatus(t, refusal, http.StatusRequestHeaderFieldsTooLarge)
	wantText(t, refusal.Body, "200 header lines")

	// Lines in a body are not the header's.
	wantStatus(t, n.Do(http.MethodPost, "/api/publish", gatewaytest.Backend(), `{"channel":"news","data":1}`+strings.Repeat("\n", 50_000)), http.StatusOK)
	reader.Expect(`{"data":1}`)

	first := n.Connect()
	unfinished := "GET /healthz HTTP/1.1\r\nHost: a\r\nCookie: " + strings.Repeat("c", 50_000)
	must(t, first.Write([]byte(unfinished+strings.Repeat("c", 10_000))))
	gatewaytest.Await(t, "the header to count", func() bool { return n.metrics()["sluice_held_bytes"] > 120_000 })
	for range 100 {
		_ = n.Connect().Write([]byte(unfinished))
	}
	if _, _, err := first.ReadFrame(); err == nil || strings.Contains(err.Error(), "timeout") {
		t.Errorf("the largest was not closed: %v", err)
	}
	gatewaytest.Await(t, "the budget to hold", func() bool { return n.metrics()["sluice_held_bytes"] < budget })
	reader.Quiet()
}

func TestTheDefaultBudgetsFollowTheMemoryLimit(t *testing.T) {
	n := launch(t, withEnv(serveCommand(t, "--jwt-secret", secret), "GOMEMLIMIT=300MiB"))
	want(t, "maxmemory-clients", n.metrics()["sluice_max_held_bytes"], 100<<20)
}
