package enginetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/sluice/sluice/hub/engine"
)

// answer is every Node's: the Body, unless the topic asks for the node's id.
func (n *Node) answer(question engine.Question) []byte {
	if question.Topic == "id" {
		return []byte(n.Nodes().Self())
	}
	return question.Body
}

func nodesAnswerEachOther(t *testing.T, a, b *Node) {
	for _, asked := range []*Node{a, b} {
		id, err := a.Nodes().Ask(asked.Nodes().Self(), engine.Question{Topic: "id"})
		Equal(t, "who answered", fmt.Sprint(string(id), err), asked.Nodes().Self()+"<nil>")
	}
	ids := slices.Compact(slices.Sorted(slices.Values([]string{a.Nodes().Self(), b.Nodes().Self()})))
	var live []engine.Node
	for _, id := range ids {
		live = append(live, engine.Node{ID: id})
	}
	listed, err := a.Nodes().List()
	Equal(t, "the live nodes", fmt.Sprint(listed, err), fmt.Sprint(live, nil))
	_, err = a.Nodes().Ask("NOBODY", engine.Question{Topic: "id"})
	Equal(t, "there is no such node", errors.Is(err, engine.ErrNoNode), true)

	var asking sync.WaitGroup
	var oneLarge sync.Mutex // AskTimeout includes the wait behind the others, which a slow machine would use up
	for i := range 64 {
		asking.Go(func() {
			body := bytes.Repeat([]byte{byte(i), ' ', '\n', 0xff}, []int{0, 10, engine.MaxQuestion / 4}[i%3])
			if len(body) == engine.MaxQuestion {
				oneLarge.Lock()
				defer oneLarge.Unlock()
			}
			if answer, err := a.Nodes().Ask(b.Nodes().Self(), engine.Question{Topic: "echo", Body: body}); err != nil || !bytes.Equal(answer, body) {
				t.Errorf("question %d, of %d bytes, got %d: %v", i, len(body), len(answer), err)
			}
		})
	}
	asking.Wait()
}
