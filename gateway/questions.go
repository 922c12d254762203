package gateway

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/sluice/sluice/gateway/internal/fallback"
	"github.com/sluice/sluice/gateway/internal/peers"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// What nodes ask each other for an operator.
const (
	askStats    = "stats"
	askLimits   = "limits"
	askChannels = "channels"
	askSessions = "sessions"
	askSession  = "session"
	askToClose  = "close"
	askWhy      = "why"
	askSimilar  = "similar"
)

// allRows is the limit of a question whose answer is not paged for the caller.
const allRows = math.MaxInt32 - 1

// answer takes the questions of all nodes. One from a later version gets an empty answer.
func (g *Gateway) answer(question engine.Question) []byte {
	switch question.Topic {
	case fallback.Topic:
		return g.fallback.Answer(question.Body)
	case peers.Topic:
		return peers.Handler(g.answerOperator).Answer(question.Body)
	}
	return nil
}

// answerOperator answers for this node. Whichever node the operator has asked has checked their token.
func (g *Gateway) answerOperator(q peers.Question) (peers.Answer, error) {
	if !g.assembled.Load() {
		return peers.Answer{}, session.Refuse(session.Unavailable, "the node is starting")
	}
	switch q.Kind {
	case askStats:
		return oneRow(g.stats()), nil
	case askLimits:
		return g.ownLimits(q)
	case askChannels:
		return g.ownChannels(q), nil
	case askSessions:
		return g.ownSessions(q), nil
	case askSession:
		return g.ownSession(q)
	case askToClose:
		return peers.Answer{}, g.closeOwnSession(q)
	case askWhy:
		return g.ownFindings(q), nil
	case askSimilar:
		return rowsOf(q, g.sessions.UsersLike(q.User), appendText, nil), nil
	}
	return peers.Answer{}, session.Refuse(session.Unavailable, "the node's version does not know the question %.40q", q.Kind)
}

// validRows reports whether an answer has what the code that asked goes on to read.
func validRows(q peers.Question, rows []peers.Row) bool {
	lacksKey := func(row peers.Row) bool { return len(row.Key) == 0 }
	lacksObject := func(row peers.Row) bool { return row.Value.Kind() != '{' }
	switch q.Kind {
	case askStats, askLimits:
		return len(rows) == 1 && !lacksObject(rows[0])
	case askSession:
		return len(rows) > 0 && string(rows[0].Key) == string(detailRow) && !lacksObject(rows[0]) && !slices.ContainsFunc(rows, lacksKey)
	case askSessions, askWhy:
		return !slices.ContainsFunc(rows, lacksKey) && !slices.ContainsFunc(rows, lacksObject)
	}
	return !slices.ContainsFunc(rows, lacksKey)
}

func (g *Gateway) peers() peers.Peers {
	return peers.Peers{Nodes: g.sessions.Hub.Nodes(), Handle: g.answerOperator, Valid: validRows}
}

func (g *Gateway) id() string { return g.sessions.Hub.Nodes().Self() }

// encode is for values that have no field that can fail.
func encode(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

func appendText(dst []byte, text string) []byte { return append(dst, text...) }

func appendValue(dst []byte, row peers.Row) []byte { return append(dst, row.Value...) }

func oneRow(value any) peers.Answer { return peers.Answer{Rows: []peers.Row{{Value: encode(value)}}} }

// rowsOf returns the page of items that a question asks for. fill may be nil, where a key says it all.
func rowsOf[T any](q peers.Question, items []T, appendKey func([]byte, T) []byte, fill func(*peers.Row, T)) peers.Answer {
	keys, page, more := firstAfter(items, appendKey, q.After, q.Limit)
	rows := make([]peers.Row, len(page))
	for i, item := range page {
		if rows[i].Key = []byte(keys[i]); fill != nil {
			fill(&rows[i], item)
		}
	}
	return peers.Answer{Rows: rows, More: more}
}
