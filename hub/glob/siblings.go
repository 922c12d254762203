package glob

import "sync/atomic"

// siblings are the children of a node that do not begin with a plain byte. There are as many
// as there are classes, so they form a list that changes in place and that the node's copies share.
type siblings[V any] struct {
	head link[V] // has no child
}

// A link is one place in such a list. Links are added at the front, and one that is removed still
// leads on, so a reader meets every child that stays, and no token twice.
type link[V any] struct {
	child    atomic.Pointer[node[V]]
	next     atomic.Pointer[link[V]]
	previous *link[V] // the writer's own
}

func (s *siblings[V]) first() *link[V] {
	if s == nil {
		return nil
	}
	return s.head.next.Load()
}

// links lets the writer find a link without walking its list. One map serves the whole tree,
// because most lists have a single link.
type links[V any] map[linkKey[V]]*link[V]

type linkKey[V any] struct {
	list  *siblings[V]
	token string
}

// find returns the link whose child begins with the same token as path, or nil.
func (all links[V]) find(list *siblings[V], path string) *link[V] {
	return all[linkKey[V]{list, FirstToken(path)}]
}

func (all links[V]) add(list *siblings[V], child *node[V]) {
	l := &link[V]{previous: &list.head}
	l.child.Store(child)
	if next := list.first(); next != nil {
		l.next.Store(next)
		next.previous = l
	}
	list.head.next.Store(l)
	all[linkKey[V]{list, FirstToken(child.label)}] = l
}

func (all links[V]) remove(list *siblings[V], child *node[V]) {
	l := all.find(list, child.label)
	next := l.next.Load()
	if l.previous.next.Store(next); next != nil {
		next.previous = l.previous
	}
	all.forget(list, child)
}

// forget leaves the list as it is, for the readers of a node that has been replaced.
func (all links[V]) forget(list *siblings[V], child *node[V]) {
	delete(all, linkKey[V]{list, FirstToken(child.label)})
}
