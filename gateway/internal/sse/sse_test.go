package sse

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http/httputil"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/wire"
)

var batched = NewFormats(true, ":\n\n")

// Whatever a URL and an id hold, they become one subscription for each name, and no other command.
func FuzzQuery(f *testing.F) {
	f.Add("channel=a&pattern=b.*&latest&interval=5&since=x", "0")
	f.Add(`channel=%22&presence={"users":["a"]}`, string(engine.Position{Epoch: 1}.AppendCursor(nil, `"`))+".x")
	f.Add(`channel=a&presence={}},{"type":"publish"`, "")
	f.Fuzz(func(t *testing.T, raw, id string) {
		q, err := parseQuery(raw)
		if err != nil {
			return
		}
		frame, err := q.commands(parseID(id), 1<<20)
		var parser wire.Parser
		if err != nil || parser.Open(frame) != nil {
			if err == nil && !json.Valid(frame) {
				t.Fatalf("%s is not JSON", frame)
			}
			return
		}
		var names []engine.Name
		for c := parser.Next(); c != nil; c = parser.Next() {
			if !strings.HasSuffix(string(c.Type), "subscribe") || c.Token != nil || c.ID != nil {
				t.Fatalf("%s has another command", frame)
			}
			names = append(names, engine.Name{Text: string(c.Channel) + string(c.Pattern), Pattern: c.Pattern != nil})
		}
		if !slices.Equal(names, q.names) {
			t.Errorf("%s does not name %v", frame, q.names)
		}
	})
}

type noWriter struct{}

func (noWriter) Wake(bool) {}

// body returns what a reader gets of two deliveries of a message.
func body(t *testing.T, e *Encoding, m engine.Message) string {
	group := queue.NewGroup(queue.Limits{}, nil)
	defer group.Close()
	var q queue.Queue
	q.Init(group, &e.Framing, noWriter{}, nil)
	defer q.Discard()
	for range 2 {
		head, payload, tail := e.Message(nil, &m, engine.Name{Text: m.Channel})
		q.DeliverCopy(slices.Concat(head, payload, []byte(tail)))
	}
	q.Finish(e.Last(nil))
	sent := bytes.Join(q.Unsent(make([][]byte, 0, 64), 1<<30), nil)
	if e.chunked {
		var err error
		if sent, err = io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(sent))); err != nil {
			t.Fatal(err)
		}
	}
	return string(sent)
}

// In every encoding a message is the WebSocket's event, in one field.
func FuzzEncoding(f *testing.F) {
	f.Add("a", []byte("[\r\n1,\n\n2\r]"))
	f.Add("a\nid: 1", []byte("x\n\ndata: y"))
	f.Add("a", []byte("["+strings.Repeat("1,\n", 30_000)+"1]"))
	decode := func(t *testing.T, text string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		if decoder.UseNumber(); decoder.Decode(&value) != nil || !utf8.ValidString(text) {
			t.Fatalf("%.200q is not JSON", text)
		}
		return value
	}
	f.Fuzz(func(t *testing.T, channel string, data []byte) {
		m := engine.Message{Channel: channel, Data: data}
		head, payload, tail := jsonproto.AppendMessage(nil, &m, engine.Name{Text: channel})
		event := string(head) + string(payload) + tail
		for _, e := range []*Encoding{&single.plain, &single.chunked, &batched.plain, &batched.chunked} {
			var got []any
			for block := range strings.SplitSeq(body(t, e, m), "\n\n") {
				switch field, isData := strings.CutPrefix(block, "data: "); {
				case block == "" || block == ":":
				case !isData || strings.ContainsAny(field, "\r\n"):
					t.Fatalf("%.200q is not one field", block)
				case e.Batch != nil:
					got = append(got, decode(t, field).([]any)...)
				default:
					got = append(got, decode(t, field))
				}
			}
			if want := decode(t, event); !reflect.DeepEqual(got, []any{want, want}) {
				t.Errorf("got %.200v, want %.200s twice", got, event)
			}
		}
		if string(head)+string(payload)+tail != event {
			t.Error("the payload that others share has changed")
		}
	})
}
