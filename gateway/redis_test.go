//go:build unix

package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// A redisPeer speaks just enough RESP2 to be compared with a WebSocket.
type redisPeer struct {
	t      *testing.T
	conn   *net.TCPConn
	reader *bufio.Reader
}

func dialRedisPeer(t *testing.T, server *redistest.Server) *redisPeer {
	conn, err := net.Dial("tcp", server.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return &redisPeer{t, conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (p *redisPeer) send(words ...string) {
	command := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(word), word)
	}
	_ = p.conn.SetDeadline(time.Now().Add(gt.Patience))
	if _, err := p.conn.Write(command); err != nil {
		p.t.Fatal(err)
	}
}

// read returns the next reply as a flat list.
func (p *redisPeer) read() (words []string) {
	line, err := p.reader.ReadString('\n')
	if err != nil || line[0] == '-' {
		p.t.Fatalf("Redis answered %q, %v", line, err)
	}
	text := strings.TrimSpace(line[1:])
	size, _ := strconv.Atoi(text)
	switch {
	case line[0] == '*':
		for range size {
			words = append(words, p.read()...)
		}
		return words
	case line[0] == '$' && size >= 0:
		bulk := make([]byte, size+2)
		if _, err := io.ReadFull(p.reader, bulk); err != nil {
			p.t.Fatal(err)
		}
		text = string(bulk[:size])
	}
	return []string{text}
}

func (p *redisPeer) publish(channel, data string) int {
	p.send("publish", channel, data)
	receivers, _ := strconv.Atoi(p.read()[0])
	return receivers
}

// A transcript is what a subscriber saw. The copies that patterns give of one message come in no set order.
type transcript []string

func (t *transcript) add(line string) {
	*t = append(*t, line)
	message, _, _ := strings.Cut(line, " via ")
	from := len(*t) - 1
	for from > 0 && strings.HasPrefix((*t)[from-1], message+" via ") && message != line {
		from--
	}
	slices.Sort((*t)[from:])
}

// play runs a command on Redis, and returns the messages before its reply, and then its count.
func (p *redisPeer) play(command ...string) (seen transcript) {
	p.send(command...)
	p.send("ping")
	for count := ""; ; {
		switch reply := p.read(); strings.ToLower(reply[0]) {
		case "message":
			seen.add(reply[2] + " on " + reply[1])
		case "pmessage":
			seen.add(reply[3] + " on " + reply[2] + " via " + reply[1])
		case "pong":
			return append(seen, count)
		default:
			count = reply[2]
		}
	}
}

func playOnSluice(c *gt.Client, command ...string) (seen transcript) {
	if len(command) == 1 {
		c.Send(`{"id":1,"type":%q}`, command[0])
	} else {
		c.Send(`{"id":1,"type":%q,%q:%q}`, command[0], map[bool]string{false: "channel", true: "pattern"}[command[0][0] == 'p'], command[1])
	}
	for {
		event := c.Next()
		switch line := event.Get("data").Raw + " on " + event.Get("channel").Str; event.Get("type").Str {
		case "message":
			seen.add(line)
		case "pmessage":
			seen.add(line + " via " + event.Get("pattern").Str)
		default:
			return append(seen, event.Get("count").Raw)
		}
	}
}

func TestRandomScriptsAgreeWithRedis(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		server := redistest.Start(t)
		theirPublisher, ourPublisher := dialRedisPeer(t, server), n.join(gt.Backend())
		ours := []*gt.Client{n.Login(gt.Backend()), n.Login(gt.Backend(), gt.Batch), n.Login(gt.Backend())}
		theirs := []*redisPeer{dialRedisPeer(t, server), dialRedisPeer(t, server), dialRedisPeer(t, server)}
		delivered := 0
		for seed := range uint64(6) {
			random := rand.New(rand.NewPCG(seed, uint64(len(n.Path))))
			name := func(parts ...string) (name string) {
				for range 1 + random.IntN(3) {
					name += parts[random.IntN(len(parts))]
				}
				return name
			}
			channel := func() string { return name("a", "a", "b", ".", "é", "*") }
			both := func(i int, command ...string) {
				got, want := playOnSluice(ours[i], command...), theirs[i].play(command...)
				if delivered += len(want) - 1; !slices.Equal(got, want) {
					t.Fatalf("seed %d, %q:\n got %q\nwant %q", seed, command, got, want)
				}
			}
			patterns := []string{"*"}
			for step := range 400 {
				switch i, dice := random.IntN(len(ours)), random.IntN(40); {
				case dice < 8:
					both(i, "subscribe", channel())
				case dice < 14:
					patterns = append(patterns, name("a", "b", ".", "é", "*", "*", "?", "[ab]", "[^a]", "[b-a]", `\*`, "[", `\`))
					both(i, "psubscribe", patterns[len(patterns)-1])
				case dice < 17:
					both(i, "unsubscribe", channel())
				case dice < 20:
					both(i, "punsubscribe", patterns[random.IntN(len(patterns))])
				case dice < 21:
					both(i, []string{"unsubscribe", "punsubscribe"}[step%2])
				default:
					to := channel()
					got := ourPublisher.OK(`"type":"publish","channel":%q,"data":%d`, to, step).Get("receivers").Int()
					if want := theirPublisher.publish(to, fmt.Sprint(step)); int(got) != want {
						t.Fatalf("seed %d: a publish to %q has %d receivers, want %d", seed, to, got, want)
					}
				}
			}
			for i := range ours {
				both(i, "punsubscribe")
			}
		}
		if delivered < 500 {
			t.Errorf("the scripts compared only %d deliveries", delivered)
		}
	})
}

func TestStalledReadersFareAsInRedis(t *testing.T) {
	// The volumes are far from the limits, since the kernel holds some megabytes more for Redis.
	for _, test := range []struct {
		limit              string
		megabytes          int
		atOnce, eventually int // how many still subscribe
	}{{"2mb 0 0", 10, 0, 0}, {"2mb 0 0", 1, 1, 1}, {"0 2mb 2", 10, 1, 0}, {"0 16mb 0", 10, 1, 1}} {
		t.Run(fmt.Sprint(test.limit, " with ", test.megabytes), func(t *testing.T) {
			onPaths(t, nil, func(t *testing.T, n *node) {
				server := redistest.Start(t, strings.Fields("--client-output-buffer-limit pubsub "+test.limit)...)
				publisher, stalled := dialRedisPeer(t, server), dialRedisPeer(t, server)
				_ = stalled.conn.SetReadBuffer(64 * kb)
				stalled.play("subscribe", "a")
				n.tune("client-output-buffer-limit", test.limit)
				n.stall("a")

				systems := map[string]func(data string) int{
					"Redis":  func(data string) int { return publisher.publish("a", data) },
					"Sluice": func(data string) int { return n.publish("a", "%s", data) },
				}
				for name, publish := range systems {
					start, data := time.Now(), padding(128*kb)
					for range test.megabytes * 8 {
						publish(data)
					}
					// On a busy machine the soft seconds may be over already.
					if got := publish("1"); got > test.atOnce || got < test.atOnce && (test.eventually == 1 || time.Since(start) < 2*time.Second) {
						t.Errorf("%s has %d receivers at once, want %d", name, got, test.atOnce)
					}
				}
				time.Sleep(time.Duration(test.eventually) * 2 * time.Second)
				for name, publish := range systems {
					gt.Await(t, fmt.Sprint(name, " to have ", test.eventually, " receivers"), func() bool { return publish("1") == test.eventually })
				}
			})
		})
	}
}
