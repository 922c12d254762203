package resp_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestMain(m *testing.M) {
	// Many tests mostly wait for a timer, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

type options = gateway.Options

// certificate is the one for 127.0.0.1 that httptest has built in.

// A port is a gateway that serves the Redis protocol, and must be left with nothing once its clients have gone.
type port struct {
	*gt.Server
	t       testing.TB
	address string
	trust   *tls.Config // nil without TLS
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func startPort(t testing.TB, path gt.Path, change func(*options)) *port {
	t.Helper()
	o := gt.Options()
	if change != nil {
		change(&o)
	}
	listener, served := path.Listener(listen(t)), make(chan error, 1)
	p := &port{t: t, address: listener.Addr().String()}
	t.Cleanup(func() { // after the gateway's own, which shuts it down
		if p.Server != nil && <-served != nil {
			t.Error("ServeRESP returned an error")
		}
	})
	if path == gt.TLS {
		var config *tls.Config
		config, p.trust = gt.Certificate()
		listener = gateway.TLSListener(listener, config)
	}
	p.Server = gt.Start(t, path, o)
	go func() { served <- p.ServeRESP(listener) }()
	t.Cleanup(func() {
		if !t.Failed() {
			gt.Await(t, "every socket to be closed", func() bool { return p.Connections() == 0 })
			p.AwaitMetric("sluice_subscriptions", 0)
			p.AwaitMetric("sluice_held_bytes", 0)
		}
		if strings.Contains(p.Log(), "eyJ") {
			t.Errorf("a token is in the log:\n%s", p.Log())
		}
	})
	return p
}

// onPaths runs a test on each socket path, and with TLS.
func onPaths(t *testing.T, change func(*options), test func(*testing.T, *port)) {
	t.Parallel()
	for _, path := range []gt.Path{gt.Polled, gt.Portable, gt.TLS} {
		t.Run(string(path), func(t *testing.T) {
			t.Parallel()
			test(t, startPort(t, path, change))
		})
	}
}

func (p *port) awaitCloses(reason string, count int) {
	p.t.Helper()
	p.AwaitMetric(`sluice_closes_total{reason="`+reason+`"}`, float64(count))
}

// A client writes any bytes, and reads only when the test does.
type client struct {
	net.Conn
	tcp    *net.TCPConn
	t      testing.TB
	reader *bufio.Reader
}

func dial(t testing.TB, address string, trust *tls.Config) *client {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	c := &client{Conn: conn, tcp: conn.(*net.TCPConn), t: t}
	t.Cleanup(func() { c.tcp.Close() })
	if trust != nil {
		c.Conn = tls.Client(conn, trust)
	}
	c.reader = bufio.NewReader(c.Conn)
	return c
}

func (p *port) dial() *client { return dial(p.t, p.address, p.trust) }

func (p *port) login(token string) *client {
	p.t.Helper()
	c := p.dial()
	c.do("AUTH "+token, "+OK")
	return c
}

func request(args ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(&text, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return text.String()
}

func (c *client) write(text string) error {
	_ = c.SetWriteDeadline(time.Now().Add(gt.Patience)) // on a closed connection the write fails too
	_, err := io.WriteString(c, text)
	return err
}

func (c *client) send(text string) {
	c.t.Helper()
	if err := c.write(text); err != nil {
		c.t.Fatal(err)
	}
}

// read returns the next reply in short: "+OK", ":1", "text" for a bulk string, "*[a b]" or ">[a b]" for an aggregate.
func (c *client) read() (string, error) {
	_ = c.SetReadDeadline(time.Now().Add(gt.Patience))
	line, err := c.reader.ReadString('\n')
	if err != nil {
		return line, err
	}
	line = strings.TrimSuffix(line, "\r\n")
	size, _ := strconv.Atoi(line[1:])
	switch {
	case (line[0] == '$' || line[0] == '=') && size >= 0:
		text := make([]byte, size+2)
		_, err := io.ReadFull(c.reader, text)
		return string(text[:size]), err
	case line[0] == '%':
		size *= 2
	case line[0] != '*' && line[0] != '>':
		return line, nil
	}
	items := make([]string, size)
	for i := range items {
		if items[i], err = c.read(); err != nil {
			return "", err
		}
	}
	return line[:1] + "[" + strings.Join(items, " ") + "]", nil
}

// expect checks the next replies, and returns the last. A "…" in one stands for any text.
func (c *client) expect(wants ...string) (got string) {
	c.t.Helper()
	for _, want := range wants {
		var err error
		if got, err = c.read(); err != nil || !fits(got, want) {
			c.t.Fatalf("got %.300q (%v), want %.300q", got, err, want)
		}
	}
	return got
}

func fits(got, want string) bool {
	start, remainder, open := strings.Cut(want, "…")
	got, begins := strings.CutPrefix(got, start)
	if !begins || !open {
		return begins && got == ""
	}
	for i := range len(got) + 1 {
		if fits(got[i:], remainder) {
			return true
		}
	}
	return false
}

// do sends a command whose arguments are separated by spaces, and checks its replies.
func (c *client) do(command string, wants ...string) string {
	c.t.Helper()
	c.send(request(strings.Split(command, " ")...))
	return c.expect(wants...)
}

// expectEnd checks that the connection is closed, with nothing more said.
func (c *client) expectEnd() {
	c.t.Helper()
	if got, err := c.read(); got != "" || err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %.300q (%v), want the connection to end", got, err)
	}
	c.tcp.Close()
}
