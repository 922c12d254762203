package gateway_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/gateway"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

const (
	extensions = "Sec-WebSocket-Extensions"
	apart      = extensions + ": permessage-deflate; server_no_context_takeover"
)

// compressing compresses the channels z.*, apart from z.secret, and keeps those of z.kept.*.
func compressing(o *options) {
	o.Channels = []gateway.Rule{{Match: "z.secret"}, {Match: "z.kept.*", Keep: 1000, Compress: true}, {Match: "z.*", Compress: true}}
}

func (n *node) joinDeflated(token string, channels ...string) *gt.Client {
	n.t.Helper()
	c := n.Login(token, append([]string{gt.Deflate}, n.headers...)...)
	for _, channel := range channels {
		c.OK(`"type":"subscribe","channel":%q`, channel)
	}
	return c
}

func (n *node) extensionsFor(path string, offers ...string) string {
	n.t.Helper()
	socket := n.Connect()
	defer socket.Close()
	var headers []string
	for _, offer := range offers {
		headers = append(headers, extensions+": "+offer)
	}
	if err := socket.Write([]byte(strings.Replace(string(n.Handshake(headers...)), "/ws", path, 1))); err != nil {
		n.t.Fatal(err)
	}
	response := socket.ReadResponse()
	if response.Status != http.StatusSwitchingProtocols {
		n.t.Fatalf("%q: got %d %s", offers, response.Status, response.Body)
	}
	return response.Header.Get(extensions)
}

// noise returns a JSON string that shrinks by a quarter at most.
func noise(size int) string {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	text := make([]byte, size)
	for i := range text {
		text[i] = letters[rand.IntN(len(letters))]
	}
	return `"` + string(text) + `"`
}

func TestTheFirstAcceptableOfferIsTaken(t *testing.T) {
	n := overHTTP(t, compressing)
	const name, usual = "permessage-deflate", "permessage-deflate; client_no_context_takeover"
	for offers, want := range map[string]string{
		name:                                    usual,
		name + "; client_max_window_bits":       usual,
		name + `;client_max_window_bits = "10"`: usual,
		name + "; client_no_context_takeover":   usual,
		name + "; server_max_window_bits=15":    usual + "; server_max_window_bits=15",

		"PerMessage-Deflate; SERVER_no_context_takeover":                          usual + "; server_no_context_takeover",
		name + "; server_max_window_bits=10, " + name:                             usual,
		"x-webkit-deflate-frame\n" + name + "; server_max_window_bits=9\n" + name: usual,

		"x-webkit-deflate-frame":                                  "",
		name + ";":                                                "",
		name + "; server_max_window_bits=14":                      "",
		name + "; server_max_window_bits":                         "",
		name + "; client_max_window_bits=7":                       "",
		name + "; client_max_window_bits=16":                      "",
		name + "; client_max_window_bits=09":                      "",
		name + "; client_no_context_takeover=1":                   "",
		name + "; client_max_window_bits; client_max_window_bits": "",
		name + "; unknown":                                        "",
	} {
		if got := n.extensionsFor("/ws", strings.Split(offers, "\n")...); got != want {
			t.Errorf("%q: got %q, want %q", offers, got, want)
		}
	}
	if got := n.extensionsFor("/ws?compress=false", name); got != "" {
		t.Errorf("a client that declines got %q", got)
	}
}

func TestAReloadTurnsCompressionOnAndOff(t *testing.T) {
	n := overHTTP(t, nil)
	if got := n.extensionsFor("/ws", "permessage-deflate"); got != "" {
		t.Errorf("no rule compresses, yet the answer is %q", got)
	}
	expect := func(c *gt.Client, deflated bool) {
		t.Helper()
		if c.Expect(`{"data":` + padding(2000) + `}`); c.LastDeflated != deflated {
			t.Errorf("compressed: got %v, want %v", c.LastDeflated, deflated)
		}
	}
	before := n.joinDeflated(gt.Backend(), "z.1")
	n.reload(compressing)
	after := n.joinDeflated(gt.Backend(), "z.1")
	n.publish("z.1", "%s", padding(2000))
	expect(before, false)
	expect(after, true)
	n.reload(func(o *options) { o.Channels = nil })
	n.publish("z.1", "%s", padding(2000))
	expect(after, false)
}

func TestTheLibrarysClientReadsAndWritesCompressed(t *testing.T) {
	n := overHTTP(t, compressing)
	for _, mode := range []websocket.CompressionMode{websocket.CompressionContextTakeover, websocket.CompressionNoContextTakeover} {
		for _, subprotocols := range [][]string{nil, {"sluice.batch"}} {
			ctx, cancel := context.WithTimeout(t.Context(), gt.Patience)
			defer cancel()
			conn, response, err := websocket.Dial(ctx, n.URL+"/ws", &websocket.DialOptions{ //nolint:bodyclose // the library has
				CompressionMode: mode, CompressionThreshold: 1, Subprotocols: subprotocols, HTTPHeader: http.Header{"Authorization": {"Bearer " + gt.Backend()}}})
			if err != nil || response.Header.Get(extensions) == "" {
				t.Fatalf("want a compressed connection: %v", err)
			}
			defer conn.CloseNow() //nolint:errcheck // the test is over
			conn.SetReadLimit(-1)
			var want []string
			commands := []string{`{"type":"psubscribe","pattern":"*"}`}
			for i := range 300 {
				want = append(want, fmt.Sprintf(`[%d,%s]`, i, padding([]int{10, 10, 10, 400, 10, 10, 20_000}[i%7])))
				commands = append(commands, fmt.Sprintf(`{"type":"publish","channel":%q,"data":%s}`, []string{"z.1", "plain"}[i%20/19], want[i]))
			}
			for _, command := range commands {
				if err := conn.Write(ctx, websocket.MessageText, []byte(command)); err != nil {
					t.Fatal(err)
				}
			}
			for len(want) > 0 {
				_, frame, err := conn.Read(ctx)
				if err != nil {
					t.Fatal(err)
				}
				for _, event := range gjson.ParseBytes(frame).Array() {
					if got := event.Get("data").Raw; event.Get("type").Str != "ok" {
						if got != want[0] {
							t.Fatalf("got %.100s, want %.100s", event.Raw, want[0])
						}
						want = want[1:]
					}
				}
			}
		}
	}
}

// Each reader gets one publisher's messages in order and byte for byte, and only those of compressed channels compressed.
func TestCompressedAndOtherOutputKeepTheirOrder(t *testing.T) {
	channels := []string{"z.1", "z.2", "z.kept.1", "z.secret", "plain"}
	onPaths(t, compressing, func(t *testing.T, n *node) {
		rapid.Check(t, func(r *rapid.T) {
			var readers []*gt.Client
			for _, headers := range [][]string{{gt.Deflate, gt.Batch}, {gt.Deflate, gt.Batch}, {gt.Deflate}, {apart}, {gt.Batch}} {
				c := n.Login(gt.Backend(), headers...)
				defer c.Close()
				c.Narrow() // it reads only at the end, so it stalls after a large payload
				c.OK(`"type":"psubscribe","pattern":"*"`)
				readers = append(readers, c)
			}
			var sent []string
			replies := map[*gt.Client]int{}
			for range rapid.IntRange(1, 20).Draw(r, "steps") {
				c := readers[rapid.IntRange(0, len(readers)-1).Draw(r, "reader")]
				switch step := rapid.IntRange(0, 9).Draw(r, "step"); step {
				case 0:
					c.Send(`{"type":"ping","id":1}`)
					replies[c]++
				case 1: // which opens a slot
					c.Send(`{"type":"subscribe","channel":"z.kept.none","id":1,"latest":true}`)
					replies[c]++
				case 2:
					_ = c.Write(gt.Frame(gt.Final|gt.Ping, "hello")) // a failure shows below
				default:
					channel := rapid.SampledFrom(channels).Draw(r, "channel")
					size := rapid.SampledFrom([]int{2, 2, 2, 40, 40, 300, 300, 1500, 9000, 150_000}).Draw(r, "size")
					for range min(rapid.IntRange(1, 40).Draw(r, "count"), 1+9000/size) {
						data := fmt.Sprintf("[%d,%s]", len(sent), []func(int) string{padding, noise}[step%2](size))
						n.publish(channel, "%s", data)
						sent = append(sent, channel+data)
					}
				}
			}
			for i, c := range readers {
				for got := 0; got < len(sent) || replies[c] > 0; {
					event := c.Next()
					channel := event.Get("channel").Str
					if c.LastDeflated && (!strings.HasPrefix(channel, "z.") || channel == "z.secret") {
						r.Fatalf("reader %d got %.100s compressed", i, event.Raw)
					}
					if event.Get("type").Str == "ok" {
						replies[c]--
					} else if got++; got > len(sent) || channel+event.Get("data").Raw != sent[got-1] {
						r.Fatalf("reader %d got %.100s as message %d", i, event.Raw, got-1)
					}
				}
			}
		})
	})
}

func TestConcurrentPublishersAndJoinersSeeEachChannelInOrder(t *testing.T) {
	onPathsAndFormats(t, compressing, func(t *testing.T, n *node) {
		const publishers, count = 4, 900
		var running sync.WaitGroup
		defer running.Wait()
		readers := []*gt.Client{n.joinDeflated(gt.Backend())}
		readers[0].OK(`"type":"psubscribe","pattern":"z.*"`)
		for p := range publishers {
			running.Go(func() {
				for i := 1; i <= count; i++ {
					_, _ = n.Publish(fmt.Sprint("z.kept.", p), fmt.Append(nil, i)) // a failure shows as a missing value
				}
			})
		}
		for _, option := range []string{`"latest":true`, `"interval":20`, `"snapshot":true`} {
			c := n.joinDeflated(gt.Backend())
			c.OK(`"type":"psubscribe","pattern":"z.*",%s`, option)
			readers = append(readers, c)
		}
		for i, c := range readers {
			for last, ended := map[string]int64{}, 0; ended < publishers; {
				event := c.Next()
				channel, value := event.Get("channel").Str, event.Get("data").Int()
				if value < last[channel] || i == 0 && value != last[channel]+1 {
					t.Fatalf("reader %d got %s after %d", i, event.Raw, last[channel])
				}
				if value == count && last[channel] < count {
					ended++
				}
				last[channel] = value
			}
		}
	})
}

// sentFor returns the bytes that the gateway writes while a client gets so many events.
func (n *node) sentFor(c *gt.Client, events int, cause func()) int {
	n.t.Helper()
	before := c.Received
	cause()
	for range events {
		c.Next()
	}
	return c.Received - before
}

func TestOpeningPagesAreCompressed(t *testing.T) {
	onPathsAndFormats(t, compressing, func(t *testing.T, n *node) {
		const count = 900
		first := n.join(gt.Backend())
		cursor := first.OK(`"type":"subscribe","channel":"z.kept.log"`).Get("cursor").Str
		first.Close()
		for i := range count {
			n.publish(fmt.Sprint("z.kept.value.", i), "%d", i)
			n.publish("z.kept.log", "[%d,%s]", i, padding(400))
		}
		for _, command := range []string{`"type":"psubscribe","pattern":"z.kept.value.*","latest":true`, `"type":"subscribe","channel":"z.kept.log","since":"` + cursor + `"`} {
			var sizes [2]int
			for i, c := range []*gt.Client{n.join(gt.Backend()), n.joinDeflated(gt.Backend())} {
				sizes[i] = n.sentFor(c, count, func() { c.OK("%s", command) })
				c.Quiet()
			}
			if 4*sizes[1] > sizes[0] {
				t.Errorf("%s: %d bytes compressed, and %d plain", command, sizes[1], sizes[0])
			}
		}
	})
}

// tick publishes a value of 2,000 series in one request.
func (n *node) tick(value func() any) {
	n.t.Helper()
	items := make([]string, 2000)
	for i := range items {
		items[i] = fmt.Sprintf(`{"channel":"z.kept.host%03d.%s","data":%v}`, i/4, []string{"cpu", "memory", "disk", "network"}[i%4], value())
	}
	n.call("POST /api/publish", gt.Backend(), "["+strings.Join(items, ",")+"]", http.StatusOK, "")
}

// The ratios leave room for a busy machine, where a tick is spread over more rounds.
func TestADashboardTakesAFractionOfTheBytes(t *testing.T) {
	for _, c := range []struct {
		name, option string
		headers      []string
		ratio        int
	}{
		{"plain", `"latest":false`, []string{gt.Batch}, 8}, {"latest", `"latest":true`, []string{gt.Batch}, 8},
		{"interval", `"interval":500`, []string{gt.Batch}, 8}, {"single events", `"latest":false`, nil, 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := overHTTP(t, compressing)
			n.headers = c.headers
			plain, compressed := n.join(gt.Backend()), n.joinDeflated(gt.Backend())
			plain.OK(`"type":"psubscribe","pattern":"z.kept.*",%s`, c.option)
			compressed.OK(`"type":"psubscribe","pattern":"z.kept.*",%s`, c.option)
			compressed.Quiet() // the empty snapshot is over
			size := n.sentFor(compressed, 2000, func() { n.tick(func() any { return float64(rand.IntN(1000)) / 10 }) })
			if plainSize := n.sentFor(plain, 2000, func() {}); c.ratio*size > plainSize {
				t.Errorf("%d bytes compressed, and %d plain", size, plainSize)
			}
		})
	}
}

func TestAViewerThatIsBehindSkipsAheadAndStaysCompressed(t *testing.T) {
	n := overHTTP(t, compressing)
	const ticks = 30
	c := n.Login(gt.Backend(), gt.Deflate, gt.Batch)
	c.OK(`"type":"psubscribe","pattern":"z.*","latest":true`)
	c.Quiet() // so the first mark has been answered
	for tick := 1; tick <= ticks; tick++ {
		n.tick(func() any { return tick })
	}
	events := 0
	for last, ended := map[string]int64{}, 0; ended < 2000; events++ {
		event := c.Next()
		channel, value := event.Get("channel").Str, event.Get("data").Int()
		if value <= last[channel] {
			t.Fatalf("got %s after %d", event.Raw, last[channel])
		}
		if last[channel] = value; value == ticks {
			ended++
		}
	}
	if events > 2000*ticks*2/3 || c.Received > 20*events {
		t.Errorf("got %d of %d values, in %d bytes", events, 2000*ticks, c.Received)
	}
}

func TestTheLimitsCountCompressedBytes(t *testing.T) {
	onPathsAndFormats(t, func(o *options) {
		compressing(o)
		o.ClientOutputBufferLimit = gateway.BufferLimit{Hard: 2 << 20}
	}, func(t *testing.T, n *node) {
		plain, stalled, pacer := n.join(gt.Backend(), "z.1"), n.joinDeflated(gt.Backend(), "z.1"), n.joinDeflated(gt.Backend(), "z.1")
		plain.Narrow()
		stalled.Narrow()
		send := func(data string) {
			n.publish("z.1", "%s", data)
			pacer.Next()
		}
		for range 8 {
			send(noise(100_000))
		}
		for range 100 {
			send(padding(100_000))
		}
		n.AwaitMetric(`sluice_closes_total{reason="slow_hard"}`, 1)
		for range 108 {
			stalled.Expect(`{"type":"message"}`)
		}
		for range 60 {
			send(noise(100_000))
		}
		n.AwaitMetric(`sluice_closes_total{reason="slow_hard"}`, 2)
	})
}

func TestLargeIsSaidOfTheBytesThatCome(t *testing.T) {
	n := overHTTP(t, compressing)
	c := n.Login(gt.Backend(), gt.Deflate, gt.Batch)
	c.Send(`[{"type":"ping","client":"one"},{"type":"subscribe","channel":"z.1","id":1}]`)
	c.Expect(`{"type":"limits"}`, `{"type":"ok"}`)
	n.publish("z.1", "%s", padding(500_000))
	c.Expect(`{"type":"message"}`)
	n.publish("z.1", "%s", noise(500_000))
	said := int(c.Expect(`{"type":"large"}`).Get("bytes").Int())
	if c.Expect(`{"type":"message"}`); !c.LastDeflated || said < c.LastSize || said > c.LastSize+10 {
		t.Errorf("large said %d, and %d bytes came", said, c.LastSize)
	}
}

func TestCompressedInputIsRead(t *testing.T) {
	onPaths(t, compressing, func(t *testing.T, n *node) {
		const first, ping = gt.Deflated | gt.Text, `{"type":"ping","id":1}`
		c, payload := n.joinDeflated(gt.Backend()), gt.Compress(ping)
		whole, control := gt.Frame(gt.Final|first, payload), gt.Frame(gt.Final|gt.Ping, "")
		for _, frames := range [][][]byte{
			{whole},
			{control, whole},
			{control, control, gt.Frame(gt.Final|gt.Text, ping)},
			{gt.Frame(first, payload[:5]), control, gt.Frame(gt.Continuation, ""), gt.Frame(gt.Final|gt.Continuation, payload[5:])},
			{gt.Frame(gt.Final|first, "\x01\x16\x00\xe9\xff"+ping+"\x00")}, // in a final block
		} {
			if err := c.Write(append(frames, frames...)...); err != nil {
				t.Fatal(err)
			}
			c.Expect(`{"type":"ok","id":1}`, `{"type":"ok","id":1}`)
		}
		limit := int(n.options.MaxMessageSize)
		_ = c.Write(gt.Frame(gt.Final|first, gt.Compress(ping+strings.Repeat(" ", limit-len(ping)))))
		c.Expect(`{"type":"ok","id":1}`)
	})
}

func TestBadCompressedInputHurtsOnlyItsSender(t *testing.T) {
	onPaths(t, compressing, func(t *testing.T, n *node) {
		const first = gt.Final | gt.Deflated | gt.Text
		bystander, limit := n.joinDeflated(gt.Backend()), int(n.options.MaxMessageSize)
		ping := gt.Compress(`{"type":"ping","id":1}`)
		for name, bad := range map[string]struct {
			client *gt.Client
			frames []byte
			code   int
		}{
			"a bomb":             {n.joinDeflated(gt.User("a", "*")), gt.Frame(first, gt.Compress(strings.Repeat(" ", 20*limit))), 1009},
			"one byte too many":  {n.joinDeflated(gt.User("b", "*")), gt.Frame(first, gt.Compress(strings.Repeat(" ", limit+1))), 1009},
			"a bomb before auth": {n.Dial(gt.Deflate), gt.Frame(first, gt.Compress(strings.Repeat(" ", 70_000))), 1009},
			"empty blocks":       {n.joinDeflated(gt.User("c", "*")), gt.Frame(first, strings.Repeat("\x00\x00\x00\xff\xff", limit/4)), 1009},
			"garbage":            {n.joinDeflated(gt.Backend()), gt.Frame(first, "\xff\xff\xff"), 1007},
			"half a message":     {n.joinDeflated(gt.Backend()), gt.Frame(first, "\x00\xff\x00\x00\xffhalf"), 1007},
			"after a last block": {n.joinDeflated(gt.Backend()), gt.Frame(first, "\x01\x00\x00\xff\xff"+ping), 1007},
			"not UTF-8":          {n.joinDeflated(gt.Backend()), gt.Frame(first, gt.Compress("\"\xff\"")), 1007},
			"binary":             {n.joinDeflated(gt.Backend()), gt.Frame(gt.Final|gt.Deflated|gt.Binary, ping), 1003},
			"a marked ping":      {n.joinDeflated(gt.Backend()), gt.Frame(gt.Final|gt.Deflated|gt.Ping, ""), 1002},
			"a marked sequel":    {n.joinDeflated(gt.Backend()), append(gt.Frame(gt.Deflated|gt.Text, ""), gt.Frame(gt.Final|gt.Deflated, ping)...), 1002},
			"without an offer":   {n.join(gt.Backend()), gt.Frame(first, ping), 1002},
		} {
			_ = bad.client.Write(bad.frames) // the gateway may close first
			if _, code := bad.client.ReadToClose(); code != bad.code {
				t.Errorf("%s: closed with %d, want %d", name, code, bad.code)
			}
			_ = bystander.Write(gt.Frame(first, ping))
			bystander.Expect(`{"type":"ok","id":1}`)
		}
	})
}
