//go:build unix

package e2e

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/internal/gatewaytest"
)

func pemText(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

// saveCertificate makes a new one for loopback, and returns a client's settings that trust only it.
func saveCertificate(t *testing.T, certificateFile, keyFile string) *tls.Config {
	key := newKey(t)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	save(t, certificateFile, pemText("CERTIFICATE", certificate))
	save(t, keyFile, pemText("PRIVATE KEY", private))
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(read(t, certificateFile)))
	return &tls.Config{RootCAs: trusted}
}

func TestTLSOnBothPortsAndItsRenewal(t *testing.T) {
	certificate, key := file(t, ""), file(t, "")
	first := saveCertificate(t, certificate, key)
	n := serve(t, "--tls-cert", certificate, "--tls-key", key, "--resp-listen", anyPort)
	n.get(http.StatusBadRequest, "/healthz", "")
	succeeds(t, sluice(t, "health", "--listen", n.Addr, "--tls-cert", certificate))

	socket, _, err := websocket.Dial(t.Context(), "wss://"+n.Addr+"/ws", &websocket.DialOptions{ //nolint:bodyclose // the library does
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: first}},
	})
	must(t, err)
	defer time.AfterFunc(gatewaytest.Patience, func() { _ = socket.CloseNow() }).Stop()
	expect := func(event string) {
		t.Helper()
		if _, frame, err := socket.Read(t.Context()); !gatewaytest.Matches(string(frame), event) {
			t.Fatalf("got %s (%v), want %s", frame, err, event)
		}
	}
	must(t, socket.Write(t.Context(), websocket.MessageText,
		fmt.Appendf(nil, `[{"type":"auth","token":%q},{"type":"subscribe","id":1,"channel":"news"}]`, gatewaytest.Backend())))
	expect(`{"type":"ok","id":1}`)

	dialer := &net.Dialer{Timeout: gatewaytest.Patience}
	useBothPorts := func(trust *tls.Config) {
		t.Helper()
		web, err := tls.DialWithDialer(dialer, "tcp", n.Addr, trust)
		must(t, err)
		web.Close()
		redis, err := tls.DialWithDialer(dialer, "tcp", n.address("resp-listen"), trust)
		must(t, err)
		defer redis.Close()
		must(t, redis.SetDeadline(time.Now().Add(gatewaytest.Patience)))
		token := gatewaytest.Backend()
		fmt.Fprintf(redis, "*2\r\n$4\r\nAUTH\r\n$%d\r\n%s\r\n*3\r\n$7\r\nPUBLISH\r\n$4\r\nnews\r\n$2\r\nhi\r\n", len(token), token)
		replies := bufio.NewScanner(redis)
		for _, reply := range []string{"+OK", ":1"} {
			replies.Scan()
			want(t, "the reply", replies.Text(), reply)
		}
		expect(`{"type":"message","data":"hi"}`)
	}
	useBothPorts(first)

	second := saveCertificate(t, certificate, key)
	n.reload()
	useBothPorts(second)

	saveCertificate(t, certificate, file(t, ""))
	wantText(t, n.hangUp(), "the old ones stand", "tls-key", "does not match")
	useBothPorts(second)
}

func TestMetricsListen(t *testing.T) {
	n := serve(t, "--metrics-listen", anyPort, "--jwt-old-secret", otherSecret)
	n.subscriber("news")
	private := gatewaytest.Attach(t, n.address("metrics-listen"))
	get := func(status int, path string) string {
		t.Helper()
		return wantStatus(t, private.Do(http.MethodGet, path, "", ""), status)
	}

	wantText(t, get(http.StatusOK, "/metrics"), "\nsluice_sessions 1\n", "\nsluice_subscriptions 1\n")
	wantText(t, get(http.StatusOK, "/debug/pprof/goroutine?debug=1"), "goroutine profile")
	get(http.StatusOK, "/debug/pprof/heap")
	get(http.StatusNotFound, "/api/sessions")
	if strings.Contains(get(http.StatusNotFound, "/debug/pprof/cmdline"), otherSecret) {
		t.Error("pprof shows the arguments")
	}

	n.get(http.StatusUnauthorized, "/metrics", "")
	n.get(http.StatusNotFound, "/debug/pprof/heap", gatewaytest.Admin())
}
