package gateway_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func keeping(o *options) {
	o.Channels = []gateway.Rule{{Match: "orders.secret"}, {Match: "orders.*", Keep: 5}, {Match: "m.*", Keep: 1},
		{Match: "brief", Keep: 5, TTL: 100 * time.Millisecond}, {Match: "long", Keep: 1000}}
	bufferLimit(512*kb, 0, 0)(o)
}

// resume subscribes from a cursor in a new session.
func (n *node) resume(channel, cursor string, recovered bool) *gt.Client {
	n.t.Helper()
	c := n.join(gt.Backend())
	c.Send(`{"id":1,"type":"subscribe","channel":%q,"since":%q}`, channel, cursor)
	if ok := c.Expect(fmt.Sprintf(`{"type":"ok","recovered":%v}`, recovered)); recovered && ok.Get("cursor").Str == "" {
		n.t.Fatalf("%s has no cursor", ok.Raw)
	}
	return c
}

func cursorOf(c *gt.Client, channel string) string {
	return c.OK(`"type":"subscribe","channel":%q`, channel).Get("cursor").Str
}

func TestSince(t *testing.T) {
	onPathsAndFormats(t, keeping, func(t *testing.T, n *node) {
		alice := n.join(gt.User("alice", "*"))
		cursors := []string{cursorOf(alice, "orders.1")} // the one at i comes before message i
		for i := range 8 {
			alice.Send(`{"type":"publish","channel":"orders.1","data":%d}`, i)
			cursors = append(cursors, alice.Next().Get("cursor").Str)
			if i == 1 {
				n.resume("orders.1", cursors[0], true).Expect(`{"data":0}`, `{"data":1}`)
			}
		}
		var resumed []*gt.Client
		for from, cursor := range cursors {
			c := n.resume("orders.1", cursor, from >= 3)
			for i := from; i < 8 && from >= 3; i++ {
				c.Expect(fmt.Sprintf(`{"type":"message","channel":"orders.1","from":"alice","data":%d,"cursor":%q}`, i, cursors[i+1]))
			}
			resumed = append(resumed, c)
		}
		restarted := cursorOf(startNode(t, n.Path, keeping).join(gt.Backend()), "orders.1")
		for _, cursor := range []string{"", "garbled", cursors[8][1:], cursors[8] + "0", cursorOf(alice, "orders.2"), restarted} {
			resumed = append(resumed, n.resume("orders.1", cursor, false))
		}
		n.publish("orders.1", "8")
		for _, c := range resumed {
			c.Expect(`{"data":8}`)
		}

		c := n.join(gt.Backend())
		if cursorOf(c, "orders.secret")+cursorOf(c, "plain") != "" {
			t.Error("a channel that is not kept has a cursor")
		}
		n.resume("plain", cursors[8], false)
		c.OK(`"type":"subscribe","channel":"orders.1","latest":true,"since":%q`, cursors[5])
		c.Expect(`{"data":8}`)
		n.join(gt.User("bob", "b")).Refused("forbidden", `"type":"subscribe","channel":"orders.1","since":%q`, cursors[5])
	})
}

func TestSinceAdmitsWhatItCannotReplay(t *testing.T) {
	onPathsAndFormats(t, keeping, func(t *testing.T, n *node) {
		c := n.join(gt.Backend())
		brief, long := cursorOf(c, "brief"), cursorOf(c, "long")
		c.OK(`"type":"unsubscribe"`)
		n.publish("brief", "1")
		for i := range 20 {
			if i == 14 {
				c := n.resume("long", long, true)
				for j := range i {
					expectNumbers(t, j, c.Next())
				}
				c.OK(`"type":"unsubscribe"`)
			}
			n.publish("long", "[%d,%s]", i, padding(feedStep))
		}
		n.resume("long", long, false).Quiet()
		time.Sleep(200 * time.Millisecond)
		n.resume("brief", brief, false).Quiet()
	})
}

func TestKeptTotalsDropTheOldest(t *testing.T) {
	for name, limit := range map[string]func(*options){
		"channels": func(o *options) { o.MaxKeptChannels = 200 },
		"memory":   func(o *options) { o.MaxKeptMemory = 200 * kb },
	} {
		t.Run(name, func(t *testing.T) {
			n := overHTTP(t, func(o *options) { keeping(o); limit(o) })
			for i := range 2000 {
				n.publish(fmt.Sprint("m.", i), "[%d,%s]", i, padding(kb))
			}
			c := n.join(gt.Backend())
			c.OK(`"type":"subscribe","channel":"m.1999","latest":true`)
			c.Expect(`{"channel":"m.1999"}`)
			c.OK(`"type":"subscribe","channel":"m.1500","latest":true`)
			n.publish("m.1500", `"new"`)
			c.Expect(`{"data":"new"}`)
		})
	}
}

// readLatest reads until every one of that many channels has shown the final number, and returns how many messages that took.
func readLatest(t *testing.T, c *gt.Client, channels int, final int64) (messages int) {
	t.Helper()
	for seen := map[string]int64{}; channels > 0; messages++ {
		event := c.Next()
		channel, number := event.Get("channel").Str, event.Get("data.0").Int()
		if last, again := seen[channel]; channel == "" || again && number <= last {
			t.Fatalf("got %.100s after number %d", event.Raw, last)
		}
		if seen[channel] = number; number == final {
			channels--
		}
	}
	return messages
}

func (n *node) publishRound(channels, number, size int) {
	for i := range channels {
		n.publish(fmt.Sprint("m.", i), "[%d,%s]", number, padding(size))
	}
}

func TestLatestOpensWithASnapshot(t *testing.T) {
	onPathsAndFormats(t, keeping, func(t *testing.T, n *node) {
		n.publishRound(3, 1, 2)
		n.publishRound(3, 2, 2)
		n.publish("orders.1", "1")
		n.publish("orders.1", "2")
		c := n.join(gt.Backend(), "m.0")
		c.OK(`"type":"subscribe","channel":"m.0","latest":true`) // the later options stand
		c.Expect(`{"type":"message","channel":"m.0","data":[2,""]}`)
		c.OK(`"type":"unsubscribe"`)
		c.OK(`"type":"psubscribe","pattern":"m.*","latest":true`)
		if messages := readLatest(t, c, 3, 2); messages != 3 {
			t.Errorf("the snapshot of three channels has %d messages", messages)
		}
		c.OK(`"type":"psubscribe","pattern":"*s.?","latest":true`)
		c.Expect(`{"type":"pmessage","pattern":"*s.?","channel":"orders.1","data":2}`)
		n.publish("m.new", "3")
		c.Expect(`{"pattern":"m.*","channel":"m.new","data":3}`)
		c.Quiet()
	})
}

func TestSnapshotLargerThanTheHardLimit(t *testing.T) {
	onPathsAndFormats(t, keeping, func(t *testing.T, n *node) {
		const channels = 1500
		n.publishRound(channels, 1, 2*kb)
		c := n.stall()
		c.OK(`"type":"psubscribe","pattern":"m.*","latest":true`)
		gt.Await(t, "the socket to be full", func() bool { return n.queued(c) > 0 })
		readLatest(t, c, channels, 1)
		c.Quiet()
		n.expectDrops("hard", 0)
	})
}

func TestStalledLatestViewer(t *testing.T) {
	onPathsAndFormats(t, keeping, func(t *testing.T, n *node) {
		const channels, rounds = 10, 100
		c := n.stall()
		c.OK(`"type":"psubscribe","pattern":"m.*","latest":true`)
		for round := 1; round <= rounds; round++ {
			n.publishRound(channels, round, 8*kb)
		}
		if messages := readLatest(t, c, channels, rounds); messages > channels*rounds/4 {
			t.Errorf("%d messages came, so few were skipped", messages)
		}
		c.Quiet()

		n.publishRound(300, 0, 8*kb) // too many channels for any skipping to help
		n.expectDrops("hard", 1)
	})
}

func TestWaitingValuesCountForMaxmemory(t *testing.T) {
	onPaths(t, func(o *options) { o.MaxmemoryClients = mb }, func(t *testing.T, n *node) {
		n.stall().OK(`"type":"psubscribe","pattern":"m.*","latest":true`)
		n.publishRound(400, 0, 8*kb)
		n.expectDrops("maxmemory", 1)
	})
}

func TestInterval(t *testing.T) {
	onPathsAndFormats(t, nil, func(t *testing.T, n *node) {
		const interval, rounds = 100 * time.Millisecond, 200
		c, start := n.join(gt.Backend()), time.Now()
		c.OK(`"type":"psubscribe","pattern":"m.*","interval":%d`, interval.Milliseconds())
		for round := 1; round <= rounds; round++ {
			n.publishRound(2, round, 2)
			time.Sleep(2 * time.Millisecond)
		}
		if messages := readLatest(t, c, 2, rounds); messages > 2*(1+int(time.Since(start)/interval)) {
			t.Errorf("two channels gave %d messages in %v", messages, time.Since(start))
		}

		// A value that waits for its turn does not outlive its subscription.
		n.publishRound(1, rounds+1, 2)
		n.publishRound(1, rounds+2, 2)
		c.Send(`{"id":1,"type":"punsubscribe"}`)
		for c.Next().Get("type").Str != "ok" {
		}
		time.Sleep(2 * interval)
		c.Quiet()
	})
}

func TestNarrowedTokenEndsASnapshot(t *testing.T) {
	onPathsAndFormats(t, keeping, func(t *testing.T, n *node) {
		const channels = 1000
		n.publishRound(channels, 1, 2*kb)
		c := n.stall()
		c.OK(`"type":"psubscribe","pattern":"m.*","latest":true`)
		c.Send(`{"id":1,"type":"auth","token":%q}`, gt.User("slow", "b"))
		n.AwaitMetric("sluice_subscriptions", 0)
		messages := 0
		for ; c.Next().Get("type").Str != "unsubscribed"; messages++ {
		}
		if c.Expect(`{"type":"ok","id":1}`); messages*2*kb > inKernel+128*kb {
			t.Errorf("%d values of the snapshot still came", messages)
		}
		n.publishRound(1, 2, 2)
		c.Refused("forbidden", `"type":"subscribe","channel":"m.0","latest":true`)
		n.call("GET /api/presence?channel=m.0", gt.User("slow", "b"), "", http.StatusForbidden, "")
	})
}
