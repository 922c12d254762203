package resp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestRefusalsAreRememberedWithoutTheirArguments(t *testing.T) {
	p := startPort(t, gt.Polled, nil)
	get := func(path string) string { return p.Do(http.MethodGet, path, gt.Admin(), "").Body }
	c := p.dial()
	c.do("SUBSCRIBE a", "-NOAUTH …")
	c.do("AUTH private", "-WRONGPASS …")
	c.do("AUTH "+gt.User("alice", "a"), "+OK")
	c.do("SET key private", "-ERR unknown command…")
	c.do("PUBLISH b private", "-NOPERM …")
	c.do("SUBSCRIBE a secret", "-NOPERM …")
	route := "/api/sessions/" + gjson.Get(get("/api/sessions?user=alice"), "items.0.id").Str
	if got := get(route); strings.Contains(got, "private") || !gt.Matches(got, `{"refusals":[
		{"code":"forbidden","command":"subscribe","channel":"secret"},{"code":"forbidden","command":"publish","channel":"b"},
		{"code":"bad_request","command":"","message":"ERR unknown command …"},{"code":"unauthorized","command":"auth"},
		{"code":"unauthorized","command":"subscribe","channel":"a"}]}`) {
		t.Errorf("got %s", got)
	}
	p.AwaitMetric(`sluice_refusals_total{code="unauthorized"}`, 2)

	c.do("RESET", "+RESET") // what follows may be another user's
	if got := get(route); !gt.Matches(got, `{"refusals":[],"expiresAt":null}`) {
		t.Errorf("got %s after RESET", got)
	}
}
