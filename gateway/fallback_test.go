//go:build unix

package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// A poster is a client without WebSockets, whose POSTs go to its nodes in turn.
type poster struct {
	t       *testing.T
	nodes   []*node
	body    io.Closer
	lines   *bufio.Reader
	handle  string
	count   int
	pending []gjson.Result
}

func openPoster(t *testing.T, client *http.Client, url string, nodes ...*node) *poster {
	t.Helper()
	response, err := client.Post(url+"/ws", "", nil)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response, err)
	}
	t.Cleanup(func() { response.Body.Close() })
	p := &poster{t: t, nodes: nodes, body: response.Body, lines: bufio.NewReader(response.Body)}
	p.handle = p.field()
	t.Cleanup(func() {
		for _, n := range nodes {
			if strings.Contains(n.Log(), p.secret()) {
				t.Error("the handle is in the log")
			}
		}
	})
	return p
}

// postVia opens a stream on the node, and posts to the others.
func (n *node) postVia(others ...*node) *poster {
	n.t.Helper()
	return openPoster(n.t, &http.Client{Timeout: gt.Patience}, n.URL, others...)
}

func (p *poster) secret() string { return p.handle[strings.IndexByte(p.handle, '.')+1:] }

func (p *poster) field() string {
	p.t.Helper()
	for {
		line, err := p.lines.ReadString('\n')
		if err != nil {
			p.t.Fatal("the stream ended:", err)
		}
		if text, is := strings.CutPrefix(strings.TrimSpace(line), "data: "); is {
			return text
		}
	}
}

func (p *poster) postAs(number int, data string) int {
	p.t.Helper()
	return p.nodes[number%len(p.nodes)].Do(http.MethodPost, "/ws", "", fmt.Sprintf("%s %d\n%s", p.handle, number, data)).Status
}

// send cuts a line into POSTs. One that finds the session closed is the last.
func (p *poster) send(format string, args ...any) {
	p.t.Helper()
	for rest := fmt.Sprintf(format, args...) + "\n"; rest != ""; {
		size := min(len(rest), 100_000)
		switch status := p.postAs(p.count, rest[:size]); status {
		case http.StatusNoContent:
			p.count, rest = p.count+1, rest[size:]
		case http.StatusNotFound:
			return
		case http.StatusTooManyRequests:
		default:
			p.t.Fatal("a POST got", status)
		}
	}
}

// expect passes over pings and marks, without answering.
func (p *poster) expect(wants ...string) {
	p.t.Helper()
	for _, want := range wants {
		for len(p.pending) == 0 {
			if text := p.field(); text[0] == '[' || text[0] == '{' {
				p.pending = gjson.Parse(text).Array()
			}
		}
		if got := p.pending[0].Raw; !gt.Matches(got, want) {
			p.t.Fatalf("got %.300s, want %.300s", got, want)
		}
		p.pending = p.pending[1:]
	}
}

func (p *poster) expectClose(code int) {
	p.t.Helper()
	p.expect(fmt.Sprintf(`{"type":"close","code":%d}`, code))
}

func (p *poster) join(token, channel string) *poster {
	p.t.Helper()
	p.send(`[{"type":"auth","token":%q,"id":1},{"type":"subscribe","channel":%q,"id":2}]`, token, channel)
	p.expect(`{"type":"ok","id":1}`, `{"type":"ok","id":2}`)
	return p
}

func publishLine(data any) string {
	return fmt.Sprintf(`{"type":"publish","channel":"room","data":%v}`, data)
}

func roomMessage(data any) string { return fmt.Sprintf(`{"type":"message","data":%v}`, data) }

func twoForPosts(t *testing.T, change func(*options)) (redis *redistest.Server, owner, other *node) {
	t.Parallel()
	redis = redistest.Start(t)
	clustered := func(o *options) {
		if o.RedisURL, o.RedisPrefix = redis.URL, "app:"; change != nil {
			change(o)
		}
	}
	return redis, startNode(t, gt.Polled, clustered), startNode(t, gt.Polled, clustered)
}

func wantStatus(t *testing.T, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Fatalf("%s got %d, want %d", what, got, want)
	}
}

func TestPostsRunOnceAndInOrderThroughAnyNode(t *testing.T) {
	_, owner, other := twoForPosts(t, nil)
	p := owner.postVia(other, owner).join(gt.User("alice", "room"), "room")
	for _, number := range []int{1, 1, 0, 3, 3, 2, 2, 4} {
		wantStatus(t, fmt.Sprint("POST ", number), p.postAs(number, publishLine(number)+"\n"), http.StatusNoContent)
	}
	p.expect(roomMessage(1), roomMessage(2), roomMessage(3), roomMessage(4))
	wantStatus(t, "a POST after a hole", p.postAs(7, publishLine(7)), http.StatusNotFound)
	p.expectClose(1002)
	wantStatus(t, "a stale handle", p.postAs(5, publishLine(5)), http.StatusNotFound)
}

func TestPostsOverHTTP2(t *testing.T) {
	n := overHTTP(t, nil)
	server := httptest.NewUnstartedServer(n.Gateway)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	p := openPoster(t, server.Client(), server.URL, n).join(gt.User("alice", "room"), "room")
	p.send("%s\nclose", publishLine(1))
	p.expect(roomMessage(1))
	p.expectClose(1000)
}

func TestPostsHaveTheLimitsOfFrames(t *testing.T) {
	const limit, ping = 1 << 20, `{"type":"ping","id":3}`
	_, owner, other := twoForPosts(t, nil)
	frame := func(size int) string { return ping + strings.Repeat(" ", size-len(ping)) }
	for _, size := range []int{64 << 10, limit} {
		p := owner.postVia(other)
		if size == limit {
			p.join(gt.User("alice", "room"), "room")
		}
		p.send("%s", frame(size))
		p.expect(`{"type":"ok","id":3}`)
		p.send("%s", frame(size+1))
		p.expectClose(1009)
	}

	p := owner.postVia(other)
	wantStatus(t, "a large body", p.postAs(0, frame(128<<10)), http.StatusRequestEntityTooLarge)
	p.send("not JSON")
	p.expect(coded("bad_request"))
	p.send("\"\xff\"")
	p.expectClose(1007)

	p = owner.postVia(other)
	wantStatus(t, "half a frame", p.postAs(0, frame(60_000)), http.StatusNoContent)
	gt.Await(t, "half a frame to be counted", func() bool { return owner.Metric("sluice_held_bytes") >= 60_000 })
}

// stall begins a large POST that never ends, and returns how much more the node then holds.
func (p *poster) stall(n *node) (held int) {
	p.t.Helper()
	before := n.Metric("sluice_held_bytes")
	conn, err := net.Dial("tcp", n.Addr)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /ws HTTP/1.1\r\nHost: %s\r\nContent-Length: 100000\r\n\r\n%s %d\n%3000s", n.Addr, p.handle, p.count, "")
	gt.Await(p.t, "the body to be counted", func() bool {
		held = int(n.Metric("sluice_held_bytes") - before)
		return held >= 3000
	})
	return held
}

func TestAStalledPostHoldsLittle(t *testing.T) {
	n := overHTTP(t, nil)
	if held := n.postVia(n).stall(n); held > 32<<10 {
		t.Errorf("3000 bytes without a token hold %d", held)
	}
}

func TestAStalledPostYieldsToItsRepeat(t *testing.T) {
	n := overHTTP(t, nil)
	p := n.postVia(n)
	p.stall(n)
	line := fmt.Sprintf("%3000s\n", `{"type":"ping","id":3}`)
	gt.Await(t, "the repeat to be taken", func() bool { return p.postAs(0, line) == http.StatusNoContent })
	p.expect(`{"type":"ok","id":3}`)
}

func TestPostersAreClosedAsSocketsAre(t *testing.T) {
	_, owner, other := twoForPosts(t, nil)
	answering := owner.postVia(other)
	owner.reload(func(o *options) { o.AuthTimeout, o.Heartbeat = 3*beat, beat })
	for text := answering.field(); !gt.Matches(text, `{"code":4001}`); text = answering.field() {
		answering.send("%s", text)
	}
	owner.reload(func(o *options) { o.AuthTimeout, o.Heartbeat = 0, 0 })

	owner.postVia(other).join(gt.User("silent", "room"), "room")
	owner.reload(heartbeat(50 * time.Millisecond))
	owner.AwaitMetric(`sluice_closes_total{reason="heartbeat"}`, 1)
	owner.reload(heartbeat(0))

	revoked := owner.postVia(other).join(gt.User("alice", "room"), "room")
	other.call("POST /api/revoke", gt.Admin(), `{"sub":"alice"}`, http.StatusOK, "")
	revoked.expectClose(4003)

	owner.postVia(other).body.Close()
	owner.AwaitMetric(`sluice_closes_total{reason="lost"}`, 1)
}

func TestAPosterThatDoesNotReadIsDropped(t *testing.T) {
	n := overHTTP(t, func(o *options) { o.ClientOutputBufferLimit.Hard = 2 << 20 })
	n.postVia(n).join(gt.User("alice", "room"), "room")
	gt.Await(t, "the drop", func() bool { return n.publish("room", "%s", padding(500_000)) == 0 })
	n.AwaitMetric(`sluice_closes_total{reason="slow_hard"}`, 1)
}

func TestAGuessedHandleHurtsNobody(t *testing.T) {
	redis, owner, other := twoForPosts(t, nil)
	p := owner.postVia(other).join(gt.User("alice", "room"), "room")
	nodeID, zeros := strings.TrimSuffix(p.handle, p.secret()), strings.Repeat("0", 32)
	input := func() int {
		_, rest, _ := strings.Cut(redis.CLI("INFO", "stats"), "total_net_input_bytes:")
		return int(gjson.Parse(rest).Int())
	}
	before := input()
	for _, n := range []*node{owner, other} {
		for _, data := range []string{"close\n", padding(120_000)} {
			n.call("POST /ws", "", nodeID+zeros+" 1\n"+data, http.StatusNotFound, coded("not_found"))
			n.call("POST /ws", "", "NOBODY."+zeros+" 1\n"+data, http.StatusFailedDependency, coded("unavailable"))
			n.call("POST /ws", "", p.handle+" -1\n"+data, http.StatusBadRequest, coded("bad_request"))
		}
	}
	if passed := input() - before; passed >= 120_000 {
		t.Errorf("%d bytes went to Redis", passed)
	}
	p.send("%s", publishLine(1))
	p.expect(roomMessage(1))
}

func TestRedisSeesNoTokenAndNoHandle(t *testing.T) {
	redis, owner, other := twoForPosts(t, nil)
	redis.CLI("CONFIG", "SET", "slowlog-log-slower-than", "0")
	monitor, subscriber := dialRedisPeer(t, redis), dialRedisPeer(t, redis)
	monitor.send("MONITOR")
	monitor.read()
	subscriber.send("PSUBSCRIBE", "*")
	subscriber.read()
	everything := other.Login(gt.Admin())
	everything.OK(`"type":"psubscribe","pattern":"*"`)

	p := owner.postVia(other).join(gt.User("alice", "room"), "room")
	slowLog := redis.CLI("SLOWLOG", "GET", "128")
	p.send("%s", publishLine(`"the-end"`))
	everything.Expect(`{"channel":"room"}`)
	readToTheEnd := func(peer *redisPeer) (text string) {
		for !strings.Contains(text, "the-end") {
			line, err := peer.reader.ReadString('\n')
			if text += line; err != nil {
				t.Fatal(err)
			}
		}
		return text
	}
	for name, text := range map[string]string{"MONITOR": readToTheEnd(monitor), "PSUBSCRIBE": readToTheEnd(subscriber), "SLOWLOG": slowLog} {
		if !strings.Contains(text, " post ") || strings.Contains(text, tokenStart) || strings.Contains(text, p.secret()) || strings.Contains(text, "auth") {
			t.Errorf("%s shows no POST, or shows a secret: %q", name, text)
		}
	}
}

func TestAPosterRidesOutARestartOfRedis(t *testing.T) {
	redis, owner, other := twoForPosts(t, nil)
	p := owner.postVia(owner, other).join(gt.User("alice", "room"), "room")
	redis.Kill()
	const ping = `{"type":"ping","id":3}` + "\n"
	wantStatus(t, "a POST that must be passed on", p.postAs(1, ping), http.StatusFailedDependency)
	redis.Restart()
	p.expect(`{"type":"gap"}`)
	gt.Await(t, "the POST to be taken", func() bool { return p.postAs(1, ping) == http.StatusNoContent })
	p.expect(`{"type":"ok","id":3}`)
}

// However a frame is cut into POSTs, it runs as a whole.
func FuzzCutsBetweenPosts(f *testing.F) {
	f.Add([]byte{0, 1, 9, 200}, "ping\n7\n\n256\n{")
	f.Fuzz(func(t *testing.T, cuts []byte, before string) {
		if len(cuts) > 16 || len(before) > 1000 || !utf8.ValidString(before) || strings.Contains(before, "close") || strings.Contains(before, "type") {
			return // which may end the session by right
		}
		n := startNode(t, gt.Polled, nil)
		p, rest := n.postVia(n), before+"\n"+`{"type":"ping","id":987654321,"note":"é€"}`+"\n"
		for number, cut := range append(slices.Clip(cuts), 0) {
			size := min(int(cut), len(rest))
			if number == len(cuts) {
				size = len(rest)
			}
			wantStatus(t, "a POST", p.postAs(number, rest[:size]), http.StatusNoContent)
			rest = rest[size:]
		}
		for !strings.Contains(p.field(), `{"type":"ok","id":987654321}`) {
		}
	})
}
