package local

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// nodes implements engine.Nodes for a deployment of one.
type nodes struct {
	receiver engine.Receiver
	self     string
}

func (n nodes) Self() string { return n.self }

func (n nodes) List() ([]engine.Node, error) { return []engine.Node{{ID: n.self}}, nil }

func (nodes) Lost() (map[string]time.Time, error) { return nil, nil }

func (n nodes) Ask(node string, question engine.Question) ([]byte, error) {
	if node != n.self {
		return nil, engine.ErrNoNode
	}
	return n.receiver.Answer(question), nil
}
