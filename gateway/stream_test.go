package gateway_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

var certificate = sync.OnceValue(func() tls.Certificate {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return server.TLS.Certificates[0]
})

func trusting(protocols ...string) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1", NextProtos: protocols}
	config.RootCAs.AddCert(certificate().Leaf)
	return config
}

// A serverKind is one way to serve a gateway's requests.
type serverKind struct {
	name       string
	tls, http2 bool
	embedded   bool // the server is not given to Serve, and has short timeouts
	hidden     bool // behind a middleware that cannot hijack
}

var (
	http1Server = serverKind{name: "http1"}
	http2Server = serverKind{name: "http2", tls: true, http2: true}
	serverKinds = []serverKind{http1Server, http2Server, {name: "http1+tls", tls: true}, {name: "embedded", embedded: true},
		{name: "embedded+http2", embedded: true, tls: true, http2: true}, {name: "middleware", embedded: true, hidden: true}}
)

const embeddedTimeout = 2 * time.Second

type flushOnly struct{ http.ResponseWriter }

func (w flushOnly) FlushError() error { return http.NewResponseController(w.ResponseWriter).Flush() }
func (w flushOnly) Flush()            { _ = w.FlushError() }
func (w flushOnly) SetReadDeadline(at time.Time) error {
	return http.NewResponseController(w.ResponseWriter).SetReadDeadline(at)
}

func (w flushOnly) SetWriteDeadline(at time.Time) error {
	return http.NewResponseController(w.ResponseWriter).SetWriteDeadline(at)
}

// A site is a further server of a gateway, with a client.
type site struct {
	serverKind
	t         testing.TB
	addr, url string
	client    *http.Client
}

func startSite(t testing.TB, g *gt.Server, kind serverKind) *site {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: g.Gateway, ReadHeaderTimeout: embeddedTimeout, MaxHeaderBytes: 64 * kb, ErrorLog: log.New(io.Discard, "", 0)}
	transport := &http.Transport{ForceAttemptHTTP2: kind.http2, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 128 * kb}}
	s := &site{kind, t, listener.Addr().String(), "http://" + listener.Addr().String(), &http.Client{Transport: transport, Timeout: 2 * gt.Patience}}
	if kind.tls {
		server.TLSConfig, transport.TLSClientConfig, s.url = &tls.Config{Certificates: []tls.Certificate{certificate()}}, trusting(), "https://"+s.addr
	}
	if kind.embedded {
		server.ReadTimeout, server.WriteTimeout = embeddedTimeout, embeddedTimeout
	}
	if kind.hidden {
		server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.ServeHTTP(flushOnly{w}, r) })
	}
	go func() {
		switch {
		case !kind.embedded:
			_ = g.Serve(server, listener)
		case kind.tls:
			_ = server.ServeTLS(listener, "", "")
		default:
			_ = server.Serve(listener)
		}
	}()
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		server.Close()
	})
	return s
}

func onSites(t *testing.T, change func(*options), test func(*testing.T, *node, *site)) {
	t.Parallel()
	for _, kind := range serverKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			n := startNode(t, gt.Polled, change)
			test(t, n, startSite(t, n.Server, kind))
		})
	}
}

// An eventStream reads a response as EventSource does.
type eventStream struct {
	*http.Response
	t     testing.TB
	lines *bufio.Reader

	session, id, retry string
	comments           int
}

// get takes headers as names and values in turn.
func (s *site) get(path, token string, headers ...string) *eventStream {
	s.t.Helper()
	request, _ := http.NewRequest(http.MethodGet, s.url+path, nil) //nolint:noctx // the client has a timeout
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { response.Body.Close() })
	if (response.ProtoMajor == 2) != s.http2 {
		s.t.Fatalf("the answer came by %s", response.Proto)
	}
	return &eventStream{Response: response, t: s.t, lines: bufio.NewReader(response.Body)}
}

// open returns a stream that has begun with gaps on these names, and no others.
func (s *site) open(query, token, id string, gaps ...string) *eventStream {
	s.t.Helper()
	e := s.get("/sse?"+query, token, "Last-Event-ID", id)
	if e.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: got %d %s", query, e.StatusCode, e.rest())
	}
	for _, name := range gaps {
		if gap := e.expect(`{"type":"gap"}`); gap.Get("channel").Str+gap.Get("pattern").Str != name || e.id != "" {
			s.t.Fatalf("got %s with the id %q, want a gap on %s", gap.Raw, e.id, name)
		}
	}
	if e.session = e.expect(`{"type":"ok"}`).Get("session").Str; e.id == "" {
		s.t.Fatal("the stream begins without an id")
	}
	return e
}

func (e *eventStream) rest() string {
	rest, _ := io.ReadAll(e.lines)
	return string(rest)
}

func (e *eventStream) read() (event gjson.Result, err error) {
	for data := ""; ; {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			return event, err
		}
		switch field, value, _ := strings.Cut(line[:len(line)-1], ": "); {
		case strings.Contains(line, "\r"):
			e.t.Fatalf("%.200q has a line break inside", line)
		case field == "" && data != "":
			return gjson.Parse(data), nil
		case field == "":
		case field == ":":
			e.comments++
		case field == "id":
			e.id = value
		case field == "retry":
			e.retry = value
		case field == "data" && data == "" && gjson.Valid(value):
			data = value
		default:
			e.t.Fatalf("got the line %.200q", line)
		}
	}
}

func (e *eventStream) expect(wants ...string) (event gjson.Result) {
	e.t.Helper()
	for _, want := range wants {
		var err error
		if event, err = e.read(); err != nil || !gt.Matches(event.Raw, want) {
			e.t.Fatalf("got %.300s and the error %v, want %.300s", event.Raw, err, want)
		}
	}
	return event
}

// expectEnd wants a last event, and a body that ends as HTTP says it should.
func (e *eventStream) expectEnd(want string) {
	e.t.Helper()
	e.expect(want)
	if event, err := e.read(); err != io.EOF { //nolint:errorlint // a cut body must not pass
		e.t.Fatalf("got %s and the error %v, want the end", event.Raw, err)
	}
}
