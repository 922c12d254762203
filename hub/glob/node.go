package glob

import (
	"sync/atomic"
)

// node is part of a radix tree over the patterns' own text, split only between tokens. Each node
// holds an entry or has two children, so there are fewer than twice as many nodes as patterns.
//
// Readers take no lock, so a node never changes once it is reachable, except that one child may
// be swapped for another in its slot, and that its list of others changes. Any other change builds
// a copy for the parent to swap in. A reader that is still on the old node finds there all that stays.
type node[V any] struct {
	label   string                    // the tokens that lead here from the parent
	plain   int                       // how many bytes at the start of label stand for themselves
	low     int                       // the byte that byByte[0] is for
	byByte  []atomic.Pointer[node[V]] // children that begin with a plain byte; may have holes
	others  *siblings[V]              // children that begin with any other token; may be nil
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
func (n *node[V]) slot(all links[V], path string) *atomic.Pointer[node[V]] {
	if n.childAt(path[0]) != nil {
		return &n.byByte[int(path[0])-n.low]
	}
	if l := all.find(n.others, path); l != nil {
		return &l.child
	}
	return nil
}

func (n *node[V]) children(yield func(*node[V]) bool) {
	for i := range n.byByte {
		if child := n.byByte[i].Load(); child != nil && !yield(child) {
			return
		}
	}
	for l := n.others.first(); l != nil; l = l.next.Load() {
		if !yield(l.child.Load()) {
			return
		}
	}
}

// find returns the node at the end of path, which includes n's own label, or nil.
func (n *node[V]) find(all links[V], path string) *node[V] {
	for n != nil && sharedLen(n.label, path) == len(n.label) {
		if path = path[len(n.label):]; path == "" {
			return n
		}
		slot := n.slot(all, path)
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
	for child := range n.children {
		if !child.each(yield) {
			return false
		}
	}
	return true
}

// withEntry sets the entry at the end of path, or clears one that is there if e is nil.
// It returns what takes n's place: n itself, a new node, or nil when nothing is left.
func (n *node[V]) withEntry(all links[V], path string, end ending, e *entry[V]) *node[V] {
	if n == nil {
		n = new(node[V]).withLabel(path)
	}
	if shared := sharedLen(n.label, path); shared < len(n.label) {
		tail := n.withLabel(n.label[shared:])
		n = new(node[V]).withLabel(n.label[:shared]).withChild(all, tail)
	}
	path = path[len(n.label):]
	if path == "" {
		changed := *n
		changed.entries[end] = e
		return changed.compacted(all)
	}

	slot := n.slot(all, path)
	if slot == nil {
		return n.withChild(all, (*node[V])(nil).withEntry(all, path, end, e))
	}
	old := slot.Load()
	child := old.withEntry(all, path, end, e)
	if child == nil {
		return n.withoutChild(all, old).compacted(all)
	}
	if child != old { // A needless store would still take the cache line from every reader.
		slot.Store(child)
	}
	return n
}

// compacted drops a node that leads nowhere, and joins one that only leads on to its child.
func (n *node[V]) compacted(all links[V]) *node[V] {
	if n.entries[exact] != nil || n.entries[open] != nil {
		return n
	}
	var only *node[V]
	for child := range n.children {
		if only != nil {
			return n
		}
		only = child
	}
	if only == nil {
		return nil
	}
	all.forget(n.others, only)
	return only.withLabel(n.label + only.label)
}

func (n *node[V]) withLabel(label string) *node[V] {
	changed := *n
	changed.label, changed.plain = label, plainLen(label)
	return &changed
}

func (n *node[V]) withChild(all links[V], child *node[V]) *node[V] {
	if child.plain > 0 {
		return n.withByte(child.label[0], child)
	}
	if n.others == nil {
		changed := *n
		changed.others = new(siblings[V])
		n = &changed
	}
	all.add(n.others, child)
	return n
}

func (n *node[V]) withoutChild(all links[V], child *node[V]) *node[V] {
	if child.plain > 0 {
		return n.withByte(child.label[0], nil)
	}
	all.remove(n.others, child)
	return n
}

// withByte sets or clears the child for a plain byte, in a table that just spans the children.
func (n *node[V]) withByte(c byte, child *node[V]) *node[V] {
	at := func(i int) *node[V] {
		if i == int(c) {
			return child
		}
		return n.childAt(byte(i))
	}
	low, end := min(int(c), n.low), max(int(c)+1, n.low+len(n.byByte))
	for low < end && at(low) == nil {
		low++
	}
	for low < end && at(end-1) == nil {
		end--
	}
	changed := *n
	changed.low, changed.byByte = low, make([]atomic.Pointer[node[V]], end-low)
	for i := range changed.byByte {
		changed.byByte[i].Store(at(low + i))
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
