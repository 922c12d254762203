package redis

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// nodeMark ends the node's id at the start of a connection's, so that a lease says whose it is.
// The first release's ids are random throughout, and never have this digit.
const nodeMark = "0"

var errRejoining = fmt.Errorf("%w: Redis has just come back, and other nodes may have yet to", engine.ErrUnavailable)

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
	if time.Since(c.reconnectedAt) < 2*maxBackoff {
		return connections, errRejoining
	}
	return connections, c.checkWritable() // while Redis refuses writes, the leases of live nodes run out
}

func (n *nodes) Lost() (map[string]time.Time, error) {
	live, err := n.List()
	if err != nil {
		return nil, err
	}
	c := n.current.Load()
	ages, err := c.eval(lapsedScript).AsIntMap()
	lost := map[string]time.Time{}
	for connection, age := range ages {
		id, _, _ := strings.Cut(connection, nodeMark)
		if at := time.Now().Add(-time.Duration(age) * time.Millisecond); at.After(lost[id]) {
			lost[id] = at
		}
	}
	for _, node := range live { // it has come back
		delete(lost, node.ID)
	}
	return lost, c.translate(err)
}
