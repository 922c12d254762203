package glob

import (
	"slices"
	"strings"
	"sync/atomic"
)

// node is part of a radix tree over the patterns' own text, split only between tokens. Each node
// holds an entry or has two children, so there are fewer than twice as many nodes as patterns.
//
// Readers take no lock, so a node never changes once it is reachable, except that one child may
// be swapped for another in its slot. Any other change builds a copy for the parent to swap in.
// A reader that is still on the old node finds there all that it held.
type node[V any] struct {
	label   string                    // the tokens that lead here from the parent
	plain   int                       // how many bytes at the start of label stand for themselves
	low     int                       // the byte that byByte[0] is for
	byByte  []atomic.Pointer[node[V]] // children that begin with a plain byte; may have holes
	others  []atomic.Pointer[node[V]] // children that begin with any other token
	entries [2]*entry[V]              // by ending
}

// childAt returns the child that begins with the plain byte c, or nil.
func (n *node[V]) childAt(c byte) *node[V] {
	if i := int(c) - n.low; uint(i) < uint(len(n.byByte)) {
		return n.byByte[i].Load()
	}
	return nil
}

// slot returns the slot of the child that begins with the same token as path, or nil.
func (n *node[V]) slot(path string) *atomic.Pointer[node[V]] {
	if n.childAt(path[0]) != nil {
		return &n.byByte[int(path[0])-n.low]
	}
	token := FirstToken(path)
	for i := range n.others {
		if label := n.others[i].Load().label; strings.HasPrefix(label, token) && FirstToken(label) == token {
			return &n.others[i]
		}
	}
	return nil
}

func (n *node[V]) children() []*node[V] {
	var children []*node[V]
	for _, slots := range [][]atomic.Pointer[node[V]]{n.byByte, n.others} {
		for i := range slots {
			if child := slots[i].Load(); child != nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// find returns the node at the end of path, which includes n's own label, or nil.
func (n *node[V]) find(path string) *node[V] {
	for n != nil && sharedLen(n.label, path) == len(n.label) {
		if path = path[len(n.label):]; path == "" {
			return n
		}
		slot := n.slot(path)
		if slot == nil {
			break
		}
		n = slot.Load()
	}
	return nil
}

func (n *node[V]) each(yield func(string, V) bool) bool {
	for _, e := range n.entries {
		if e != nil && !yield(e.pattern, e.value) {
			return false
		}
	}
	for _, child := range n.children() {
		if !child.each(yield) {
			return false
		}
	}
	return true
}

// withEntry sets the entry at the end of path, or clears one that is there if e is nil.
// It returns what takes n's place: n itself, a new node, or nil when nothing is left.
func (n *node[V]) withEntry(path string, end ending, e *entry[V]) *node[V] {
	if n == nil {
		n = new(node[V]).withLabel(path)
	}
	if shared := sharedLen(n.label, path); shared < len(n.label) {
		tail := n.withLabel(n.label[shared:])
		n = new(node[V]).withLabel(n.label[:shared]).withChildren([]*node[V]{tail})
	}
	path = path[len(n.label):]
	if path == "" {
		changed := *n
		changed.entries[end] = e
		return changed.compacted()
	}

	slot := n.slot(path)
	if slot == nil {
		return n.withChildren(append(n.children(), (*node[V])(nil).withEntry(path, end, e)))
	}
	old := slot.Load()
	child := old.withEntry(path, end, e)
	if child == nil {
		kept := slices.DeleteFunc(n.children(), func(c *node[V]) bool { return c == old })
		return n.withChildren(kept).compacted()
	}
	if child != old { // A needless store would still take the cache line from every reader.
		slot.Store(child)
	}
	return n
}

// compacted drops a node that leads nowhere, and joins one that only leads on to its child.
func (n *node[V]) compacted() *node[V] {
	if n.entries[exact] != nil || n.entries[open] != nil {
		return n
	}
	switch children := n.children(); len(children) {
	case 0:
		return nil
	case 1:
		return children[0].withLabel(n.label + children[0].label)
	}
	return n
}

func (n *node[V]) withLabel(label string) *node[V] {
	changed := *n
	changed.label, changed.plain = label, plainLen(label)
	return &changed
}

func (n *node[V]) withChildren(children []*node[V]) *node[V] {
	low, high, others := 256, -1, 0
	for _, child := range children {
		if child.plain > 0 {
			low, high = min(low, int(child.label[0])), max(high, int(child.label[0]))
		} else {
			others++
		}
	}
	changed := *n
	changed.low = low
	changed.byByte = make([]atomic.Pointer[node[V]], max(0, high-low+1))
	changed.others = make([]atomic.Pointer[node[V]], others)
	free := changed.others
	for _, child := range children {
		if child.plain > 0 {
			changed.byByte[int(child.label[0])-low].Store(child)
		} else {
			free[0].Store(child)
			free = free[1:]
		}
	}
	return &changed
}

// sharedLen returns the length of the whole tokens with which both a and b begin.
func sharedLen(a, b string) int {
	shared := 0
	for shared < len(a) && shared < len(b) {
		token := FirstToken(a[shared:])
		if token != FirstToken(b[shared:]) {
			break
		}
		shared += len(token)
	}
	return shared
}
