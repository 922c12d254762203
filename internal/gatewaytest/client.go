package gatewaytest

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Batch is the header that asks for arrays of events.
const Batch = "Sec-WebSocket-Protocol: sluice.batch"

// NoCloseFrame is the code of a connection that ended without a close frame, as in a browser.
const NoCloseFrame = 1006

// Closed is the error of reading from a WebSocket that has ended. Its value is the close code.
type Closed int

func (c Closed) Error() string { return fmt.Sprintf("closed with %d", int(c)) }

// A Client is a WebSocket. It answers pings while the test reads from it.
type Client struct {
	*Socket
	Session string // set by Login

	batched bool
	unread  []gjson.Result
}

// Dial opens a WebSocket. Each header is written "Name: value".
func (s *Server) Dial(headers ...string) *Client {
	s.t.Helper()
	socket := s.Connect()
	if err := socket.Write(s.Handshake(headers...)); err != nil {
		s.t.Fatal(err)
	}
	return socket.Upgraded()
}

// Login opens a WebSocket and authenticates.
func (s *Server) Login(token string, headers ...string) *Client {
	s.t.Helper()
	c := s.Dial(headers...)
	c.Session = c.OK(`"type":"auth","token":%q`, token).Get("session").Str
	return c
}

// Upgraded reads the answer to a handshake, which must accept it.
func (s *Socket) Upgraded() *Client {
	s.t.Helper()
	response := s.ReadResponse()
	if response.Status != http.StatusSwitchingProtocols {
		s.t.Fatalf("the handshake got %d %s", response.Status, response.Body)
	}
	s.inflater = newInflater(response.Header.Get("Sec-WebSocket-Extensions"))
	return &Client{Socket: s, batched: response.Header.Get("Sec-WebSocket-Protocol") == "sluice.batch"}
}

// Send sends one text frame.
func (c *Client) Send(format string, args ...any) {
	c.t.Helper()
	if err := c.Write(Frame(Final|Text, fmt.Sprintf(format, args...))); err != nil {
		c.t.Fatal(err)
	}
}

// OK sends a command, given as the fields between its braces, and returns the next event, which must be its ok.
func (c *Client) OK(fields string, args ...any) Event {
	c.t.Helper()
	c.Send(`{"id":0,`+fields+`}`, args...)
	return c.Expect(`{"type":"ok","id":0}`)
}

// Refused is like OK, for a command that must get an error with the code.
func (c *Client) Refused(code, fields string, args ...any) Event {
	c.t.Helper()
	c.Send(`{"id":0,`+fields+`}`, args...)
	return c.Expect(`{"type":"error","id":0,"code":"` + code + `"}`)
}

// Quiet checks that the session is open, and that nothing is queued for it.
func (c *Client) Quiet() {
	c.t.Helper()
	c.OK(`"type":"ping"`)
}

// Read returns the next event. Its error is a Closed once the connection has ended.
func (c *Client) Read() (Event, error) {
	for start := time.Now(); len(c.unread) == 0; {
		opcode, payload, err := c.ReadFrame()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return Event{}, err
		case err != nil:
			return Event{}, Closed(NoCloseFrame)
		case opcode == Close:
			code := Closed(1005) // none was given
			if len(payload) >= 2 {
				code = Closed(binary.BigEndian.Uint16(payload))
			}
			_ = c.Write(Frame(Final|Close, string(payload))) // the gateway need not wait for it
			c.Close()
			return Event{}, code
		case opcode == Ping && time.Since(start) > Patience:
			return Event{}, os.ErrDeadlineExceeded
		case opcode == Ping:
			_ = c.Write(Frame(Final|Pong, string(payload))) // the next read tells if the connection has ended
		case opcode == Text:
			frame := gjson.ParseBytes(payload)
			if !utf8.Valid(payload) || !gjson.Valid(frame.Raw) || frame.IsArray() != c.batched {
				return Event{}, fmt.Errorf("a frame does not hold events: %.300q", payload)
			}
			c.unread = frame.Array()
		}
	}
	event := Event{c.unread[0]}
	c.unread = c.unread[1:]
	return event, nil
}

// Next returns the next event.
func (c *Client) Next() Event {
	c.t.Helper()
	event, err := c.Read()
	if err != nil {
		c.t.Fatalf("want an event: %v", err)
	}
	return event
}

// Expect checks that the next events match, in order, and returns the last.
func (c *Client) Expect(wants ...string) (event Event) {
	c.t.Helper()
	for _, want := range wants {
		var err error
		if event, err = c.Read(); err != nil {
			c.t.Fatalf("%v, want %.300s", err, want)
		} else if !Matches(event.Raw, want) {
			c.t.Fatalf("got %.300s, want %.300s", event.Raw, want)
		}
	}
	return event
}

// ExpectClose checks that the connection ends with the code, and with no event before it.
func (c *Client) ExpectClose(code int) {
	c.t.Helper()
	if event, err := c.Read(); !errors.Is(err, Closed(code)) {
		c.t.Fatalf("got %.300s (%v), want close %d", event.Raw, err, code)
	}
}

// ReadToClose returns the events that are left, and the close code.
func (c *Client) ReadToClose() (events []Event, code int) {
	c.t.Helper()
	for {
		event, err := c.Read()
		if closed, is := errors.AsType[Closed](err); is {
			return events, int(closed)
		} else if err != nil {
			c.t.Fatalf("want a close: %v", err)
		}
		events = append(events, event)
	}
}

// An Event is a JSON object from the gateway. Raw has its bytes, and Get finds a field.
type Event struct{ gjson.Result }

// Matches reports whether the JSON got has all that want has. Its objects may have further fields,
// except those that want sets to null, which must be absent.
func Matches(got, want string) bool {
	if !json.Valid([]byte(want)) {
		panic("this is not JSON: " + want)
	}
	return gjson.Valid(got) && matches(gjson.Parse(got), gjson.Parse(want))
}

func matches(got, want gjson.Result) bool {
	switch {
	case want.IsObject():
		fields := got.Map()
		for name, value := range want.Map() {
			if !matches(fields[name], value) {
				return false
			}
		}
		return got.IsObject()
	case want.IsArray():
		items, wanted := got.Array(), want.Array()
		for i := range min(len(items), len(wanted)) {
			if !matches(items[i], wanted[i]) {
				return false
			}
		}
		return got.IsArray() && len(items) == len(wanted)
	case want.Type == gjson.Null:
		return !got.Exists()
	}
	return got.Type == want.Type && got.String() == want.String()
}
