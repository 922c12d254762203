package engine

import (
	"crypto/rand"
	"fmt"
	"time"
)

const (
	// MaxQuestion is the size of the largest question, and of the largest answer.
	MaxQuestion = 256 << 10
	// AskTimeout is how long a node has to answer.
	AskTimeout = 3 * time.Second
)

// ErrNoNode says that no node of that id can be reached. It has not had the question.
var ErrNoNode = fmt.Errorf("%w: the node is gone, or is cut off from the others", ErrUnavailable)

// Nodes lets the nodes of a deployment ask each other.
type Nodes interface {
	// Self returns this node's id, which is letters and digits, and lasts until the engine closes.
	Self() string

	// List returns the nodes that are alive, this one included, by id. One that has died is listed for a few seconds more.
	// With an error there may be others than those returned.
	List() ([]Node, error)

	// Lost returns the last few nodes that went silent without closing, and are not listed, with when each was given up.
	Lost() (map[string]time.Time, error)

	// Ask passes a question to one node's Receiver, at most once, and returns the answer. The node may be this one,
	// which works whatever the state of the network. After any error but ErrNoNode, it may have the question or get it later.
	// Whoever can watch the network between the nodes can read both, so the caller seals what is secret.
	Ask(node string, question Question) (answer []byte, err error)
}

// A Node is one gateway of a deployment.
type Node struct {
	ID  string
	Old bool // it runs a version that takes no questions
}

// A Question is what one node asks another.
type Question struct {
	Topic string // one word, which says what Body is
	Body  []byte
}

// NodeIDLength is short enough for an operator to read out.
const NodeIDLength = 12

// NewNodeID returns a random id of capital letters and the digits 2 to 7.
func NewNodeID() string { return rand.Text()[:NodeIDLength] }
