package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func keepSeries(o *options) {
	o.Channels = []gateway.Rule{{Match: "series.*", Keep: 60, TTL: time.Hour}}
}

func (n *node) publishSeries(channels ...string) {
	for _, channel := range channels {
		for i := range 5 {
			n.publish(channel, "%d", i)
		}
	}
}

func TestHistoryOpensAndGoesOn(t *testing.T) {
	onPathsAndFormats(t, keepSeries, func(t *testing.T, n *node) {
		n.publishSeries("series.b", "series.a")
		time.Sleep(20 * time.Millisecond)
		c := n.join(gt.User("ann", "series.*"))
		c.OK(`"type":"psubscribe","pattern":"series.*","history":2,"synced":true`)
		for _, want := range []string{`"series.a","data":3`, `"series.a","data":4`, `"series.b","data":3`, `"series.b","data":4`} {
			if e := c.Expect(`{"type":"pmessage","channel":` + want + `}`); e.Get("age").Int() < 20 || !e.Get("cursor").Exists() {
				t.Errorf("a stored message lacks its age or its cursor: %s", e.Raw)
			}
		}
		c.Expect(`{"type":"synced","pattern":"series.*"}`)
		n.publish("series.a", "5")
		if e := c.Expect(`{"data":5}`); e.Get("age").Exists() {
			t.Errorf("a live message has an age: %s", e.Raw)
		}
		for _, bad := range []string{"1000000000", "-1", `"3"`, "1.5"} {
			c.Refused("bad_request", `"type":"subscribe","channel":"series.a","history":%s`, bad)
		}
		c.Quiet()
	})
}

func TestDeleteByEveryInterface(t *testing.T) {
	n := overHTTP(t, keepSeries)
	ann := gt.User("ann", "series.*")
	c := n.join(ann, "series.a")
	for name, remove := range map[string]func(){
		"HTTP": func() {
			n.call("POST /api/publish", ann, `{"channel":"series.a","delete":true}`, http.StatusOK, `{"receivers":1}`)
		},
		"channels": func() {
			n.call("POST /api/publish", ann, `{"channels":["series.z","series.a"],"delete":true}`, http.StatusOK, `{"receivers":1}`)
		},
		"WebSocket": func() { n.join(ann).OK(`"type":"publish","channel":"series.a","delete":true`) },
		"Go": func() {
			if receivers, err := n.Delete("series.a"); receivers != 1 || err != nil {
				t.Errorf("Delete: %d, %v", receivers, err)
			}
		},
	} {
		n.publish("series.a", "1")
		remove()
		if e := c.Expect(`{"data":1}`, `{"channel":"series.a","deleted":true}`); e.Get("data").Raw != "null" {
			t.Errorf("a deletion by %s: %s", name, e.Raw)
		}
		if left := n.get("/api/history?pattern=series.*").Raw; strings.TrimSpace(left) != `{"items":[]}` {
			t.Errorf("after a deletion by %s: %s", name, left)
		}
	}
	n.call("POST /api/publish", ann, `{"channel":"other","delete":true}`, http.StatusForbidden, coded("forbidden"))
	c.Refused("forbidden", `"type":"publish","channel":"other","delete":true`)
	for _, bad := range []string{`"delete":true,"data":1`, `"delete":false`, `"delete":"yes"`} {
		n.call("POST /api/publish", ann, `{"channel":"series.a",`+bad+`}`, http.StatusBadRequest, coded("bad_request"))
		c.Refused("bad_request", `"type":"publish","channel":"series.a",%s`, bad)
	}
	c.Quiet()
}

func TestHistoryOverHTTP(t *testing.T) {
	n := overHTTP(t, keepSeries)
	n.publishSeries("series.a", "series.b", "series.c")
	ann := gt.User("ann", "series.a")
	want := strings.Fields("a2 a3 a4 b2 b3 b4 c2 c3 c4")
	for limit := 1; limit <= 10; limit++ {
		var got []string
		for after, more := "", true; more; more = after != "" {
			page := n.get(fmt.Sprintf("/api/history?pattern=series.*&last=3&limit=%d&after=%s", limit, after))
			items := page.Get("items").Array()
			if len(items) != min(limit, len(want)-len(got)) || len(items) == 0 || page.Get("gap").Exists() || !items[0].Get("age").Exists() {
				t.Fatalf("with a limit of %d, after %v: %s", limit, got, page.Raw)
			}
			for _, item := range items {
				got = append(got, strings.TrimPrefix(item.Get("channel").Str, "series.")+item.Get("data").Raw)
			}
			after = page.Get("next").Str
		}
		if !slices.Equal(got, want) {
			t.Errorf("with a limit of %d: %v", limit, got)
		}
	}
	n.call("GET /api/history?channel=series.a&last=1", ann, "", http.StatusOK, `{"items":[{"type":"message","channel":"series.a","data":4}]}`)
	n.call("GET /api/history?channel=series.a", "", "", http.StatusUnauthorized, "")
	for _, query := range []string{"channel=series.b", "pattern=series.*"} {
		n.call("GET /api/history?"+query, ann, "", http.StatusForbidden, coded("forbidden"))
	}
	elsewhere := n.get("/api/history?channel=series.b&limit=1").Get("next").Str
	for _, query := range []string{"", "channel=", "channel=series.a&pattern=*", "channel=series.a&last=0", "channel=series.a&last=1000000000",
		"channel=series.a&after=AAAA", "channel=series.a&after=" + elsewhere} {
		n.call("GET /api/history?"+query, ann, "", http.StatusBadRequest, coded("bad_request"))
	}

	n.call("GET /api/history?channel=series.a&lsat=1", ann, "", http.StatusBadRequest,
		`{"message":"the parameter \"lsat\" is not known: there are channel, pattern, last, limit and after"}`)
	n.call("GET /api/history?channel=series.a&last=%", ann, "", http.StatusBadRequest, coded("bad_request"))

	for range 60 {
		n.publish("series.b", "9")
	}
	n.call("GET /api/history?channel=series.b&limit=1&after="+elsewhere, gt.Admin(), "", http.StatusOK, `{"gap":true,"items":[{"data":9}]}`)
}

// The history is 30 times the hard limit, and live messages of four times that limit come while the reader is stalled.
func TestStalledReaderGetsThroughAHistory(t *testing.T) {
	const series, points, more = 200, 60, 40
	onPathsAndFormats(t, func(o *options) {
		keepSeries(o)
		o.ClientOutputBufferLimit = gateway.BufferLimit{Hard: 512 * kb}
	}, func(t *testing.T, n *node) {
		publish := func(first, from, to int) {
			for i := first; i < series; i++ {
				for point := from; point < to; point++ {
					n.publish(fmt.Sprintf("series.%03d", i), "[%d,%s]", point, padding(1300))
				}
			}
		}
		publish(0, 0, points)
		c := n.join(gt.User("ann", "series.*"))
		c.OK(`"type":"psubscribe","pattern":"series.*","history":%d,"synced":true`, points)
		gt.Await(t, "the socket to be full", func() bool { return n.Metric("sluice_held_bytes") > 0 })
		publish(series-more, points, points+more)

		next := map[string]int64{}
		for e := c.Next(); e.Get("type").Str != "synced"; e = c.Next() {
			channel, point := e.Get("channel").Str, e.Get("data.0").Int()
			if want, begun := next[channel]; e.Get("type").Str != "pmessage" || begun && point != want || !begun && point > more {
				t.Fatalf("got %.200s when point %d was due", e.Raw, want)
			}
			next[channel] = point + 1
		}
		if len(next) != series || next["series.000"] != points || next["series.199"] != points+more {
			t.Errorf("the series end at %v", next)
		}
	})
}
