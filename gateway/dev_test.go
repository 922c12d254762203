package gateway_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestTheDemoIsQuietUntilItOpensWithItsPast(t *testing.T) {
	var samples atomic.Int32
	n := overHTTP(t, func(o *options) {
		o.Dev, o.DemoMetrics = true, func() map[string]float64 { return map[string]float64{"count": float64(samples.Add(1))} }
	})
	everything := n.join(gt.User("ann", "*"))
	everything.OK(`"type":"psubscribe","pattern":"*"`)
	gt.Await(t, "three samples", func() bool { return samples.Load() >= 3 })
	everything.Quiet()

	if page := n.Do(http.MethodGet, "/demos/dashboard", "", ""); page.Status != http.StatusOK {
		t.Fatalf("the page has status %d", page.Status)
	}
	viewer := n.join(gt.User("bob", "*"))
	viewer.OK(`"type":"subscribe","channel":"demo.metrics.count","history":60`)
	first, second := viewer.Expect(`{"data":1}`).Get("age").Int(), viewer.Expect(`{"data":2}`).Get("age").Int()
	if first < 1500 || first-second < 500 {
		t.Errorf("samples from two seconds and one second ago are %d and %d ms old", first, second)
	}
}
