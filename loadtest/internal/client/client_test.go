package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/internal/wire"
)

// splitInPieces describes all that a splitter makes of a stream.
func splitInPieces(stream []byte, size int) string {
	var s splitter
	var text []byte
	var err error
	for piece := range slices.Chunk(stream, size) {
		err = s.split(piece, func(piece []byte, last bool) {
			if text = append(text, piece...); last {
				text = append(text, '|')
			}
		})
		if err != nil {
			break
		}
	}
	return fmt.Sprintf("%s pong=%q err=%v", text, s.pong, err)
}

var streams = map[string]string{
	"\x81\x02hi\x81\x00": `hi|| pong="" err=<nil>`,
	"\x81\x7e\x00\x01a\x81\x7f\x00\x00\x00\x00\x00\x00\x00\x01b": `a|b| pong="" err=<nil>`,
	"\x01\x01a\x89\x01p\x80\x01b":                                `ab| pong="\x8a\x81\x00\x00\x00\x00p" err=<nil>`,
	"\x81\x01a\x88\x06\x0f\xa8slow\x81\x01b":                     `a| pong="" err=closed with 4008 "slow"`,
	"\x88\x00":                                                   ` pong="" err=closed with 1005 ""`,
	"\x82\x01a":                                                  ` pong="" err=` + errFraming.Error(),
	"\x81\x81abcde":                                              ` pong="" err=` + errFraming.Error(),
	"\xc1\x01a":                                                  ` pong="" err=` + errFraming.Error(),
	"\x89\x7e\x01\x00":                                           ` pong="" err=` + errFraming.Error(),
}

func TestSplit(t *testing.T) {
	for stream, want := range streams {
		if got := splitInPieces([]byte(stream), len(stream)); got != want {
			t.Errorf("%q: got %s, want %s", stream, got, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for stream := range streams {
		f.Add([]byte(stream), uint8(0))
		f.Add([]byte(stream), uint8(2))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		if cut, whole := splitInPieces(stream, int(size)+1), splitInPieces(stream, len(stream)+1); cut != whole {
			t.Fatalf("in pieces %s, but whole %s", cut, whole)
		}
	})
}

func serve(t *testing.T, handler http.HandlerFunc) Login {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address, _ := url.Parse(server.URL)
	return Login{URL: address}
}

func TestAgainstAnotherImplementation(t *testing.T) {
	login := serve(t, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		conn.SetReadLimit(-1)
		ctx := context.Background()
		_, _, _ = conn.Read(ctx)
		_ = conn.Write(ctx, websocket.MessageText, []byte(`{"type":"ok","id":2}`))
		for {
			_, text, err := conn.Read(ctx)
			if err != nil {
				return
			}
			go func() { // the echo comes only after a ping was answered
				if conn.Ping(ctx) == nil {
					_ = conn.Write(ctx, websocket.MessageText, text)
				}
			}()
		}
	})
	conn, err := Dial(t.Context(), login)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Abort()
	for _, size := range []int{0, 125, 126, 508, 65535, 65536, 300_000} {
		want := bytes.Repeat([]byte("a"), size)
		_, err := conn.Write(AppendText(nil, want))
		var got []byte
		for done := false; !done && err == nil; {
			_, err = conn.Receive(func(piece []byte, last bool) { got, done = append(got, piece...), last })
		}
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes came back as %d: %v", size, len(got), err)
		}
	}
}

func TestDialExplainsARefusal(t *testing.T) {
	_, err := Dial(t.Context(), serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"code":"unavailable","message":"draining"}`, http.StatusServiceUnavailable)
	}))
	if !errors.Is(err, wire.Refusal{Code: "unavailable", Message: "draining"}) {
		t.Errorf("got %v", err)
	}
	if _, err = Dial(t.Context(), serve(t, http.NotFound)); err == nil || !strings.Contains(err.Error(), "not a Sluice gateway's") {
		t.Errorf("got %v", err)
	}
}
