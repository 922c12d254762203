package glob

import (
	"iter"
	"math"
	"strings"
	"sync/atomic"
)

// Index maps patterns to values, and finds the patterns that match a name at a cost set by the
// name and its near matches, not by how many patterns there are. Only different classes at the
// same place are tried one by one. The zero value is empty.
//
// Search, Blame and All are safe at any time, from any goroutine. The caller serializes the other methods.
type Index[V any] struct {
	root  atomic.Pointer[node[V]] // nil when empty
	links links[V]
}

type entry[V any] struct {
	pattern string
	value   V
}

// Get returns the value of the pattern with exactly this text: "a*" and "a**" are two patterns.
func (x *Index[V]) Get(pattern string) (value V, ok bool) {
	path, end := locate(pattern)
	if n := x.root.Load().find(x.links, path); n != nil && n.entries[end] != nil {
		return n.entries[end].value, true
	}
	return value, false
}

// Put adds a pattern, or replaces its value. Every Search that starts later sees it.
func (x *Index[V]) Put(pattern string, value V) {
	// Labels are slices of the text and can outlive its entry, so they must not pin a larger buffer.
	e := &entry[V]{pattern: strings.Clone(pattern), value: value}
	path, end := locate(e.pattern)
	if x.links == nil {
		x.links = links[V]{}
	}
	x.root.Store(x.root.Load().withEntry(x.links, path, end, e))
}

// Delete removes a pattern, and the nodes that only it needed.
func (x *Index[V]) Delete(pattern string) {
	if _, ok := x.Get(pattern); ok {
		path, end := locate(pattern)
		x.root.Store(x.root.Load().withEntry(x.links, path, end, nil))
	}
}

// All yields every pattern with its value, in no promised order. The loop may call Delete.
// A pattern that is put or deleted meanwhile may be left out.
func (x *Index[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		if root := x.root.Load(); root != nil {
			root.each(yield)
		}
	}
}

// Search appends the value of each pattern that matches name, once, in no promised order, and
// counts its work in steps of roughly 10 ns. It takes no lock and does not keep name. It allocates
// only to grow dst, and for one table when many wildcards meet a long name.
func (x *Index[V]) Search(dst []V, name string) (matches []V, steps int) {
	s := search[V]{subject: subject{name: name}, blameAt: math.MaxInt}
	matches = s.run(dst, x.root.Load())
	return matches, (s.work + stepWork - 1) / stepWork
}

// Blame repeats a Search, and returns the value of a pattern that needed one of its steps, which
// are numbered from 0. With a random step, patterns are blamed in proportion to the work that they
// cause; where several share it, one stands for all. It fails if the search now ends sooner.
func (x *Index[V]) Blame(name string, step int) (value V, ok bool) {
	s := search[V]{subject: subject{name: name}, blameAt: step * stepWork}
	if s.run(nil, x.root.Load()); s.blamed != nil {
		s.blamed.each(func(_ string, first V) bool {
			value, ok = first, true
			return false
		})
	}
	return value, ok
}

// ending says how a pattern goes on from the node that holds it.
type ending int

const (
	exact ending = iota // it stops there
	open                // one last star follows, which needs no node since it matches at once
)

// locate returns the path from the root to a pattern's node, and its place in that node.
func locate(pattern string) (path string, end ending) {
	for tail := pattern; tail != ""; tail = tail[len(FirstToken(tail)):] {
		if tail == "*" {
			return pattern[:len(pattern)-1], open
		}
	}
	return pattern, exact
}
