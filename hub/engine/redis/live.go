package redis

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/sluice/sluice/hub/engine"
)

// nodeMark ends the node's id at the start of a connection's, so that a lease says whose it is.
// The first release's ids are random throughout, and never have this digit.
const nodeMark = "0"

func newConnectionID(node string) string {
	prefix := node + nodeMark
	return prefix + rand.Text()[len(prefix):]
}

func (n *nodes) List() ([]engine.Node, error) {
	leases, err := n.leases()
	live := []engine.Node{{ID: n.self}}
	for _, connection := range leases {
		id, _, marked := strings.Cut(connection, nodeMark)
		live = append(live, engine.Node{ID: id, Old: !marked})
	}
	slices.SortFunc(live, func(a, b engine.Node) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(live), err // a node that reconnects has two leases for a moment
}

func (n *nodes) leases() (connections []string, err error) {
	c := n.current.Load()
	if err := c.checkAlive(); err != nil {
		return nil, err
	}
	if connections, err = c.eval(liveScript).AsStrSlice(); err != nil {
		return nil, c.translate(err)
	}
	return connections, c.checkWritable() // while Redis refuses writes, the leases of live nodes run out
}
