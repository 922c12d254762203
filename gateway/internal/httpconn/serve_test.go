package httpconn

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/queue"
)

type countedClients struct{ awaited, left atomic.Int32 }

func (*countedClients) Account(string) queue.Account         { return queue.Account{Anonymous: true} }
func (g *countedClients) AwaitHandshake(string)              { g.awaited.Add(1) }
func (g *countedClients) Disconnected(string, time.Duration) { g.left.Add(1) }

func TestOnlyHandshakesThatLeadToNoTokenAreCharged(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	defer lender.Close()
	group, anonymous, closed := queue.NewGroup(queue.Limits{}, nil), new(countedClients), make(chan struct{}, 1)
	defer group.Close()
	server := &http.Server{TLSConfig: lender.TLS, ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Connection", "close"); r.URL.Path == "/token" {
				Verified(r, queue.Account{Name: "alice"})
			}
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				closed <- struct{}{}
			}
		}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = NewLimiter(func() int { return 0 }, group.NewHolding, anonymous).Serve(server, listener) }()
	defer server.Close()
	for _, path := range []string{"/token", "/", "/token"} {
		response, err := lender.Client().Get("https://" + listener.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		<-closed
	}
	if awaited, left := anonymous.awaited.Load(), anonymous.left.Load(); awaited != 3 || left != 1 {
		t.Errorf("%d could have waited, and %d were charged", awaited, left)
	}
}
