package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestTrustedProxies(t *testing.T) {
	n := overHTTP(t, func(o *options) {
		o.Grants.Anonymous.Publish, o.ClientByteLimit, o.MaxMessageSize = []string{"a"}, kb, 100*kb
	})
	item := `"type":"publish","channel":"a","data":` + padding(99*kb)
	from := func(addresses string) *gt.Client { return n.Dial("X-Forwarded-For: " + addresses) }
	from("192.0.2.1").OK("%s", item)
	from("192.0.2.2").Refused("rate_limited", "%s", item)

	n.reload(func(o *options) { o.TrustedProxies = []string{"127.0.0.1", "10.0.0.0/8"} })
	from("192.0.2.1, 10.1.1.1").OK("%s", item)
	from("198.51.100.9, 192.0.2.1").Refused("rate_limited", "%s", item)
	for address, status := range map[string]int{"192.0.2.1": http.StatusTooManyRequests, "192.0.2.3": http.StatusOK} {
		if got := n.Do(http.MethodPost, "/api/publish", "", "{"+item+"}", "X-Forwarded-For: "+address); got.Status != status {
			t.Errorf("from %s: got %d, want %d", address, got.Status, status)
		}
	}
	if listed := n.get("/api/sessions").Get(`items.#(address=="192.0.2.1")#`).Array(); len(listed) != 2 {
		t.Errorf("%d sessions have the forwarded address", len(listed))
	}
	n.options.TrustedProxies = []string{"proxy.example.com"}
	if err := n.Reload(n.options); err == nil || !strings.Contains(err.Error(), "trusted-proxies") {
		t.Errorf("a name gives %v", err)
	}
}

func TestUnreadAnswersAreBounded(t *testing.T) {
	n := overHTTP(t, nil)
	for i := range 63 {
		c := n.join(gt.Backend())
		c.Send("%s", arrayOf(16, `{"id":#,"type":"track","channel":"a","key":"#","state":`+padding(4*kb)+`}`))
		if ok := countOK(t, c, 16, ""); ok != 16 {
			t.Fatalf("session %d has %d entries", i, ok)
		}
	}
	before := n.Metric("sluice_held_bytes")
	var unread []*gt.Socket
	ask := func(user string) {
		socket := n.Connect()
		socket.Narrow()
		_ = socket.Write([]byte("GET /api/presence?channel=a&limit=1000 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + gt.User(user, "a") + "\r\n\r\n"))
		unread = append(unread, socket)
	}
	for range 20 {
		ask("greedy")
	}
	gt.Await(t, "answers to count, and one to be refused", func() bool {
		return n.Metric("sluice_held_bytes") > before+24*mb && strings.Contains(n.Log(), "code=rate_limited")
	})
	gt.Await(t, "one user to hold two bodies at most", func() bool { return n.Metric("sluice_held_bytes") <= before+32*mb })
	n.call("GET /api/presence?channel=a&limit=1000", gt.User("honest", "a"), "", http.StatusOK, "")

	// The user who holds most makes room, though the others' sessions hold more together.
	n.tune("maxmemory-clients", fmt.Sprint(int(before)+12*mb))
	gt.Await(t, "the answers to be given up", func() bool { return n.Metric("sluice_held_bytes") < before+12*mb })
	n.expectDrops("maxmemory", 0)
}

func TestABodyCountsBeforeItIsRead(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.MaxmemoryClients = 3 * mb })
	socket := n.Connect()
	_ = socket.Write([]byte("POST /api/publish HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer "+gt.Backend()+"\r\nContent-Length: 9999999\r\n\r\n"), make([]byte, mb+1))
	n.AwaitMetric("sluice_held_bytes", 2*mb-4*kb)
	_ = socket.Write(make([]byte, mb))
	if got := socket.ReadResponse(); got.Status != http.StatusServiceUnavailable || !strings.Contains(got.Body, "maxmemory-clients") {
		t.Errorf("got %+v", got)
	}
}

func TestABodyThatNobodyWantsIsNotWaitedFor(t *testing.T) {
	n := overHTTP(t, nil)
	var sockets []*gt.Socket
	for _, route := range []string{"POST /api/publish", "POST /nowhere", "GET /healthz"} {
		sockets = append(sockets, n.Connect())
		_ = sockets[len(sockets)-1].Write([]byte(route + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"))
	}
	for i, status := range []int{http.StatusUnauthorized, http.StatusNotFound, http.StatusOK} {
		if got := sockets[i].ReadResponse(); got.Status != status {
			t.Errorf("got %+v, want %d", got, status)
		}
	}
}
