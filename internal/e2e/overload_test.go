//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/gatewaytest"
)

func TestOutOfDescriptorsItStillAnswers(t *testing.T) {
	const descriptors = 256
	// Nothing that follows may be cleared away by a timeout.
	command := serveCommand(t, "--jwt-secret", secret, "--auth-timeout", "1h", "--resp-listen", anyPort, "--metrics-listen", anyPort)
	limited := exec.Command("sh", append([]string{"-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh"}, command.Args...)...)
	n := launch(t, withEnv(limited, command.Env...))

	limit := int(n.metrics()["sluice_max_sessions"])
	if limit < descriptors/2 || limit >= descriptors {
		t.Fatalf("max-connections is %d under a limit of %d descriptors", limit, descriptors)
	}
	clients := n.subscribers(limit, "news")
	n.Dial().ExpectClose(4029)

	for _, flood := range []struct{ name, port, sends string }{
		{"silent connections", "listen", ""},
		{"unfinished headers", "listen", "GET /healthz HTTP/1.1\r\nHost: "},
		{"unfinished bodies", "listen", "POST /api/publish HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer " + gatewaytest.Backend() + "\r\nContent-Length: 99\r\n\r\n{"},
		{"idle connections", "listen", "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"},
		{"sockets that ignore their close", "listen", string(n.Handshake())},
		{"silence on the metrics port", "metrics-listen", ""},
		{"silence on the Redis port", "resp-listen", ""},
	} {
		t.Log(flood.name)
		port := gatewaytest.Attach(t, n.address(flood.port))
		for range descriptors {
			_ = port.Connect().Write([]byte(flood.sends)) // it may have been closed already
		}
		n.CloseIdle()
		n.get(http.StatusOK, "/healthz", "")
		n.CloseIdle()
		n.get(http.StatusOK, "/readyz", "")
		n.CloseIdle()
		wantText(t, n.publish(http.StatusOK, gatewaytest.Backend(), "news", "1"), fmt.Sprintf(`"receivers":%d`, limit))
		for _, client := range clients {
			client.Expect(`{"data":1}`)
		}
	}
}

func TestConnectionsThatSayNothingAreShortLived(t *testing.T) {
	n := serve(t, "--auth-timeout", "200ms", "--resp-listen", anyPort)
	for _, setting := range []string{"listen", "resp-listen"} {
		silent := gatewaytest.Attach(t, n.address(setting)).Connect()
		must(t, silent.TCP.SetReadDeadline(time.Now().Add(gatewaytest.Patience)))
		_, err := silent.TCP.WriteTo(new(strings.Builder))
		must(t, err)
	}
}

func TestAFloodCannotSwampTheLogOrPutATokenInIt(t *testing.T) {
	const rounds = 150
	began := time.Now()
	n := serve(t, "--log-level", "debug", "--log-format", "json")
	good := gatewaytest.User("eve\n{\"level\":\"forged\"}", "news")
	forged := adminSignedBy(otherSecret)
	expired := gatewaytest.Sign(secret, gatewaytest.Claims{"sub": "eve", "exp": 1})

	for range rounds {
		for _, token := range []string{forged, expired, good + "!"} {
			client := n.Dial()
			client.Refused("unauthorized", `"type":"auth","token":%q`, token)
			client.ExpectClose(4001)
			n.get(http.StatusUnauthorized, "/api/sessions?token="+good, token)
		}
		binary := n.Login(good)
		must(t, binary.Write(gatewaytest.Frame(gatewaytest.Final|gatewaytest.Binary, good)))
		binary.ExpectClose(1003)
		n.Login(good).Reset()

		notHTTP := n.Connect()
		must(t, notHTTP.Write([]byte(good+"\r\n\r\n")))
		wantStatus(t, notHTTP.ReadResponse(), http.StatusBadRequest)
		notHTTP.Close()
	}
	want(t, "the count of refusals", n.metrics()[closes("auth_refused")], 3*rounds)

	// A rare reason is still logged.
	rare := n.subscriber("news")
	n.Do(http.MethodDelete, "/api/sessions/"+rare.Session, gatewaytest.Admin(), "")
	rare.ExpectClose(4003)
	n.awaitLog(`"reason":"operator"`)
	n.signal(syscall.SIGTERM)
	n.wantExit(0)

	log, lines := n.stderr.String(), map[string]int{}
	for line := range strings.Lines(log) {
		var entry struct{ Level, Msg, Reason string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "forged" {
			t.Fatalf("the log has the line %q", line)
		}
		lines[entry.Msg+" "+entry.Reason]++
	}
	wantText(t, log, `"reason":"auth_refused"`, `"reason":"binary"`, "signature is invalid")
	for kind, count := range lines {
		if allowed := linesAllowed(began); count > allowed {
			t.Errorf("the log has %d lines of %q, want %d at most", count, kind, allowed)
		}
	}
	for _, token := range []string{good, forged, expired} {
		for _, part := range append(strings.Split(token, "."), secret) {
			if strings.Contains(log, part) {
				t.Errorf("the log holds %q", part)
			}
		}
	}
}

func TestFailedHandshakesCannotSwampTheLog(t *testing.T) {
	began, certificate, key := time.Now(), file(t, ""), file(t, "")
	saveCertificate(t, certificate, key)
	n := serve(t, "--tls-cert", certificate, "--tls-key", key)
	for range 200 {
		n.get(http.StatusBadRequest, "/healthz", "")
	}
	n.signal(syscall.SIGTERM)
	n.wantExit(0)
	if count := strings.Count(n.stderr.String(), "TLS handshake with"); count == 0 || count > linesAllowed(began) {
		t.Errorf("the log has %d lines about them", count)
	}
}

// linesAllowed is the most that the log may have of one kind.
func linesAllowed(since time.Time) int { return 11 + int(time.Since(since).Seconds()) }
