package gateway_test

import (
	"bufio"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

// Go's own client cannot ask for new keys. OpenSSL's does at a line "K", and it speaks the Redis protocol in lines.
func TestATLSPeerMayUpdateItsKeys(t *testing.T) {
	t.Parallel()
	s := gt.Start(t, gt.Polled, gt.Options())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	config, _ := gt.Certificate()
	go func() { _ = s.ServeRESP(gateway.TLSListener(listener, config)) }()

	client := exec.CommandContext(t.Context(), "openssl", "s_client", "-tls1_3", "-brief", "-connect", listener.Addr().String())
	input, _ := client.StdinPipe()
	output, _ := client.StdoutPipe()
	client.Stderr = client.Stdout
	if err := client.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { input.Close(); _ = client.Wait() }()
	lines := bufio.NewScanner(output)
	say := func(line, until string) {
		t.Helper()
		_, _ = io.WriteString(input, line+"\n")
		for lines.Scan() {
			if strings.Contains(lines.Text(), until) {
				return
			}
		}
		t.Fatalf("%.20q was not followed by %q", line, until)
	}
	say("auth "+gt.Backend(), "+OK")
	for range 3 {
		say("K", "KEYUPDATE")
		say("ping", "+PONG")
	}
}
