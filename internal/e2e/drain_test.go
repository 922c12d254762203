//go:build unix

package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/gatewaytest"
)

func (n *node) subscribers(count int, channel string) (clients []*gatewaytest.Client) {
	for range count {
		clients = append(clients, n.subscriber(channel))
	}
	return clients
}

// longDrain returns a node that has just begun a drain, with enough sessions to keep it at that for many seconds.
func longDrain(t *testing.T) (*node, []*gatewaytest.Client) {
	n := serve(t, "--drain", "1h")
	clients := n.subscribers(800, "news")
	n.signal(syscall.SIGTERM)
	clients[0].ExpectClose(1012)
	return n, clients
}

func TestADrainingNodeRefusesSocketsAndServesTheRest(t *testing.T) {
	n, clients := longDrain(t)
	n.get(http.StatusServiceUnavailable, "/readyz", "")
	n.get(http.StatusOK, "/healthz", "")
	newcomer := n.Connect()
	must(t, newcomer.Write(n.Handshake()))
	wantStatus(t, newcomer.ReadResponse(), http.StatusServiceUnavailable)

	n.signal(syscall.SIGHUP) // must not count as a second signal
	n.publish(http.StatusOK, gatewaytest.Backend(), "news", "1")
	clients[len(clients)/2].Expect(`{"data":1}`)

	// With nobody left it ends, although closing them all would have taken longer than we wait.
	last := len(clients) - 1
	for _, client := range clients[:last] {
		client.Close()
	}
	time.Sleep(300 * time.Millisecond) // lets the drain begin to wait for the last one's turn
	clients[last].Close()
	n.wantExit(0)
	wantText(t, n.stderr.String(), "msg=stopped")
}

func TestASecondSignalEndsTheDrain(t *testing.T) {
	n, clients := longDrain(t)
	n.signal(os.Interrupt)
	n.wantExit(0)
	wantText(t, n.stderr.String(), "second signal")
	clients[len(clients)/2].ExpectClose(gatewaytest.NoCloseFrame)
}

func TestADrainSpreadsItsCloses(t *testing.T) {
	const drain, count = 2 * time.Second, 80
	n := serve(t, "--drain", drain.String())
	clients, closedAfter := n.subscribers(count, "news"), make([]time.Duration, count)
	var readers sync.WaitGroup
	began := time.Now()
	n.signal(syscall.SIGTERM)
	for i, client := range clients {
		readers.Go(func() {
			if _, err := client.Read(); err != gatewaytest.Closed(1012) { //nolint:errorlint // it is never wrapped
				t.Errorf("got %v, want close 1012", err)
			}
			closedAfter[i] = time.Since(began)
		})
	}
	readers.Wait()
	n.wantExit(0)

	// A busy machine can make a close late, but never early.
	slices.Sort(closedAfter)
	for i, after := range closedAfter {
		if share := drain * time.Duration(i) / count; after < share*9/10 {
			t.Fatalf("close %d of %d came after %v, want about %v", i+1, count, after, share)
		}
	}
}

func TestADrainFlushesQueuesAndOutlastsAStalledReader(t *testing.T) {
	const count = 20
	n := serve(t, "--drain", "1h")
	clients := n.subscribers(2, "news")
	for _, client := range clients {
		client.Narrow()
	}
	for range count {
		n.publish(http.StatusOK, gatewaytest.Backend(), "news", `"`+strings.Repeat("x", 32<<10)+`"`)
	}
	gatewaytest.Await(t, "a backlog", func() bool { return n.metrics()["sluice_queued_bytes"] > 0 })

	n.signal(syscall.SIGTERM)
	events, code := clients[0].ReadToClose()
	want(t, "messages before the close", len(events), count)
	want(t, "the close code", code, 1012)
	n.wantExit(0)
}
