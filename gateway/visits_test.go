package gateway_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestFramesWithoutCommandsAreCharged(t *testing.T) {
	for kind, flood := range map[string][]byte{
		"pings":           bytes.Repeat(gt.Frame(gt.Final|gt.Ping, ""), 1000),
		"pongs":           bytes.Repeat(gt.Frame(gt.Final|gt.Pong, ""), 1000),
		"empty fragments": append(gt.Frame(gt.Text, ""), bytes.Repeat(gt.Frame(gt.Continuation, ""), 1000)...),
	} {
		t.Run(kind, func(t *testing.T) {
			n := overHTTP(t, func(o *options) {
				o.Grants.Anonymous.Publish, o.Channels, o.MaxSubscriptions = []string{"*"}, []gateway.Rule{{Match: "*", Keep: 1}}, 10_000
			})
			// This leaves the address in debt, so that the least charge closes a client that has not logged in.
			n.call("POST /api/publish", "", arrayOf(8000, `{"channel":"a#","data":1}`), http.StatusOK, "")
			n.reload(func(o *options) { o.Grants.Anonymous.Publish = nil })
			c := n.Dial()
			_ = c.Write(flood)
			gt.Await(t, "the flood's end", func() bool { return n.closes("overworked") == 1 })
			n.join(gt.User("alice", "a"), "a")
		})
	}
}

// served returns a view of the gateway through Serve, which counts headers.
func (n *node) served() *gt.Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		n.t.Fatal(err)
	}
	server := &http.Server{Handler: n.Gateway, ReadHeaderTimeout: gt.Patience}
	go func() { _ = n.Serve(server, listener) }()
	n.t.Cleanup(func() { server.Close() })
	return gt.Attach(n.t, listener.Addr().String())
}

func TestAShortHeaderIsJudgedByItsLines(t *testing.T) {
	s := overHTTP(t, nil).served()
	const start, health = "POST /api/publish HTTP/1.1\r\nHost: a\r\n", "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
	lines := func(count int) string { return strings.Repeat("a:\r\n", count) }
	for input, statuses := range map[string][]int{
		start + lines(199) + "\r\n":                                       {401},
		start + lines(200) + "\r\n":                                       {431},
		start + lines(990):                                                {431},
		health + start + lines(900):                                       {200, 431},
		health + start + lines(300) + "\r\n":                              {200, 431},
		start + "Content-Length: 900\r\n\r\n" + strings.Repeat("\n", 900): {401},
	} {
		socket := s.Connect()
		_ = socket.Write([]byte(input))
		for _, status := range statuses {
			if got := socket.ReadResponse(); got.Status != status || status == 431 && !gt.Matches(got.Body, coded("too_large")) {
				t.Errorf("%d bytes: got %+v, want %d", len(input), got, status)
			}
		}
	}
}

func TestLinesThatAreHeldBackArrive(t *testing.T) {
	s := overHTTP(t, nil).served()
	body, socket := strings.Repeat("\n", 900)+`{"channel":"a","data":1}`, s.Connect()
	_ = socket.Write(fmt.Appendf(nil, "POST /api/publish HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", gt.Backend(), len(body), body))
	if got := socket.ReadResponse(); got.Status != http.StatusOK {
		t.Errorf("in a body: got %+v", got)
	}
	command := strings.Repeat("\n", 900) + `{"id":1,"type":"ping"}`
	header := gt.Header(gt.Final|gt.Text, uint64(len(command)))
	clear(header[len(header)-4:]) // a mask that leaves the lines as they are
	_ = socket.Write(s.Handshake(), header, []byte(command))
	socket.Upgraded().Expect(`{"type":"ok","id":1}`)
}

func TestRequestsWithoutATokenMakeRoomFirst(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.MaxmemoryClients, o.Grants.Anonymous.Publish = 4*mb, []string{"a"} })
	s := n.served()
	header := "POST /api/publish HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nCookie: " + strings.Repeat("c", 60_000) + "\r\n"
	known := s.Connect()
	_ = known.Write([]byte(header + "Expect: 100-continue\r\nAuthorization: Bearer " + gt.User("bob", "a") + "\r\n\r\n"))
	known.ReadResponse()
	for range 30 {
		socket := s.Connect()
		_ = socket.Write([]byte(header + "Expect: 100-continue\r\n\r\n"))
		socket.ReadResponse()
	}
	n.join(gt.User("alice", "a")).OK(`"type":"publish","channel":"a","data":%s`, padding(900*kb))
	_ = known.Write([]byte("[]"))
	if got := known.ReadResponse(); got.Status != http.StatusOK {
		t.Errorf("the request with a token got %+v", got)
	}
}

func TestEveryRouteIsPaced(t *testing.T) {
	for _, route := range []string{"GET /healthz", "HEAD /sluice.js", "GET /nowhere", "OPTIONS /api/publish", "GET /ws"} {
		t.Run(route, func(t *testing.T) {
			n := overHTTP(t, nil)
			method, path, _ := strings.Cut(route, " ")
			const burst, perSecond, sent = 20_000, 5000, 23_000
			request, start := httptest.NewRequest(method, path, nil), time.Now()
			for range sent {
				n.ServeHTTP(httptest.NewRecorder(), request)
			}
			if allowed := burst + int(perSecond*time.Since(start).Seconds()); sent > allowed+1 {
				t.Errorf("%d were answered, and %d allowed", sent, allowed)
			}
		})
	}
}
