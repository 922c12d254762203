package peers

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// A remote is one other node, whose answers a function gives.
type remote func(body []byte) []byte

func (remote) Self() string                 { return "SELF" }
func (remote) List() ([]engine.Node, error) { return []engine.Node{{ID: "OTHER"}, {ID: "SELF"}}, nil }

func (remote) Lost() (map[string]time.Time, error) { return nil, nil }

func (r remote) Ask(_ string, q engine.Question) ([]byte, error) { return r(q.Body), nil }

func anyRows(Question, []Row) bool { return true }

func TestNoAnswerIsLargerThanAMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rows []Row
		for i := range 3000 {
			rows = append(rows, Row{Key: fmt.Appendf(nil, "%04d%s", i, strings.Repeat("k", i%500)), Count: 1 << 40, Value: fmt.Appendf(nil, `"%s"`, strings.Repeat("<", i%700))})
		}
		handle := Handler(func(q Question) (Answer, error) {
			rest := slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return bytes.Compare(row.Key, q.After) <= 0 })
			return Answer{rest[:min(q.Limit, len(rest))], len(rest) > q.Limit}, nil
		})
		p := Peers{Valid: anyRows, Nodes: remote(func(body []byte) []byte {
			answer := handle.Answer(body)
			if len(answer) > engine.MaxQuestion {
				t.Errorf("an answer has %d bytes", len(answer))
			}
			return answer
		})}
		got, err := p.Ask(engine.Node{ID: "OTHER"}, Question{Limit: 2999})
		if err != nil || !got.More || !reflect.DeepEqual(got.Rows, rows[:2999]) {
			t.Errorf("got %d rows, more: %v, %v", len(got.Rows), got.More, err)
		}
	})
}

func TestAHungNodeCostsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := Peers{Valid: anyRows, Handle: func(Question) (Answer, error) { return Answer{}, nil }, Nodes: remote(func([]byte) []byte {
			time.Sleep(engine.AskTimeout)
			return nil
		})}
		start := time.Now()
		nodes, _ := p.List()
		if _, unanswered := p.Merge(nodes, Question{Limit: 1}); time.Since(start) != time.Second || !slices.Equal(unanswered, []string{"OTHER"}) {
			t.Errorf("after %v, %v have not answered", time.Since(start), unanswered)
		}
		time.Sleep(engine.AskTimeout)
	})
}

func TestAnAnswerThatMakesNoSenseIsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, text := range []string{"", "[]", `{"answer":{"more":true}}`, `{"answer":{"more":true,"rows":[{"key":"YQ=="}]}}`} {
			p := Peers{Valid: anyRows, Nodes: remote(func([]byte) []byte { return []byte(text) })}
			if _, err := p.Ask(engine.Node{ID: "OTHER"}, Question{Limit: 10}); session.CodeOf(err) != session.Unavailable {
				t.Errorf("%s gives %v", text, err)
			}
		}
	})
}
