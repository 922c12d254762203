package gateway_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests measure the whole process, so none of them runs beside another.

func onPathsAlone(t *testing.T, change func(*options), test func(*testing.T, *node)) {
	redistest.FreePort(t) // the runtime opens descriptors of its own for the first socket
	for _, path := range []gt.Path{gt.Polled, gt.Portable, gt.TLS} {
		before := openDescriptors(t)
		t.Run(string(path), func(t *testing.T) { test(t, startNode(t, path, change)) })
		gt.Await(t, "the gateway's descriptors to be closed", func() bool { return openDescriptors(t) <= before })
	}
}

func openDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestIdleSocketOwnsNoGoroutine(t *testing.T) {
	for _, path := range []gt.Path{gt.Polled, gt.TLS} {
		t.Run(string(path), func(t *testing.T) { expectNoGoroutines(t, startNode(t, path, heartbeat(0))) })
	}
}

func expectNoGoroutines(t *testing.T, n *node) {
	n.join(gt.Backend()) // by now the gateway's own goroutines all run
	atRest := goleak.IgnoreCurrent()
	var clients []*gt.Client
	for range 10 {
		clients = append(clients, n.join(gt.Backend(), "a"))
	}
	each := func(after string, do func(*gt.Client)) {
		for _, c := range clients {
			do(c)
		}
		time.Sleep(20 * time.Millisecond) // for a goroutine to start, if one is going to
		gt.Await(t, "no goroutine to be left after "+after, func() bool { return goleak.Find(atRest) == nil })
	}
	n.publish("a", "1")
	each("a message", func(c *gt.Client) { c.Expect(`{"data":1}`) })

	n.reload(heartbeat(beat))
	each("a heartbeat", func(c *gt.Client) {
		expectPing(t, c)
		_ = c.Write(gt.Frame(gt.Final|gt.Pong, ""))
	})
	n.reload(heartbeat(0))
	each("a command", (*gt.Client).Quiet)

	ping, pong, command := gt.Frame(gt.Final|gt.Ping, "p"), gt.Frame(gt.Final|gt.Pong, ""), textFrame(`{"type":"ping"}`)
	for name, pieces := range map[string][][]byte{
		"its own ping":         {ping},
		"a ping and a pong":    {slices.Concat(ping, pong)},
		"a pong with data":     {slices.Concat(gt.Frame(gt.Final|gt.Pong, "data"), ping)},
		"a command and a ping": {slices.Concat(command, ping, command, pong)},
		"a pong in two pieces": {slices.Concat(ping, pong[:3]), pong[3:]},
		"fragments":            {slices.Concat(gt.Frame(gt.Text, `{"type":`), ping), gt.Frame(gt.Final|gt.Continuation, `"ping"}`)},
	} {
		each(name, func(c *gt.Client) {
			_ = c.Write(pieces[0])
			expectPong(t, c, "p")
			_ = c.Write(pieces[1:]...)
		})
	}
	each("all of that", (*gt.Client).Quiet)
}

func TestEndingsLeaveNothingBehind(t *testing.T) {
	onPathsAlone(t, keeping, func(t *testing.T, n *node) {
		f := n.feed("a")
		descriptors, goroutines := openDescriptors(t), goleak.IgnoreCurrent()
		endings := []func(*gt.Client){
			(*gt.Client).Reset,
			(*gt.Client).Close,
			func(c *gt.Client) { _ = c.Write(gt.Header(gt.Final|gt.Text, 9000), make([]byte, 5000)); c.Reset() },
			func(c *gt.Client) { _ = c.Write(closeFrame(1000, "")); c.ReadToClose() },
			func(c *gt.Client) { _ = c.Write([]byte("garbage")); c.ReadToClose() },
			func(c *gt.Client) { _ = c.TCP.CloseWrite(); c.ReadToClose(); c.Close() },
		}
		for round := range 4 {
			n.headers = [][]string{nil, {gt.Batch}}[round%2]
			var ending sync.WaitGroup
			now := make(chan struct{})
			for i := range 4 * len(endings) {
				c := n.stall("a")
				c.Send(`[{"type":"psubscribe","pattern":"[a]","interval":%d},{"type":"subscribe","channel":"room","presence":true},
					{"type":"track","channel":"room","state":1,"ttl":60000}]`, i%2*5)
				ending.Go(func() {
					<-now
					endings[i%len(endings)](c)
					c.Close()
				})
			}
			for step := range 20 { // the later the end, the fuller the sockets, until the hard limit comes first
				if step == 5*round {
					close(now)
				}
				f.step()
			}
			ending.Wait()
		}
		gt.Await(t, "descriptors and goroutines to return", func() bool { return openDescriptors(t) <= descriptors && goleak.Find(goroutines) == nil })
		n.AwaitMetric("sluice_subscriptions", 1)
		n.AwaitMetric("sluice_held_bytes", 0)
		if entries := n.get("/api/presence?channel=room").Get("items.#").Int(); entries != 0 {
			t.Errorf("%d presence entries are left", entries)
		}
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// unread returns how many bytes wait in the kernel for the client, or 0 once it is closed.
func unread(c *gt.Client) (bytes int) {
	if raw, err := c.TCP.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	}
	return bytes
}

func TestUnthrottledPublisher(t *testing.T) {
	const hard, frames, perFrame = 16 * mb, 200, 100
	onPathsAlone(t, bufferLimit(hard, 0, 0), func(t *testing.T, n *node) {
		reader, publisher := n.join(gt.Backend(), "a"), n.join(gt.Backend())
		if err := publisher.TCP.SetWriteBuffer(128 * kb); err != nil {
			t.Fatal(err)
		}
		n.stall("a")
		frame := textFrame(arrayOf(perFrame, `{"type":"publish","channel":"a","data":[#,`+padding(4*kb)+`]}`))
		var flood sync.WaitGroup
		defer flood.Wait()
		defer reader.Close()
		flood.Go(func() {
			before := liveHeap()
			for i := 1; i <= frames && publisher.Write(frame) == nil; i++ {
				// A busy machine can pause the reader, which is then truly slow. The gateway's own lag is never waited for.
				for unread(reader) > 32*kb {
					time.Sleep(time.Millisecond)
				}
				if i%40 > 0 {
					continue
				}
				if grown := liveHeap() - before; grown > 2*hard {
					t.Errorf("the heap has grown by %d bytes after a flood of %d", grown, i*len(frame))
				}
			}
		})
		for i := range frames * perFrame {
			opcode, payload, err := reader.ReadFrame() // parsing would make this the slower side
			for opcode == gt.Ping {
				opcode, payload, err = reader.ReadFrame()
			}
			if head := payload[:min(len(payload), 60)]; !bytes.Contains(head, fmt.Appendf(nil, `"data":[%d,`, i%perFrame)) {
				t.Fatalf("message %d: got %q, %v", i, head, err)
			}
		}
		n.expectDrops("hard", 1)
	})
}

func TestBurstThatTheKernelTakesIsNoBacklog(t *testing.T) {
	onPathsAndFormats(t, bufferLimit(8*kb, 0, 0), func(t *testing.T, n *node) {
		reader := n.join(gt.Backend(), "a")
		n.call("POST /api/publish", gt.Backend(), arrayOf(100, `{"channel":"a","data":[#,`+padding(400)+`]}`), http.StatusOK, "")
		for i := range 100 {
			expectNumbers(t, i, reader.Next())
		}
	})
}
