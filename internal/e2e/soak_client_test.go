//go:build soak && unix

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/gatewaytest"
)

// A soakClient is one user, who has one session after another, each in a role that chance picks.
type soakClient struct {
	*soak
	name   string
	random *rand.Rand

	tcp    *net.TCPConn
	tls    *tls.Conn
	socket *websocket.Conn
}

func newSoakClient(s *soak, id int) *soakClient {
	return &soakClient{soak: s, name: fmt.Sprint("user", id), random: rand.New(rand.NewPCG(1, uint64(id)))}
}

func (c *soakClient) run() {
	for !c.isOver() {
		if err := c.runSession(); err != nil {
			if c.faults.Add(1) <= 10 {
				c.t.Errorf("%s: %v", c.name, err)
			}
			return
		}
		c.sessions.Add(1)
	}
}

func (c *soakClient) isOver() bool {
	select {
	case <-c.over:
		return true
	default:
		return false
	}
}

func (c *soakClient) runSession() error {
	role := c.random.IntN(100)
	if role >= 90 && role < 95 {
		return c.readStream()
	}
	token := gatewaytest.User(c.name, "room.*", "bulk")
	if role >= 95 {
		token = gatewaytest.User(c.name) // so the backend is asked
	}
	if err := c.dial(token); err != nil {
		return err
	}
	defer c.socket.CloseNow() //nolint:errcheck // most roles have closed it
	switch {
	case role < 1 && c.churning.Load():
		return c.stall()
	case role < 10:
		return c.sendGarbage()
	}
	if err := c.read(role < 95); err != nil {
		return err
	}
	if c.random.IntN(2) == 0 {
		return c.tcp.SetLinger(0) // makes the close a reset
	}
	_ = c.socket.Close(websocket.StatusNormalClosure, "") // a busy machine can outlast the library's wait for the answer
	return nil
}

// connect returns a client with one connection.
func (c *soakClient) connect() (*http.Client, error) {
	c.dialing <- struct{}{}
	defer func() { <-c.dialing }()
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: gatewaytest.Patience}, "tcp", c.address, c.trust)
	if err != nil {
		return nil, err
	}
	c.tls, c.tcp = conn, conn.NetConn().(*net.TCPConn)
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	return &http.Client{Transport: &http.Transport{ReadBufferSize: 512, DialTLSContext: dial, ResponseHeaderTimeout: gatewaytest.Patience}}, nil
}

func (c *soakClient) dial(token string) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	options := &websocket.DialOptions{HTTPClient: client, HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}}
	if c.random.IntN(4) == 0 {
		options.CompressionMode = websocket.CompressionNoContextTakeover
	}
	c.socket, _, err = websocket.Dial(context.Background(), "wss://"+c.address+"/ws", options) //nolint:bodyclose // the library does
	return err
}

func (c *soakClient) send(format string, args ...any) error {
	return c.socket.Write(context.Background(), websocket.MessageText, fmt.Appendf(nil, format, args...))
}

// stall asks for more than the limits allow, and reads none of it.
func (c *soakClient) stall() error {
	if err := c.send(`{"type":"subscribe","channel":"bulk"}`); err != nil {
		return err
	}
	select {
	case <-time.After(time.Duration(1+c.random.IntN(15)) * time.Second):
	case <-c.over:
	}
	return nil
}

// sendGarbage sends random bytes, as a command and then as frames or as records, and waits for the gateway to hang up.
func (c *soakClient) sendGarbage() error {
	garbage := make([]byte, 1+c.random.IntN(2000))
	for i := range garbage {
		garbage[i] = byte(c.random.Uint32())
	}
	if err := c.send(`{"type":"subscribe",%+q`, garbage); err != nil {
		return err
	}
	_, _ = []net.Conn{c.tls, c.tcp}[c.random.IntN(2)].Write(garbage) // the gateway may hang up at any byte
	_ = c.tcp.CloseWrite()
	_ = c.tcp.SetReadDeadline(time.Now().Add(gatewaytest.Patience))
	_, err := io.Copy(io.Discard, c.tcp)
	if failure, is := err.(net.Error); is && failure.Timeout() { //nolint:errorlint // net's errors all have Timeout
		return fmt.Errorf("after garbage: %w", err)
	}
	return nil
}

func (c *soakClient) read(hasGrants bool) error {
	channel, skips := c.random.IntN(soakChannels), false
	command := `{"id":1,"type":"subscribe","channel":"room.%d.news"}`
	switch kind := c.random.IntN(10); {
	case !hasGrants:
	case kind == 0:
		command = `{"id":1,"type":"psubscribe","pattern":"room.%d.*"}`
	case kind == 1:
		command = `[{"type":"track","channel":"room.%[1]d.here","state":1},{"id":1,"type":"subscribe","channel":"room.%[1]d.news"},
			{"type":"subscribe","channel":"room.%[1]d.here","presence":{"limit":3}}]`
	case kind == 2:
		command = `{"id":1,"type":"subscribe","channel":"room.%d.news","history":5}`
	case kind == 3:
		command, skips = `{"id":1,"type":"subscribe","channel":"room.%d.news","latest":true}`, true
	}
	if err := c.send(command, channel); err != nil {
		return err
	}
	return c.follow(channel, skips, func() ([]byte, error) {
		_, frame, err := c.socket.Read(context.Background())
		return frame, err
	})
}

func (c *soakClient) readStream() error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	defer c.tcp.Close()
	channel := c.random.IntN(soakChannels)
	request, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("https://%s/sse?channel=room.%d.news", c.address, channel), nil) // the URL is valid
	request.Header.Set("Authorization", "Bearer "+gatewaytest.User(c.name, "room.*"))
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		time.Sleep(time.Second)
		return nil
	}
	lines := bufio.NewReaderSize(response.Body, 512)
	return c.follow(channel, false, func() ([]byte, error) {
		for {
			line, err := lines.ReadBytes('\n')
			if event, isData := bytes.CutPrefix(line, []byte("data: ")); isData || err != nil {
				c.streamed.Add(1)
				return event, err
			}
		}
	})
}

// follow reads a channel for up to a minute. Each round must follow the last, unless a gap came between or the reader skips.
func (c *soakClient) follow(channel int, skips bool, next func() ([]byte, error)) error {
	stay := time.Duration(c.random.Int64N(int64(time.Minute)))
	var last, atMost int64 // the last round seen, and the furthest that the next may be
	var leaveAt time.Time
	for {
		_ = c.tcp.SetReadDeadline(time.Now().Add(2 * gatewaytest.Patience)) // on a closed connection the read fails too
		frame, err := next()
		if err != nil {
			return fmt.Errorf("a healthy reader, after round %d: %w", last, err)
		}
		switch event := gjson.ParseBytes(frame); event.Get("type").Str {
		case "ok":
			atMost = c.round.Load() + 1
		case "gap":
			c.gaps.Add(1)
			atMost = c.round.Load() + 1
		case "presence":
		case "message", "pmessage":
			round := event.Get("data.round").Int()
			if event.Get("age").Exists() { // a new opening goes back, and the live ones may begin anywhere up to the present
				c.stored.Add(1)
				last = 0
				continue
			}
			if round > atMost && !skips || round < last || round == last && !event.Get("data.again").Bool() ||
				event.Get("channel").Str != fmt.Sprintf("room.%d.news", channel) {
				return fmt.Errorf("in channel %d after round %d, and due for round %d at most, got %s", channel, last, atMost, frame)
			}
			c.messages.Add(1)
			last, atMost = round, round+1
			if leaveAt.IsZero() && c.churning.Load() {
				leaveAt = time.Now().Add(stay)
			}
			if c.isOver() || !leaveAt.IsZero() && time.Now().After(leaveAt) {
				return nil
			}
		default:
			if event.Get("code").Str != "unavailable" {
				return fmt.Errorf("got %s", frame)
			}
			if event.Get("id").Exists() || event.Get("type").Str == "unsubscribed" {
				time.Sleep(time.Second)
				return nil
			}
		}
	}
}
