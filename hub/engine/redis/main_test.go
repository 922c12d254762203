//go:build unix

package redis

import (
	"flag"
	"log/slog"
	"testing"

	"github.com/redis/rueidis"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

const (
	prefix = "app[1]:" // as a pattern, it would not match itself
	own    = prefix + "__sluice__:1:"
)

func TestMain(m *testing.M) {
	// The slow tests only wait for leases and timeouts, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func TestSuite(t *testing.T) {
	t.Parallel()
	Run(t, deploy)
}

func TestCosts(t *testing.T) { RunCosts(t, deploy) }

func deploy(t *testing.T, retention engine.Retention) (a, b *Node) {
	options := Options{URL: redistest.Start(t).URL, Prefix: prefix}
	return Start(t, engineFor(t, options), retention), Start(t, engineFor(t, options), retention)
}

func engineFor(t testing.TB, options Options) engine.Start {
	t.Helper()
	if options.Logger == nil {
		options.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	opened, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return opened
}

func join(t testing.TB, url string) *Node {
	t.Helper()
	return Start(t, engineFor(t, Options{URL: url, Prefix: prefix}), Rules)
}

func waitReady(t testing.TB, ready bool, nodes ...*Node) {
	t.Helper()
	for _, n := range nodes {
		Eventually(t, "ready", func() bool { return n.Ready() == nil }, ready)
	}
}

func waitGaps(t testing.TB, c *Client, count int) {
	t.Helper()
	Eventually(t, "gaps", func() int { return len(c.Events("gap")) }, count)
}

func track(t testing.TB, n *Node, state string) *Client {
	t.Helper()
	c := n.Connect()
	Equal(t, "tracking", c.Track("chat", engine.Entry{State: []byte(state)}, 0), nil)
	return c
}

func backend(t testing.TB, redis *redistest.Server) rueidis.Client {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{redis.Addr}, DisableCache: true, ForceSingleClient: true})
	Equal(t, "connecting", err, nil)
	t.Cleanup(client.Close)
	return client
}

// publisher returns a plain PUBLISH, of any bytes.
func publisher(t testing.TB, redis *redistest.Server) func(channel, payload string) {
	client := backend(t, redis)
	return func(channel, payload string) {
		if err := client.Do(t.Context(), client.B().Publish().Channel(prefix+channel).Message(payload).Build()).Error(); err != nil {
			t.Error(err)
		}
	}
}

func listen(t testing.TB, redis *redistest.Server, channel string) <-chan string {
	received := make(chan string, 16)
	client, _ := backend(t, redis).Dedicate()
	t.Cleanup(client.Close)
	client.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) { received <- m.Message }})
	Equal(t, "subscribing", client.Do(t.Context(), client.B().Subscribe().Channel(channel).Build()).Error(), nil)
	return received
}
