// Package gatewaytest runs a gateway inside a test, on loopback, and talks to it as its users do.
// Whatever goes wrong fails the test, except in the methods that return an error.
package gatewaytest

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/internal/logtest"
)

// Patience is how long anything may take on a busy machine.
const Patience = 30 * time.Second

// A Path is a way in which the gateway serves a socket.
type Path string

// The socket paths. Portable is served as on systems without epoll, where the kernel cannot be asked whether
// a socket is full. PortableTLS, from an embedder's own listener, takes the same code, but with a descriptor to ask about.
const (
	Polled      Path = "polled"
	Portable    Path = "portable"
	TLS         Path = "tls"
	PortableTLS Path = "portable-tls"
)

// Options returns the default settings with Secret as the key, a drain that takes no time, and no state on disk.
func Options() gateway.Options {
	o := gateway.Defaults()
	o.JWTSecret, o.Drain, o.StateDir = Secret, 0, ""
	return o
}

// A Server is a gateway that listens on a loopback port.
type Server struct {
	*gateway.Gateway
	Addr string // host:port
	URL  string // with the scheme, and no path
	Path Path

	t      testing.TB
	client *http.Client
	tls    *tls.Config // nil without TLS
	log    logtest.Buffer
}

// Attach returns a client's view of a gateway that runs elsewhere, on plain HTTP. It has no Gateway, log or Metric.
func Attach(t testing.TB, addr string) *Server {
	s := &Server{Addr: addr, URL: "http://" + addr, t: t, client: newHTTPClient(&http.Transport{})}
	t.Cleanup(s.CloseIdle)
	return s
}

// AttachTLS is Attach over TLS.
func AttachTLS(t testing.TB, addr string, trust *tls.Config) *Server {
	s := Attach(t, addr)
	s.URL, s.tls, s.client = "https://"+addr, trust, newHTTPClient(&http.Transport{TLSClientConfig: trust})
	return s
}

func newHTTPClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, Timeout: Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Start runs a gateway until the test ends. Its log is captured, unless the options have a Logger.
func Start(t testing.TB, path Path, options gateway.Options) *Server {
	t.Helper()
	s := &Server{Path: path, t: t}
	if options.Logger == nil {
		options.Logger = slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	var err error
	if s.Gateway, err = gateway.New(options); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(s.Gateway)
	server.Config.ErrorLog = slog.NewLogLogger(options.Logger.Handler(), slog.LevelError)
	server.Listener = path.Listener(server.Listener)
	if path == TLS || path == PortableTLS {
		var config *tls.Config
		if config, s.tls = Certificate(); path == TLS {
			server.Listener = gateway.TLSListener(server.Listener, config)
		} else {
			server.Listener = tls.NewListener(server.Listener, config)
		}
	}
	if server.Start(); s.tls != nil {
		server.URL, server.Client().Transport = "https://"+server.Listener.Addr().String(), &http.Transport{TLSClientConfig: s.tls}
	}
	s.Addr, s.URL, s.client = server.Listener.Addr().String(), server.URL, newHTTPClient(server.Client().Transport)
	t.Cleanup(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		s.Shutdown(now)
		server.Close()
		if log := s.Log(); t.Failed() {
			t.Logf("the end of the gateway's log:\n%s", log[max(0, len(log)-2000):])
		}
	})
	return s
}

// Certificate returns the settings of a server on loopback, and of a client that trusts it.
var Certificate = sync.OnceValues(func() (server, client *tls.Config) {
	example := httptest.NewTLSServer(nil)
	defer example.Close()
	client = example.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	client.ServerName = "127.0.0.1"
	return example.TLS.Clone(), client
})

// Listener makes the connections of a TCP listener take this path. It adds no TLS.
func (p Path) Listener(tcp net.Listener) net.Listener {
	if p == Portable {
		return hidingListener{tcp}
	}
	return tcp
}

// A hidingListener's connections have what TCP has on every system, but no way to their descriptor.
type hidingListener struct{ net.Listener }

func (l hidingListener) Accept() (net.Conn, error) {
	type portableTCP interface {
		net.Conn
		CloseWrite() error
		SetWriteBuffer(int) error
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ portableTCP }{conn.(portableTCP)}, nil
}

// Log returns all that the gateway has logged, in slog's text format.
func (s *Server) Log() string { return s.log.String() }

// Await returns once the condition holds. What it waits for reads like "the session to close".
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 40*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
