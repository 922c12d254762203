package gateway_test

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestHTTP2BesideWebSockets(t *testing.T) {
	n := overHTTP(t, public)
	s := startSite(t, n.Server, http2Server)
	e := s.open("channel=news.1", "", "")
	conn, _, err := websocket.Dial(t.Context(), s.url+"/ws", &websocket.DialOptions{HTTPClient: s.client}) //nolint:bodyclose // the library does
	if err != nil {
		t.Fatal(err)
	}
	defer conn.CloseNow() //nolint:errcheck // the test is over
	if got := s.get("/ws", ""); got.StatusCode != http.StatusUpgradeRequired || got.Header.Get("Upgrade") != "" {
		t.Errorf("/ws over HTTP/2 gives %d and %v", got.StatusCode, got.Header)
	}

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/api/publish", strings.NewReader(`{"channel":"news.1","data":`+padding(900*kb)+`}`))
	request.Header.Set("Authorization", "Bearer "+gt.Backend())
	response, err := s.client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	e.expect(`{"data":` + padding(900*kb) + `}`)
}

func TestEvictingAnHTTP2RequestLeavesItsConnectionAlone(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.MaxmemoryClients, o.MaxMessageSize = mb, 64*kb; bufferLimit(0, 0, 0)(o) })
	s := startSite(t, n.Server, http2Server)
	e := s.open("channel=a", gt.User("alice", "a"), "")
	n.AwaitMetric("sluice_held_bytes", 0)

	const requests = 30
	ended := make(chan struct{}, requests)
	var bodies []io.Closer
	for range requests {
		body, unsent := io.Pipe()
		bodies = append(bodies, unsent)
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/api/publish", body)
		request.Header.Set("Authorization", "Bearer "+gt.Backend())
		request.Header.Set("Padding", strings.Repeat("x", 30*kb))
		go func() {
			if response, err := s.client.Do(request); err == nil {
				response.Body.Close()
			}
			ended <- struct{}{}
		}()
	}
	const fit = mb / (60*kb + 64*kb) // a header twice, and a body's window
	for range requests - fit {
		<-ended
	}
	if held := n.Metric("sluice_held_bytes"); held == 0 || held > mb {
		t.Errorf("%v bytes are counted", held)
	}
	n.publish("a", "1")
	e.expect(`{"data":1}`)
	for _, body := range bodies {
		body.Close()
	}
}

func http2Frame(kind, flags byte, stream uint32, payload []byte) []byte {
	size := binary.BigEndian.AppendUint32(nil, uint32(len(payload)))
	return append(binary.BigEndian.AppendUint32(append(size[1:], kind, flags), stream), payload...)
}

func (s *site) dialHTTP2(first ...[]byte) *tls.Conn {
	conn, err := (&tls.Dialer{Config: trusting("h2")}).DialContext(s.t.Context(), "tcp", s.addr)
	if err == nil {
		s.t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(gt.Patience))
		_, err = conn.Write(bytes.Join(first, nil))
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return conn.(*tls.Conn)
}

func TestAnUnfinishedHTTP2HeaderIsCountedAndTimesOut(t *testing.T) {
	n := overHTTP(t, nil)
	s := startSite(t, n.Server, http2Server)
	const headers, settings, get = 1, 4, 0x82
	conn := s.dialHTTP2([]byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), http2Frame(settings, 0, 0, nil), http2Frame(headers, 0, 1, []byte{get}))
	n.AwaitMetric("sluice_held_bytes", 4*64*kb)
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("the connection did not end: %v", err)
	}
	n.AwaitMetric("sluice_held_bytes", 0)

	// HTTP/1 would not be counted here.
	if answer, _ := io.ReadAll(s.dialHTTP2([]byte("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"))); len(answer) > 0 {
		t.Errorf("HTTP/1 in place of HTTP/2 got %q", answer)
	}
}

// openIdle opens streams that nothing reads.
func (s *site) openIdle(path string, streams int) {
	const headers, settings, endsBoth = 1, 4, 5
	frames := [][]byte{[]byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), http2Frame(settings, 0, 0, nil)}
	for i := range streams {
		if s.http2 { // GET, https, the host "a" and the path, in HPACK
			frames = append(frames, http2Frame(headers, endsBoth, uint32(2*i+1), append([]byte{0x82, 0x87, 1, 1, 'a', 4, byte(len(path))}, path...)))
			continue
		}
		conn, err := net.Dial("tcp", s.addr)
		if err != nil {
			s.t.Fatal(err)
		}
		s.t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: a\r\n\r\n", path)
	}
	if s.http2 {
		s.dialHTTP2(frames...)
	}
}

func TestHTTP2StreamsAreBounded(t *testing.T) {
	n := overHTTP(t, public)
	s := startSite(t, n.Server, http2Server)
	s.openIdle("/sse?channel=news.1", 150)
	n.AwaitMetric("sluice_subscriptions", 100)
	if sessions := n.Metric("sluice_sessions"); sessions != 100 {
		t.Errorf("one connection has %v sessions", sessions)
	}
}
