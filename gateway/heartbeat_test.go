package gateway_test

import (
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

// beat leaves a live client on a busy machine the time to answer.
// beat is also how long a test has to answer a ping, so the tests turn it on once their clients are ready.
const beat = 1500 * time.Millisecond

func heartbeat(every time.Duration) func(*options) {
	return func(o *options) { o.Heartbeat = every }
}

func expectPing(t *testing.T, c *gt.Client) {
	t.Helper()
	if opcode, payload, err := c.ReadFrame(); opcode != gt.Ping {
		t.Fatalf("got opcode %d with %q (%v), want a ping", opcode, payload, err)
	}
}

func TestHeartbeatDropsOnlyTheSilent(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		silent, midFrame, live := n.join(gt.Backend(), "a"), n.join(gt.Backend()), n.join(gt.Backend())
		spoke := time.Now()
		silent.Quiet()
		_ = midFrame.Write(gt.Header(gt.Final|gt.Text, 100))
		n.reload(heartbeat(beat))
		for pings := 0; pings < 3 || n.closes("heartbeat") < 2; pings++ {
			expectPing(t, live)
			_ = live.Write(gt.Frame(gt.Final|gt.Pong, ""))
			// The kernel takes this, which says nothing of the peer.
			if n.publish("a", "1") == 0 && time.Since(spoke) < 2*beat || pings > 20 {
				t.Fatalf("after %v, %d sessions have been dropped", time.Since(spoke), n.closes("heartbeat"))
			}
		}
		live.Quiet()
		silent.ReadToClose()
		midFrame.ReadToClose()
	})
}

func TestHeartbeatNeverPreemptsTheSoftLimit(t *testing.T) {
	onPathsAndFormats(t, bufferLimit(0, mb, 3600), func(t *testing.T, n *node) {
		f, over, under := n.feed("a"), n.stall("a"), n.stall("b")
		f.fill(over, mb+inKernel)
		f.fast.Close()
		f = n.feed("b")
		f.fill(under, mb/4)
		f.fast.Close()
		n.AwaitMetric("sluice_sessions", 2)

		n.reload(heartbeat(50 * time.Millisecond))
		gt.Await(t, "the one below the soft limit to be dropped", func() bool { return !n.listing(under).Exists() })
		time.Sleep(time.Second)
		n.tune("client-output-buffer-limit", "0 1mb 1")
		gt.Await(t, "the other to be dropped", func() bool { return n.closes("slow_soft")+n.closes("heartbeat") == 2 })
		if n.closes("slow_soft") != 1 {
			t.Error("the heartbeat closed the session that was over the soft limit")
		}
	})
}

func TestTakingBytesFromABacklogIsLife(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		f, slow := n.feed("a"), n.stall("a")
		f.fill(slow, 4*mb)
		f.fast.Close()
		n.AwaitMetric("sluice_sessions", 1)
		slow.Send(`{"type":"ping"}`)
		n.reload(heartbeat(beat))
		for i := range f.sent { // the pings are behind all of these
			expectNumbers(t, i, slow.Next())
			time.Sleep(4 * beat / time.Duration(f.sent))
		}
		slow.Quiet()
	})
}

func TestAShorterHeartbeatAsksBeforeItDrops(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		c := n.join(gt.Backend())
		time.Sleep(2 * beat)
		n.reload(heartbeat(beat))
		expectPing(t, c)
		c.Quiet()
	})
}

func TestALargeMessageEarnsItsReaderTime(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		reader := n.join(gt.Backend(), "a")
		n.join(gt.Backend())
		n.publish("a", "%s", padding(200*kb)) // which the kernel takes, as a proxy would
		n.reload(heartbeat(beat))
		n.AwaitMetric(`sluice_closes_total{reason="heartbeat"}`, 1)
		time.Sleep(beat)
		reader.Expect(`{"type":"message"}`)
		reader.Quiet()
	})
}
