//go:build unix

package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestWebhookThroughARollingRestartAndAKill(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	events := make(chan string, 100)
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct {
			Events []struct{ ID, Type, User string }
		}
		_ = json.NewDecoder(r.Body).Decode(&body) // a node may be killed as it sends
		for _, event := range body.Events {
			if _, again := seen.LoadOrStore(event.ID, true); !again {
				events <- strings.TrimSpace(event.Type + " " + event.User)
			}
		}
	}))
	t.Cleanup(backend.Close)
	expect := func(wanted ...string) {
		t.Helper()
		for _, event := range wanted {
			select {
			case got := <-events:
				want(t, "the next event", got, event)
			case <-time.After(gatewaytest.Patience):
				t.Fatalf("no %q came", event)
			}
		}
	}
	appear := func(n *node, user string) *gatewaytest.Client {
		c := n.Login(gatewaytest.User(user, "online"))
		c.OK(`"type":"track","channel":"online","state":1`)
		return c
	}
	flags := []string{"--redis-url", redistest.Start(t).URL, "--redis-prefix", "app:", "--drain", "0s", "--config", file(t, `
webhook-url: `+backend.URL+`
webhook-grace: 3s
hook-secret: whsec_YSBrZXkgZm9yIHRoZSB0ZXN0cyBvZiB3ZWJob29rcw==
channels: [{match: online, webhook: true}]`)}

	n := serve(t, flags...)
	ann := appear(n, "ann")
	expect("gap", "joined ann")
	for range 2 {
		old := n
		n = serve(t, flags...)
		back := n.Login(gatewaytest.User("ann", "online")) // so that only one command must fit in the grace
		old.signal(syscall.SIGTERM)
		ann.ExpectClose(1012)
		ann.Close()
		ann = back
		ann.OK(`"type":"track","channel":"online","state":1`)
		old.wantExit(0)
	}
	appear(n, "bob")
	expect("joined bob")

	survivor := serve(t, flags...)
	n.signal(syscall.SIGKILL)
	appear(survivor, "ann")
	expect("left bob")
	appear(survivor, "cat").Close()
	expect("joined cat", "left cat")
}
