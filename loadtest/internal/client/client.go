// Package client is a WebSocket client that is made for load. Unlike a general one, it takes all the frames
// of one read together, and owns no large buffer while it waits.
package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/wire"
)

// loginTimeout bounds the time from dialing to the last reply.
const loginTimeout = 15 * time.Second

var errNoAnswer = fmt.Errorf("no answer within %v", loginTimeout)

type bulkBuffer [128 << 10]byte

var bulkBuffers = sync.Pool{New: func() any { return new(bulkBuffer) }}

// A Conn is read by one goroutine. Any may write whole frames to it, or close it.
type Conn struct {
	net.Conn
	Session string // "" without a token

	tcp    *net.TCPConn
	frames splitter
	events Events
	full   bool // the last read filled its buffer, so the next borrows a large one
	small  [512]byte
}

// A Login is what a new connection asks for.
type Login struct {
	URL      *url.URL // of the WebSocket, with the scheme http or https
	Batch    bool     // the subprotocol sluice.batch
	Token    string
	Commands [][]byte // without ids, and sent after the token
}

// Open connects to a URL's host, and sends nothing.
func Open(ctx context.Context, to *url.URL) (*Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(to.Hostname(), cmp.Or(to.Port(), to.Scheme)))
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: conn, tcp: conn.(*net.TCPConn)}
	if to.Scheme == "https" {
		c.Conn = tls.Client(conn, &tls.Config{ServerName: to.Hostname()})
	}
	return c, nil
}

// Dial returns once the gateway has accepted the token and the commands.
func Dial(ctx context.Context, login Login) (*Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, errNoAnswer)
	defer cancel()
	c, err := Open(ctx, login.URL)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, c.Abort)
	if err = c.upgrade(login); err == nil {
		err = c.logIn(login)
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.Abort()
		return nil, err
	}
	return c, nil
}

// Abort ends the connection with a reset, which frees its port at once.
func (c *Conn) Abort() {
	_ = c.tcp.SetLinger(0) // fails only if it is closed already
	c.tcp.Close()
}

func (c *Conn) upgrade(login Login) error {
	var key [16]byte
	rand.Read(key[:])
	request := fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n",
		login.URL.RequestURI(), login.URL.Host, base64.StdEncoding.EncodeToString(key[:]))
	if login.Batch {
		request = append(request, "Sec-WebSocket-Protocol: sluice.batch\r\n"...)
	}
	if _, err := c.Write(append(request, "\r\n"...)); err != nil {
		return err
	}
	input := bufio.NewReaderSize(c.Conn, 512)
	response, err := http.ReadResponse(input, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return wire.ReadRefusal(response)
	}
	early, _ := input.Peek(input.Buffered()) // a gateway that is full says so at once
	return c.frames.split(early, func([]byte, bool) {})
}

func (c *Conn) logIn(login Login) error {
	const authID, lastID = 1, 2
	var frames []byte
	if login.Token != "" {
		auth, _ := json.Marshal(map[string]any{"type": "auth", "id": authID, "token": login.Token}) // cannot fail
		frames = AppendText(frames, auth)
	}
	for _, command := range login.Commands {
		frames = AppendText(frames, command)
	}
	// Commands are answered in order, so the answer to a ping shows that all before it were accepted.
	if _, err := c.Write(AppendText(frames, fmt.Appendf(nil, `{"type":"ping","id":%d}`, lastID))); err != nil {
		return err
	}
	return c.Await(func(reply wire.Reply) bool {
		if reply.ID == authID {
			c.Session = reply.Session
		}
		return reply.ID == lastID
	})
}

// Receive waits for input, and hands the text in it to the sink. It returns how many bytes it read.
func (c *Conn) Receive(sink Sink) (int, error) {
	buffer := c.small[:]
	if c.full {
		bulk := bulkBuffers.Get().(*bulkBuffer)
		defer bulkBuffers.Put(bulk)
		buffer = bulk[:]
	}
	n, err := c.Read(buffer)
	c.full = n == len(buffer)
	if broken := c.frames.split(buffer[:n], sink); broken != nil {
		return n, broken
	}
	if err == nil && len(c.frames.pong) > 0 {
		_, err = c.Write(c.frames.pong)
		c.frames.pong = c.frames.pong[:0]
	}
	return n, err
}

// Await decodes events until one is wanted. An error event is returned as a Refusal.
func (c *Conn) Await(wanted func(wire.Reply) bool) error {
	var text []byte
	var replies []wire.Reply
	var invalid error
	decode := func(piece []byte, last bool) {
		if text = append(text, piece...); !last {
			return
		}
		if !bytes.HasPrefix(text, []byte("[")) {
			text = fmt.Appendf(nil, "[%s]", text)
		}
		var batch []wire.Reply
		invalid = cmp.Or(invalid, json.Unmarshal(text, &batch))
		replies, text = append(replies, batch...), text[:0]
	}
	for {
		_, err := c.Receive(decode)
		for _, reply := range replies {
			if reply.Type == "error" {
				return reply.Refusal
			} else if wanted(reply) {
				return err
			}
		}
		if replies = nil; len(text) > maxReply {
			invalid = fmt.Errorf("a reply is over %d bytes", maxReply)
		}
		if err := cmp.Or(invalid, err); err != nil {
			return err
		}
	}
}

const maxReply = 1 << 20
