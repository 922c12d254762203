//go:build unix

package e2e

import (
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/gatewaytest"
)

func TestAnUnfinishedHandshakeOnTheRedisPortCostsADrainNoWork(t *testing.T) {
	certificate, key := file(t, ""), file(t, "")
	saveCertificate(t, certificate, key)
	n := serve(t, "--tls-cert", certificate, "--tls-key", key, "--resp-listen", anyPort, "--metrics-listen", anyPort, "--auth-timeout", "1h")
	silent, err := net.Dial("tcp", n.address("resp-listen"))
	must(t, err)
	defer silent.Close()
	private := &node{process: n.process, Server: gatewaytest.Attach(t, n.address("metrics-listen")), t: t}
	gatewaytest.Await(t, "the session", func() bool { return private.metrics()["sluice_sessions"] == 1 })
	before := time.Duration(private.metrics()["process_cpu_seconds_total"] * float64(time.Second))

	n.signal(syscall.SIGTERM)
	n.wantExit(0)
	// Under the race detector a drain that waits takes up to 150 ms of this. One that spins takes all that it can get of five seconds.
	if spent := n.command.ProcessState.UserTime() + n.command.ProcessState.SystemTime() - before; spent > 750*time.Millisecond {
		t.Errorf("the drain took %v of processor time", spent)
	}
}
