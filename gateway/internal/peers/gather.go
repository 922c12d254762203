package peers

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// An Outcome is one node's answer, or why there is none.
type Outcome struct {
	Node string
	Answer
	Err error
}

// AskEach asks the nodes at once, and yields each outcome as it comes.
func (p Peers) AskEach(nodes []engine.Node, q Question) iter.Seq[Outcome] {
	return func(yield func(Outcome) bool) {
		outcomes := make(chan Outcome, len(nodes))
		for _, node := range nodes {
			go func() {
				answer, err := p.Ask(node, q)
				outcomes <- Outcome{node.ID, answer, err}
			}()
		}
		for range nodes {
			if !yield(<-outcomes) {
				return
			}
		}
	}
}

// Merge returns the first rows of all the nodes' answers together, and the ids of the nodes that gave none.
func (p Peers) Merge(nodes []engine.Node, q Question) (merged Answer, unanswered []string) {
	for outcome := range p.AskEach(nodes, q) {
		if outcome.Err != nil {
			unanswered = append(unanswered, outcome.Node)
		}
		merged = merge(merged, outcome.Answer, q.Limit)
	}
	slices.Sort(unanswered)
	return merged, unanswered
}

func merge(a, b Answer, limit int) Answer {
	rows := slices.Concat(a.Rows, b.Rows)
	slices.SortFunc(rows, func(a, b Row) int { return bytes.Compare(a.Key, b.Key) })
	distinct := rows[:0]
	for _, row := range rows {
		if last := len(distinct) - 1; last >= 0 && bytes.Equal(distinct[last].Key, row.Key) {
			distinct[last].Count += row.Count
		} else {
			distinct = append(distinct, row)
		}
	}
	return Answer{distinct[:min(len(distinct), limit)], a.More || b.More || len(distinct) > limit}
}

// Search returns the answer of the one node that has the question's session. NotFound means that every node has denied it.
func (p Peers) Search(q Question) (Answer, error) {
	answer, notFound := p.Handle(q)
	if notFound == nil || session.CodeOf(notFound) != session.NotFound {
		return answer, notFound
	}
	nodes, listErr := p.List()
	var silent []string
	for outcome := range p.AskEach(slices.DeleteFunc(nodes, func(n engine.Node) bool { return n == p.Self() }), q) {
		if outcome.Err == nil {
			return outcome.Answer, nil
		} else if session.CodeOf(outcome.Err) != session.NotFound {
			silent = append(silent, outcome.Node)
		}
	}
	if slices.Sort(silent); len(silent) > 0 {
		return Answer{}, session.Refuse(session.Unavailable, "the session may be on a node that did not answer: %s", strings.Join(silent, ", "))
	} else if listErr != nil {
		return Answer{}, session.Refuse(session.Unavailable, "the session is not on this node, and the others cannot be asked: %v", listErr)
	}
	return Answer{}, notFound
}
