//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/gatewaytest"
)

const (
	anyPort     = "127.0.0.1:0"
	secret      = gatewaytest.Secret
	otherSecret = "another key for tests, as long as the first"
)

// A node is a running `sluice serve`.
type node struct {
	*process
	*gatewaytest.Server
	t *testing.T
}

// serve starts a gateway whose key is secret.
func serve(t *testing.T, flags ...string) *node {
	t.Helper()
	return launch(t, withEnv(serveCommand(t, flags...), "SLUICE_JWT_SECRET="+secret))
}

func serveCommand(t *testing.T, flags ...string) *exec.Cmd {
	t.Helper()
	return sluice(t, append([]string{"serve", "--listen", anyPort}, flags...)...)
}

func launch(t *testing.T, command *exec.Cmd) *node {
	t.Helper()
	n := &node{process: start(t, command), t: t}
	n.awaitLog("listening")
	n.Server = gatewaytest.Attach(t, n.address("listen"))
	return n
}

// address returns where the log says that a setting's listener is.
func (n *node) address(setting string) string {
	n.t.Helper()
	found := regexp.MustCompile(`[ "]` + setting + `(?:=|":")([^\s"]+)`).FindStringSubmatch(n.stderr.String())
	if found == nil {
		n.t.Fatalf("the log has no address for %s", setting)
	}
	return found[1]
}

// get returns the body of an answer that must have the status.
func (n *node) get(status int, path, token string, headers ...string) string {
	n.t.Helper()
	return wantStatus(n.t, n.Do(http.MethodGet, path, token, "", headers...), status)
}

func (n *node) publish(status int, token, channel, data string) string {
	n.t.Helper()
	return wantStatus(n.t, n.Do(http.MethodPost, "/api/publish", token, fmt.Sprintf(`{"channel":%q,"data":%s}`, channel, data)), status)
}

func wantStatus(t *testing.T, response gatewaytest.Response, status int) string {
	t.Helper()
	if response.Status != status {
		t.Fatalf("got %d %.300s, want %d", response.Status, response.Body, status)
	}
	return response.Body
}

func (n *node) subscriber(channel string) *gatewaytest.Client {
	n.t.Helper()
	client := n.Login(gatewaytest.Backend())
	client.OK(`"type":"subscribe","channel":%q`, channel)
	return client
}

// metrics returns the value of each series.
func (n *node) metrics() map[string]float64 {
	n.t.Helper()
	values := map[string]float64{}
	for line := range strings.Lines(n.get(http.StatusOK, "/metrics", gatewaytest.Admin())) {
		if cut := strings.LastIndexByte(line, ' '); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			must(n.t, err)
			values[line[:cut]] = value
		}
	}
	return values
}

func closes(reason string) string { return fmt.Sprintf("sluice_closes_total{reason=%q}", reason) }

// hangUp sends SIGHUP, and returns the line of the log that says what came of it.
func (n *node) hangUp() (line string) {
	n.t.Helper()
	outcome, before := regexp.MustCompile(`.*the settings were.*\n`), len(n.stderr.String())
	n.signal(syscall.SIGHUP)
	gatewaytest.Await(n.t, "the outcome of the reload", func() bool {
		line = outcome.FindString(n.stderr.String()[before:])
		return line != ""
	})
	return line
}

func (n *node) reload() {
	n.t.Helper()
	wantText(n.t, n.hangUp(), "the settings were reloaded")
}

func adminSignedBy(key string) string {
	return gatewaytest.Sign(key, gatewaytest.Claims{"sluice": gatewaytest.Claims{"admin": true}})
}
