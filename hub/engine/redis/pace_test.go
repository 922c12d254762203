//go:build unix

package redis

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/redistest"
)

const megabyte = 1 << 20

var overlapping = []string{"log.large", "log.*", "log.l*", "log.la*", "l*", "log.lar*", "log.larg*", "*"}

// follow returns a session for each name. They skip what they cannot take in time, so only Redis can drop anything.
func follow(n *Node, names []string) (clients []*Client) {
	for _, name := range names {
		clients = append(clients, n.Follow(name, Latest))
	}
	return clients
}

func expectEnd(t *testing.T, n *Node, clients []*Client) {
	t.Helper()
	n.Say("log.large", "end")
	for _, c := range clients {
		Eventually(t, "the last message", func() bool { return c.Values()["log.large"] == "end" }, true)
		Equal(t, "gaps", len(c.Events("gap")), 0)
	}
}

func TestLargeMessageReachesManyPatterns(t *testing.T) {
	redis := redistest.Start(t)
	n, publish := join(t, redis.URL), publisher(t, redis)
	n.SetLimits(queue.Limits{MaxPayload: 8 * megabyte})
	clients, large := follow(n, overlapping), strings.Repeat("x", 8*megabyte)
	for i, send := range []func(){func() { n.Say("log.large", large) }, func() { publish("log.large", large) }} {
		send()
		for _, c := range clients {
			Eventually(t, "messages", func() int { return len(c.Payloads()) }, i+1)
		}
	}
	expectEnd(t, n, clients)
}

func TestMessageThatRedisCannotCarryIsRefused(t *testing.T) {
	redis := redistest.Start(t)
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix}), engine.Retention{})
	n.SetLimits(queue.Limits{MaxPayload: 16 * megabyte})
	clients, large := follow(n, []string{"log.large", "*"}), Message("log.large", strings.Repeat("x", 16*megabyte))
	results := n.Try(Message("log.large", "before"), large, Message("log.large", "after"))
	err := results[1].Err
	Equal(t, fmt.Sprint(err), errors.Is(err, engine.ErrTooLarge) && strings.Contains(err.Error(), "client-output-buffer-limit"), true)
	Equal(t, "its neighbours' errors", errors.Join(results[0].Err, results[2].Err), nil)

	redis.CLI("CONFIG", "SET", "client-output-buffer-limit", "pubsub 64mb 0 0")
	n.Send(large)
	expectEnd(t, n, clients)
}

func TestBurstOfLargeMessagesDropsNoNode(t *testing.T) {
	for name, names := range map[string][]string{"with many patterns": overlapping, "that only keeps": nil} {
		t.Run(name, func(t *testing.T) {
			redis := redistest.Start(t)
			n := join(t, redis.URL)
			other, log := joinLogged(t, redis.URL)
			var clients []*Client
			for _, name := range names {
				clients = append(clients, other.Follow(name, hub.SubscribeOptions{Interval: heartbeatEvery}))
			}
			large := strings.Repeat("x", MaxPayload)
			var publishers sync.WaitGroup
			for range 16 {
				publishers.Go(func() { n.Say("log.large", large, large, large) })
			}
			publishers.Wait()
			expectEnd(t, n, clients)
			Equal(t, "losses", log.Count("lost Redis"), 0)
		})
	}
}
