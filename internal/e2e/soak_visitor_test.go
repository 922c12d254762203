//go:build soak && unix

package e2e

import (
	"context"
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

// A visitor is one user, who has one session after another, each in a role that chance picks.
type visitor struct {
	*soak
	name   string
	random *rand.Rand

	tcp    *net.TCPConn
	socket *websocket.Conn
}

func newVisitor(s *soak, id int) *visitor {
	return &visitor{soak: s, name: fmt.Sprint("user", id), random: rand.New(rand.NewPCG(1, uint64(id)))}
}

func (v *visitor) run() {
	for !v.isOver() {
		if err := v.visit(); err != nil {
			if v.faults.Add(1) <= 10 {
				v.t.Errorf("%s: %v", v.name, err)
			}
			return
		}
		v.visits.Add(1)
	}
}

func (v *visitor) isOver() bool {
	select {
	case <-v.over:
		return true
	default:
		return false
	}
}

func (v *visitor) visit() error {
	if err := v.dial(); err != nil {
		return err
	}
	defer v.socket.CloseNow() //nolint:errcheck // most roles have closed it
	switch role := v.random.IntN(100); {
	case role < 1 && v.churning.Load():
		return v.stall()
	case role < 10:
		return v.babble()
	}
	if err := v.read(); err != nil {
		return err
	}
	if v.random.IntN(2) == 0 {
		return v.tcp.SetLinger(0) // makes the close a reset
	}
	_ = v.socket.Close(websocket.StatusNormalClosure, "") // a busy machine can outlast the library's wait for the answer
	return nil
}

func (v *visitor) dial() (err error) {
	v.dialing <- struct{}{}
	defer func() { <-v.dialing }()
	ctx, cancel := context.WithTimeout(context.Background(), gatewaytest.Patience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", v.address)
	if err != nil {
		return err
	}
	v.tcp = conn.(*net.TCPConn)
	transport := &http.Transport{ReadBufferSize: 512, DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	v.socket, _, err = websocket.Dial(ctx, "ws://"+v.address+"/ws", &websocket.DialOptions{ //nolint:bodyclose // the library does
		HTTPClient: &http.Client{Transport: transport},
		HTTPHeader: http.Header{"Authorization": {"Bearer " + gatewaytest.User(v.name, "room.*", "bulk")}},
	})
	return err
}

func (v *visitor) send(format string, args ...any) error {
	return v.socket.Write(context.Background(), websocket.MessageText, fmt.Appendf(nil, format, args...))
}

// stall asks for more than the limits allow, and reads none of it.
func (v *visitor) stall() error {
	if err := v.send(`{"type":"subscribe","channel":"bulk"}`); err != nil {
		return err
	}
	select {
	case <-time.After(time.Duration(1+v.random.IntN(15)) * time.Second):
	case <-v.over:
	}
	return nil
}

// babble sends random bytes, as a command and then as frames, and waits for the gateway to hang up.
func (v *visitor) babble() error {
	garbage := make([]byte, 1+v.random.IntN(2000))
	for i := range garbage {
		garbage[i] = byte(v.random.Uint32())
	}
	if err := v.send(`{"type":"subscribe",%+q`, garbage); err != nil {
		return err
	}
	_, _ = v.tcp.Write(garbage) // the gateway may hang up at any byte
	_ = v.tcp.CloseWrite()
	_ = v.tcp.SetReadDeadline(time.Now().Add(gatewaytest.Patience))
	_, err := io.Copy(io.Discard, v.tcp)
	if failure, is := err.(net.Error); is && failure.Timeout() { //nolint:errorlint // net's errors all have Timeout
		return fmt.Errorf("after garbage: %w", err)
	}
	return nil
}

// read follows a room for up to a minute. Each round must follow the last, unless a gap came between.
func (v *visitor) read() error {
	room, stay := v.random.IntN(soakRooms), time.Duration(v.random.Int64N(int64(time.Minute)))
	command := `{"id":1,"type":"subscribe","channel":"room.%d.news"}`
	switch v.random.IntN(10) {
	case 0:
		command = `{"id":1,"type":"psubscribe","pattern":"room.%d.*"}`
	case 1:
		command = `[{"type":"track","channel":"room.%[1]d.here","state":1},{"id":1,"type":"subscribe","channel":"room.%[1]d.news"}]`
	}
	if err := v.send(command, room); err != nil {
		return err
	}

	var last, atMost int64 // the last round seen, and the furthest that the next may be
	var leaveAt time.Time
	for {
		_ = v.tcp.SetReadDeadline(time.Now().Add(2 * gatewaytest.Patience)) // on a closed connection the read fails too
		_, frame, err := v.socket.Read(context.Background())
		if err != nil {
			return fmt.Errorf("a healthy reader, after round %d: %w", last, err)
		}
		switch event := gjson.ParseBytes(frame); event.Get("type").Str {
		case "ok":
			atMost = v.round.Load() + 1
		case "gap":
			v.gaps.Add(1)
			atMost = v.round.Load() + 1
		case "message", "pmessage":
			round := event.Get("data.round").Int()
			if round > atMost || round < last || round == last && !event.Get("data.again").Bool() ||
				event.Get("channel").Str != fmt.Sprintf("room.%d.news", room) {
				return fmt.Errorf("in room %d after round %d, and due for round %d at most, got %s", room, last, atMost, frame)
			}
			v.messages.Add(1)
			last, atMost = round, round+1
			if leaveAt.IsZero() && v.churning.Load() {
				leaveAt = time.Now().Add(stay)
			}
			if v.isOver() || !leaveAt.IsZero() && time.Now().After(leaveAt) {
				return nil
			}
		default:
			if event.Get("code").Str != "unavailable" {
				return fmt.Errorf("got %s", frame)
			}
			if event.Get("id").Exists() {
				time.Sleep(time.Second)
				return nil
			}
		}
	}
}
