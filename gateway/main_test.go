package gateway_test

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestMain(m *testing.M) {
	// Many tests mostly wait for a timer, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

type options = gateway.Options

// tokenStart is how every token begins.
const tokenStart = "eyJhbGci"

// A node is a gateway that must be left with nothing once the test's clients have gone.
type node struct {
	*gt.Server
	t       *testing.T
	options options
	headers []string // of every WebSocket that join opens
}

func startNode(t *testing.T, path gt.Path, change func(*options)) *node {
	t.Helper()
	n := &node{t: t, options: gt.Options()}
	if change != nil {
		change(&n.options)
	}
	n.Server = gt.Start(t, path, n.options)
	t.Cleanup(func() {
		if !t.Failed() {
			n.awaitEmpty()
		}
		if strings.Contains(n.Log(), tokenStart) {
			t.Errorf("a token is in the log:\n%s", n.Log())
		}
	})
	return n
}

func (n *node) awaitEmpty() {
	n.t.Helper()
	gt.Await(n.t, "every socket to be closed", func() bool { return n.Connections() == 0 })
	for _, gauge := range []string{"sessions", "subscriptions", "queued_bytes", "held_bytes"} {
		n.AwaitMetric("sluice_"+gauge, 0)
	}
}

// onPaths runs a test on each socket path.
func onPaths(t *testing.T, change func(*options), test func(*testing.T, *node)) {
	t.Parallel()
	for _, path := range []gt.Path{gt.Polled, gt.Portable, gt.TLS} {
		t.Run(string(path), func(t *testing.T) {
			t.Parallel()
			test(t, startNode(t, path, change))
		})
	}
}

// onPathsAndFormats runs a test on each socket path, with and without sluice.batch.
func onPathsAndFormats(t *testing.T, change func(*options), test func(*testing.T, *node)) {
	onPaths(t, change, test)
	for _, path := range []gt.Path{gt.Polled, gt.Portable} {
		t.Run(string(path)+",batch", func(t *testing.T) {
			t.Parallel()
			n := startNode(t, path, change)
			n.headers = []string{gt.Batch}
			test(t, n)
		})
	}
}

// overHTTP runs a test in which the socket path plays no part.
func overHTTP(t *testing.T, change func(*options)) *node {
	t.Parallel()
	return startNode(t, gt.Polled, change)
}

// join logs in and subscribes to the channels.
func (n *node) join(token string, channels ...string) *gt.Client {
	n.t.Helper()
	c := n.Login(token, n.headers...)
	for _, channel := range channels {
		c.OK(`"type":"subscribe","channel":%q`, channel)
	}
	return c
}

func (n *node) publish(channel, format string, args ...any) (receivers int) {
	n.t.Helper()
	receivers, err := n.Publish(channel, fmt.Appendf(nil, format, args...))
	if err != nil {
		n.t.Fatal(err)
	}
	return receivers
}

func (n *node) reload(change func(*options)) {
	n.t.Helper()
	change(&n.options)
	if err := n.Reload(n.options); err != nil {
		n.t.Fatal(err)
	}
}

// call makes a request such as "GET /api/limits", and checks the status and the JSON of its answer.
func (n *node) call(route, token, body string, status int, want string) gjson.Result {
	n.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	got := n.Do(method, path, token, body)
	if got.Status != status || want != "" && !gt.Matches(got.Body, want) {
		n.t.Fatalf("%s %.100s: got %d %.300s, want %d %s", route, body, got.Status, got.Body, status, want)
	}
	return gjson.Parse(got.Body)
}

func (n *node) get(path string) gjson.Result {
	n.t.Helper()
	return n.call("GET "+path, gt.Admin(), "", http.StatusOK, "")
}

func (n *node) closes(reason string) int {
	n.t.Helper()
	return int(n.Metric(`sluice_closes_total{reason="` + reason + `"}`))
}

func coded(code string) string { return `{"code":"` + code + `"}` }

// padding returns a JSON string of exactly that many bytes.
func padding(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

// arrayOf returns a JSON array of count items, with each one's index in the place of #.
func arrayOf(count int, item string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return "[" + strings.Join(items, ",") + "]"
}
