//go:build unix

package gateway_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

// BenchmarkCrowd is the bytes sent while people join one room, 2,000 a second, until all have heard the final total.
// All watch with a limit of 50. The largest crowd comes through pipes, since both ends of its sockets would be 20,000 descriptors.
func BenchmarkCrowd(b *testing.B) {
	for _, run := range []struct {
		network string
		people  int
	}{{"tcp", 1000}, {"tcp", 9000}, {"pipe", 1000}, {"pipe", 10_000}} {
		b.Run(fmt.Sprintf("%s/people=%d", run.network, run.people), func(b *testing.B) {
			s := gt.Start(b, gt.Polled, gt.Options())
			dial := func() (net.Conn, error) { return net.Dial("tcp", s.Addr) }
			if run.network == "pipe" {
				pipes := make(pipeListener)
				go func() { _ = (&http.Server{Handler: s.Gateway, ReadHeaderTimeout: gt.Patience}).Serve(pipes) }()
				defer close(pipes)
				dial = pipes.dial
			}
			var sent atomic.Int64
			for room := 0; b.Loop(); room++ {
				gatherCrowd(b, s, dial, strconv.Itoa(room), run.people, &sent)
			}
			b.ReportMetric(float64(sent.Load())/1e6/float64(b.N), "MB/op")
		})
	}
}

func gatherCrowd(b *testing.B, s *gt.Server, dial func() (net.Conn, error), room string, people int, sent *atomic.Int64) {
	const join = `[{"type":"auth","token":%q},{"type":"subscribe","channel":%[2]q,"presence":{"limit":50}},{"type":"track","channel":%[2]q,"state":{"status":"online"}}]`
	told, start, final := new(audience), time.Now(), fmt.Appendf(nil, `"total":%d`, people)
	for i := range people {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / 2000)))
		conn, err := dial()
		if err != nil {
			b.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		go func() {
			_, _ = conn.Write(s.Handshake())
			buffer, kept, heard := make([]byte, 4096), 0, false
			for reads := 0; ; reads++ {
				n, err := conn.Read(buffer[kept:])
				if sent.Add(int64(n)); err != nil {
					return
				}
				if reads == 0 {
					_, _ = conn.Write(gt.Frame(gt.Final|gt.Text, fmt.Sprintf(join, gt.User(fmt.Sprint("user", i), room), room)))
				}
				if n += kept; !heard && bytes.Contains(buffer[:n], final) {
					heard = true
					told.marks.Add(1)
				}
				kept = copy(buffer, buffer[max(0, n-len(final)):n])
			}
		}()
	}
	told.await(b, people)
}

// A pipeListener accepts connections that have no descriptor, until its channel is closed.
type pipeListener chan net.Conn

func (l pipeListener) dial() (net.Conn, error) {
	client, server := net.Pipe()
	l <- server
	return client, nil
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
