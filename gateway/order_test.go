package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestRacingPublishersKeepTheirOrder(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		const each = 600
		channels := []string{"c.0", "c.1", "c.2", "c.3", "c.4"}
		byPattern := n.join(gt.Backend())
		byPattern.OK(`"type":"psubscribe","pattern":"c.*"`)
		readers := []*gt.Client{byPattern, n.join(gt.Backend(), channels...)}
		n.headers = []string{gt.Batch}
		readers = append(readers, n.join(gt.Backend(), channels...))

		items := func(publisher string) (items [][]byte) {
			for i := range each {
				items = append(items, fmt.Appendf(nil, `{"type":"publish","channel":%q,"data":[%q,%d]}`, channels[i/2%len(channels)], publisher, i))
			}
			return items
		}
		array := func(items [][]byte) string {
			joined := []byte{}
			for _, item := range items {
				joined = append(append(joined, ','), item...)
			}
			return "[" + string(joined[1:]) + "]"
		}
		var publishers sync.WaitGroup
		defer publishers.Wait()
		single, inArrays := n.join(gt.Backend()), n.join(gt.Backend())
		publishers.Go(func() {
			for _, item := range items("single") {
				single.Send("%s", item)
			}
		})
		publishers.Go(func() {
			for some := range slices.Chunk(items("arrays"), 17) {
				inArrays.Send("%s", array(some))
			}
		})
		publishers.Go(func() { n.call("POST /api/publish", gt.Backend(), array(items("http")), http.StatusOK, "") })

		var first map[string]string
		for _, reader := range readers {
			next, order := map[string]int64{}, map[string]string{}
			for range 3 * each {
				event := reader.Next()
				publisher := event.Get("data.0").Str
				if event.Get("data.1").Int() != next[publisher] {
					t.Fatalf("got %s, want number %d", event.Raw, next[publisher])
				}
				next[publisher]++
				order[event.Get("channel").Str] += publisher[:1]
			}
			if first == nil {
				first = order
			} else if fmt.Sprint(order) != fmt.Sprint(first) {
				t.Fatalf("two subscribers saw different orders:\n%v\n%v", first, order)
			}
			reader.Quiet()
		}
	})
}

func TestMessagesStayBetweenTheirOKs(t *testing.T) {
	onPathsAndFormats(t, nil, func(t *testing.T, n *node) {
		var begun atomic.Int64 // the highest number whose publish has begun
		var publisher sync.WaitGroup
		defer publisher.Wait()
		more := make(chan struct{}, 1)
		defer close(more)
		publisher.Go(func() {
			for range more {
				for range 50 {
					n.publish("a", "%d", begun.Add(1))
				}
			}
		})
		c := n.join(gt.Backend())
		for round := range 60 {
			kind := []string{`subscribe","channel":"a"`, `subscribe","pattern":"a*"`}[round%2]
			prefix := []string{"", "p"}[round%2]
			more <- struct{}{}
			c.OK(`"type":"%s%s`, prefix, kind)
			owed := begun.Load() + 1
			more <- struct{}{}
			last := c.Expect(`{"channel":"a"}`).Get("data").Int()
			if last > owed {
				t.Fatalf("the first message is %d, but %d was published after the ok", last, owed)
			}
			c.Send(`{"id":1,"type":"%sun%s}`, prefix, kind)
			for event := c.Next(); event.Get("type").Str != "ok"; event = c.Next() {
				if last++; event.Get("data").Int() != last {
					t.Fatalf("got %s, want %d", event.Raw, last)
				}
			}
		}
		c.Quiet()
	})
}
