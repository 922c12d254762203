package resp_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/hub/queue"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

func TestASubscribeOverALimitAddsNothing(t *testing.T) {
	onPaths(t, func(o *options) { o.MaxSubscriptions, o.MaxUserPatterns = 3, 2 }, func(t *testing.T, p *port) {
		c, other := p.login(gt.User("alice", "*")), p.login(gt.User("alice", "*"))
		c.do("SUBSCRIBE a b c d", "-ERR too_many: …max-subscriptions")
		other.do("PSUBSCRIBE a*", "*[psubscribe a* :1]")
		c.do("PSUBSCRIBE b* c*", "-ERR too_many: …max-user-patterns")
		c.do("PING", "+PONG")
		c.do("PSUBSCRIBE a* b* b*", "*[psubscribe a* :1]", "*[psubscribe b* :2]", "*[psubscribe b* :2]")
		c.do("SUBSCRIBE a a", "*[subscribe a :3]", "*[subscribe a :3]")
		c.do("SUBSCRIBE a", "*[subscribe a :3]")
	})
}

func TestRatesBindUsersAndNotBackends(t *testing.T) {
	onPaths(t, func(o *options) {
		o.ClientRateLimit, o.MaxSubscriptions, o.ClientByteLimit, o.MaxMessageSize = 1, 9, 1, 1000
	}, func(t *testing.T, p *port) {
		for _, command := range []string{"PING", "PUBLISH a m", "NOSUCH", "AUTH wrong"} {
			c := p.login(gt.User("alice", "*"))
			c.send(strings.Repeat(command+"\r\n", 100))
			for range 99 {
				c.expect("…")
			}
			c.expect("-ERR rate_limited: client-rate-limit…")
		}
		bob, backend, payload := p.login(gt.User("bob", "*")), p.login(gt.Backend()), strings.Repeat("x", 1000)
		bob.do("PUBLISH a "+payload, ":0")
		bob.do("PUBLISH a "+payload, "-ERR rate_limited: client-byte-limit…")
		bob.do("SUBSCRIBE"+strings.Repeat(" a", 100), "-ERR rate_limited: client-rate-limit…")
		for range 100 {
			backend.do("PUBLISH a "+payload, ":0")
		}
	})
}

func TestConnectionsAreLimited(t *testing.T) {
	onPaths(t, func(o *options) { o.MaxConnections, o.MaxUserConnections = 2, 1 }, func(t *testing.T, p *port) {
		first, second := p.login(gt.User("alice", "*")), p.dial()
		second.do("AUTH "+gt.User("alice", "*"), "-ERR too_many: …max-user-connections")
		second.expectEnd()
		p.login(gt.Backend())
		third := p.dial()
		third.expect("-ERR max number of clients reached")
		third.expectEnd()
		first.do("PING", "+PONG")
	})
}

func TestASlowSubscriberIsDroppedAndDelaysNobody(t *testing.T) {
	for limit, change := range map[string]func(*options){
		"hard":      func(o *options) { o.ClientOutputBufferLimit = queue.BufferLimit{Hard: 1 << 20} },
		"soft":      func(o *options) { o.ClientOutputBufferLimit = queue.BufferLimit{Soft: 1 << 20} },
		"maxmemory": func(o *options) { o.MaxmemoryClients = 1 << 20 },
	} {
		t.Run(limit, func(t *testing.T) {
			onPaths(t, change, func(t *testing.T, p *port) {
				publisher, slow, healthy := p.login(gt.Backend()), p.login(gt.Backend()), p.login(gt.Backend())
				if err := slow.tcp.SetReadBuffer(64 << 10); err != nil {
					t.Fatal(err)
				}
				slow.do("SUBSCRIBE a", "*[subscribe a :1]")
				healthy.do("SUBSCRIBE a", "*[subscribe a :1]")
				payload := strings.Repeat("x", 50_000)
				for range 60 {
					publisher.do("PUBLISH a "+payload, ":…")
					healthy.expect("*[message a " + payload + "]")
				}
				p.AwaitMetric(`sluice_slow_disconnects_total{limit="`+limit+`"}`, 1)
				gt.Await(t, "the slow socket to be closed", func() bool { return p.Connections() == 2 })
				publisher.do("PUBLISH a m", ":1")
			})
		})
	}
}

func TestRepliesThatAreNotReadAreBounded(t *testing.T) {
	onPaths(t, func(o *options) { o.ClientOutputBufferLimit = queue.BufferLimit{Hard: 4 << 20} }, func(t *testing.T, p *port) {
		const dropped = `sluice_slow_disconnects_total{limit="hard"}`
		unauthenticated := p.dial()
		if err := unauthenticated.tcp.SetReadBuffer(64 << 10); err != nil {
			t.Fatal(err)
		}
		_ = unauthenticated.write(strings.Repeat("x\n", 30_000)) // whose errors come to less than the hard limit
		p.AwaitMetric(dropped, 1)

		// EXEC's array cannot be queued in parts while deliveries may come.
		c := p.login(gt.Backend())
		c.send("HELLO 3\r\nSUBSCRIBE a\r\nMULTI\r\n" + strings.Repeat(request("ECHO", strings.Repeat("x", 500_000)), 9) + "PUBLISH b late\r\nEXEC\r\n")
		p.AwaitMetric(dropped, 2)
	})
}

func TestAPayloadALittleTooLargeCostsOnlyItself(t *testing.T) {
	onPaths(t, func(o *options) { o.MaxMessageSize = 100 }, func(t *testing.T, p *port) {
		c := p.login(gt.Backend())
		c.send(request("PUBLISH", "a", strings.Repeat("x", 101)) + request("PUBLISH", "a", strings.Repeat("x", 100)))
		c.expect("-ERR too_large: …max-message-size is 100", ":0")

		c.do("MULTI", "+OK")
		for range 12 {
			c.do("PUBLISH a "+strings.Repeat("x", 100), "+QUEUED")
		}
		c.do("PUBLISH a "+strings.Repeat("x", 100), "-ERR too_large: a transaction may hold 1600…")
		c.do("EXEC", "-EXECABORT …")
	})
}

func TestWaitingInputCountsAgainstMaxmemory(t *testing.T) {
	onPaths(t, func(o *options) { o.MaxmemoryClients = 2 << 20 }, func(t *testing.T, p *port) {
		held := func(least, most float64) {
			t.Helper()
			gt.Await(t, fmt.Sprint(least, " to ", most, " bytes to be held"), func() bool {
				bytes := p.Metric("sluice_held_bytes")
				return bytes >= least && bytes <= most
			})
		}
		c, publish := p.login(gt.Backend()), request("PUBLISH", "a", strings.Repeat("x", 900_000))
		c.send(publish[:100])
		held(100, 8<<10) // what has come, and not what was announced
		c.send(publish[100:300_000])
		held(300_000, 600_000)
		c.send(publish[300_000:])
		c.expect(":0")
		held(0, 0)

		c.send("MULTI\r\n" + publish)
		c.expect("+OK", "+QUEUED")
		held(900_000, 1_000_000)
		c.do("DISCARD", "+OK")
		held(0, 0)

		_ = c.write("MULTI\r\n" + strings.Repeat(publish, 3))
		p.AwaitMetric(`sluice_slow_disconnects_total{limit="maxmemory"}`, 1)
	})
}

// This one measures the whole process, so it runs alone.
func TestBadInputIsRefusedInLittleMemory(t *testing.T) {
	flood := []byte(strings.Repeat("1", 4<<20))
	for _, path := range []gt.Path{gt.Polled, gt.Portable, gt.TLS} {
		p := startPort(t, path, nil)
		for _, bad := range []struct {
			loggedIn    bool
			start, want string
		}{
			{false, "*1000000\r\n", "unauthenticated multibulk length"},
			{false, "*2\r\n$4\r\nAUTH\r\n$500000000\r\n", "unauthenticated bulk length"},
			{false, "*10\r\n" + strings.Repeat("$16000\r\n"+strings.Repeat("x", 16000)+"\r\n", 2) + "$16000\r\n", "unauthenticated bulk length"},
			{false, "AUTH ", "too big inline request"},
			{false, "*", "invalid multibulk length"},
			{true, "*2147483647\r\n", "invalid multibulk length: a command may have 65536 arguments"},
			{true, "*3\r\n$7\r\nPUBLISH\r\n$1\r\na\r\n$2000000\r\n", "invalid bulk length: …max-message-size…"},
			{true, "*1\r\n$999999999999999999\r\n", "invalid bulk length…"},
			{true, "*1\r\n$", "invalid bulk length"},
			{true, "*2\r\n$4\r\nECHO\r\n$1\r\né\r\n", "…its length must count bytes"},
			{true, "*1\r\n\n", "expected '$', got ' '"},
			{true, "PUBLISH a ", "too big inline request"},
		} {
			c := p.dial()
			if bad.loggedIn {
				c.do("AUTH "+gt.Backend(), "+OK")
			}
			before := collected()
			c.send(bad.start)
			_, _ = c.Write(flood[:128<<10]) // the gateway need not take it all
			c.expect("-ERR Protocol error: " + bad.want)
			if used := collected().TotalAlloc - before.TotalAlloc; used > 2<<20 {
				t.Errorf("%s, %.40q: %d bytes were allocated", path, bad.start, used)
			}
			// Here only live bytes count: under the race detector, pools drop buffers at random, on each of many reads.
			_, _ = c.Write(flood)
			if held := int(collected().HeapAlloc) - int(before.HeapAlloc); held > 1<<20 {
				t.Errorf("%s, %.40q: %d bytes of what followed are held", path, bad.start, held)
			}
			c.expectEnd()
		}
	}
	runtime.KeepAlive(flood)
}

func collected() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // pools keep their buffers through one collection
	runtime.ReadMemStats(&stats)
	return stats
}

func TestShutdownClosesClientsAndTheListener(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, p *port) {
		c := p.login(gt.Backend())
		c.do("SUBSCRIBE a", "*[subscribe a :1]")
		if _, err := p.Publish("a", []byte("last")); err != nil {
			t.Fatal(err)
		}
		p.Shutdown(context.Background())
		c.expect("*[message a last]")
		c.expectEnd()

		late := listen(t)
		if err := p.ServeRESP(late); err != nil || !errors.Is(late.Close(), net.ErrClosed) {
			t.Fatalf("after a shutdown ServeRESP returned %v, or left its listener open", err)
		}
	})
}

// A starved listener lacks descriptors at first.
type starved struct {
	net.Listener
	failures int
}

func (l *starved) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, &net.OpError{Op: "accept", Err: syscall.EMFILE}
	}
	return l.Listener.Accept()
}

func TestAcceptingOutlastsATemporaryError(t *testing.T) {
	t.Parallel()
	server, listener, served := gt.Start(t, gt.Polled, gt.Options()), listen(t), make(chan error, 1)
	go func() { served <- server.ServeRESP(&starved{listener, 3}) }()
	dial(t, listener.Addr().String(), nil).do("PING", "-NOAUTH …")
	listener.Close()
	if err := <-served; !errors.Is(err, net.ErrClosed) {
		t.Fatalf("ServeRESP returned %v", err)
	}
}
