// Package peers puts an operator's question to the nodes of a deployment, and gathers their answers.
// An answer is rows in the order of their keys, so one that is too large for a message comes in several.
package peers

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

// Topic is that of the questions that Answer takes.
const Topic = "admin"

const (
	// readTimeout is how long a node has for a question that changes nothing. The console asks every second.
	readTimeout = time.Second
	// mostRows is about what one message holds, so a node is spared the sorting of more.
	mostRows = 8192
	// rowOverhead covers a row's field names and count, and envelope what surrounds the rows.
	rowOverhead = 64
	envelope    = 64
)

// A Question asks for the first rows beyond a key. Its Kind says which further fields count.
type Question struct {
	Kind  string `json:"kind"`
	After []byte `json:"after,omitempty"`
	Limit int    `json:"limit,omitzero"`

	User     string            `json:"user,omitempty"`
	Session  string            `json:"session,omitempty"`
	Name     string            `json:"name,omitempty"` // a channel or a glob
	Settings map[string]string `json:"settings,omitempty"`

	Changes bool `json:"-"` // it does something, so its outcome is worth a longer wait
}

// A Row is one item of an Answer.
type Row struct {
	Key   []byte         `json:"key,omitempty"`
	Count int            `json:"count,omitzero"` // summed over the nodes that have the key
	Value jsontext.Value `json:"value,omitzero"`
}

// An Answer is what one node, or several, have to say.
type Answer struct {
	Rows []Row `json:"rows,omitempty"`
	More bool  `json:"more,omitzero"` // beyond the last
}

// A reply is an Answer, or a refusal, between nodes.
type reply struct {
	Answer  Answer       `json:"answer"`
	Code    session.Code `json:"code,omitempty"`
	Message string       `json:"message,omitempty"`
}

// A Handler answers for this node, from memory.
type Handler func(Question) (Answer, error)

// Answer answers another node's question, with as many rows as fit.
func (handle Handler) Answer(body []byte) []byte {
	var q Question
	var r reply
	err := json.Unmarshal(body, &q)
	if err == nil {
		q.Limit = min(max(q.Limit, 1), mostRows)
		r.Answer, err = handle(q)
	}
	if err != nil {
		r = reply{Code: session.CodeOf(err), Message: err.Error()}
	}
	room := engine.MaxQuestion - envelope
	for i, row := range r.Answer.Rows {
		if room -= rowOverhead + base64.StdEncoding.EncodedLen(len(row.Key)) + len(row.Value); room < 0 {
			r.Answer = Answer{r.Answer.Rows[:i], true}
			break
		}
	}
	text, _ := json.Marshal(r, jsontext.AllowInvalidUTF8(true)) // nothing, after an error, which the asker reports
	return text
}

// Why a node gives no answer.
var (
	errSilent     = session.Refuse(session.Unavailable, "the node does not answer")
	errGone       = session.Refuse(session.Unavailable, "the node has stopped, or is cut off from Redis")
	errOld        = session.Refuse(session.Unavailable, "the node runs an earlier version of Sluice, which only answers for itself")
	errUnreadable = session.Refuse(session.Unavailable, "the node's answer cannot be read")
	errNoList     = session.Refuse(session.Unavailable, "Redis does not answer")
)

// Peers are the nodes of a deployment, this one included.
type Peers struct {
	Nodes  engine.Nodes
	Handle Handler
	Valid  func(Question, []Row) bool // of another node's answer, which may be a later version's
}

// List returns the live nodes, by id. With an error there may be others.
func (p Peers) List() ([]engine.Node, error) {
	nodes, err := within(readTimeout, errNoList, p.Nodes.List)
	if nodes == nil {
		nodes = []engine.Node{p.Self()}
	}
	return nodes, err
}

// Lost returns when each node was given up that has lately gone silent, as far as Redis says in time.
func (p Peers) Lost() map[string]time.Time {
	lost, _ := within(readTimeout, errNoList, p.Nodes.Lost) // List reports the same errors
	return lost
}

// Self returns this node.
func (p Peers) Self() engine.Node { return engine.Node{ID: p.Nodes.Self()} }

// Find returns a live node. Unless the error is NotFound, there may be one.
func (p Peers) Find(id string) (engine.Node, error) {
	if id == p.Nodes.Self() {
		return p.Self(), nil
	}
	nodes, err := p.List()
	if i := slices.IndexFunc(nodes, func(n engine.Node) bool { return n.ID == id }); i >= 0 {
		return nodes[i], nil
	}
	return engine.Node{ID: id}, cmp.Or(err, session.Refuse(session.NotFound, "there is no node %.40q; /api/nodes lists them", id))
}

// Ask returns a node's answer, which lacks rows only beyond the question's limit.
func (p Peers) Ask(node engine.Node, q Question) (all Answer, err error) {
	switch {
	case node == p.Self():
		return p.Handle(q)
	case node.Old:
		return all, errOld
	}
	for {
		part, err := p.askOnce(node.ID, q)
		if err != nil {
			return Answer{}, err
		}
		all = Answer{append(all.Rows, part.Rows...), part.More}
		if q.Limit -= len(part.Rows); !part.More || q.Limit <= 0 {
			break
		}
		q.After = part.Rows[len(part.Rows)-1].Key
	}
	if !p.Valid(q, all.Rows) {
		return Answer{}, errUnreadable
	}
	return all, nil
}

func (p Peers) askOnce(node string, q Question) (Answer, error) {
	body, err := json.Marshal(q)
	if err != nil {
		return Answer{}, err
	}
	wait := readTimeout
	if q.Changes {
		wait = engine.AskTimeout
	}
	text, err := within(wait, errSilent, func() ([]byte, error) { return p.Nodes.Ask(node, engine.Question{Topic: Topic, Body: body}) })
	var r reply
	switch {
	case errors.Is(err, engine.ErrNoNode):
		err = errGone
	case err != nil:
	case json.Unmarshal(text, &r) != nil, r.Answer.More && !advances(r.Answer.Rows, q.After):
		err = errUnreadable
	case r.Code != "":
		err = session.Refuse(r.Code, "%s", r.Message)
	}
	return r.Answer, err
}

func advances(rows []Row, after []byte) bool {
	return len(rows) > 0 && bytes.Compare(rows[len(rows)-1].Key, after) > 0
}

// within stops waiting for a call, which the engine ends a few seconds later.
func within[T any](wait time.Duration, late error, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-time.After(wait):
		return none, late
	}
}
