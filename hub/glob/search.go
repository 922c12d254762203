package glob

import "math"

// A search visits each node at most once, so it reports no pattern twice and never backtracks.
// Until a wildcard, the path to a node can only end at one offset of the name, and follow
// compares plain text. After one it may end at many, which spread carries along together.
type search[V any] struct {
	subject
	blameAt int      // an amount of work
	blamed  *node[V] // on which the search went past it
}

// What the parts of a search count as work, in proportion to the time that they take.
// The search benchmarks report what a step then costs.
const (
	stepWork   = 15
	followWork = 6    // a node that is compared as plain text, beside 1 for each byte
	spreadWork = 15   // any other node
	tokenWork  = 15   // a token or a run of text, or a member of a class that the table tests
	offsetWork = 3    // trying one byte of a pattern at one offset
	tableWork  = 8000 // building a byteTable
)

// charge adds work, and puts down to n all that was done since the last charge.
func (s *search[V]) charge(n *node[V], work int) {
	if s.work += work; s.work > s.blameAt {
		s.blamed, s.blameAt = n, math.MaxInt
	}
}

func (s *search[V]) run(dst []V, root *node[V]) []V {
	switch {
	case root == nil:
	case s.name != "":
		return root.follow(dst, s, 0)
	case root.label == "": // Only the empty pattern matches the empty name.
		return root.entries[exact].appendTo(dst)
	}
	return dst
}

// follow appends the matches at and below n, whose label must begin at offset at.
func (n *node[V]) follow(dst []V, s *search[V], at int) []V {
	name := s.name
	for n != nil {
		if n.plain > len(name)-at {
			return dst
		}
		s.charge(n, followWork+n.plain)
		// Labels are mostly a byte or a few, for which a loop beats the call that == makes.
		for i := range n.plain {
			if n.label[i] != name[at+i] {
				return dst
			}
		}
		at += n.plain
		if n.plain < len(n.label) {
			return n.spreadFrom(dst, s, at)
		}

		dst = n.entries[open].appendTo(dst)
		for l := n.others.first(); l != nil; l = l.next.Load() {
			dst = l.child.Load().spreadFrom(dst, s, at)
		}
		if at == len(name) {
			return n.entries[exact].appendTo(dst)
		}
		n = n.childAt(name[at])
	}
	return dst
}

// spreadFrom appends the matches at and below n, whose plain beginning ended at offset at.
func (n *node[V]) spreadFrom(dst []V, s *search[V], at int) []V {
	if len(s.name) > maxOffset {
		return n.scan(dst, s)
	}
	var from offsets
	from.add(at)
	return n.spread(dst, s, n.label[n.plain:], &from)
}

// spread appends the matches at and below n, whose remaining label may begin at any of from.
func (n *node[V]) spread(dst []V, s *search[V], label string, from *offsets) []V {
	ends := *from
	alive := s.advance(&ends, label)
	if s.charge(n, spreadWork); !alive {
		return dst
	}
	dst = n.entries[open].appendTo(dst)
	if ends.has(len(s.name)) {
		dst = n.entries[exact].appendTo(dst)
	}
	for l := n.others.first(); l != nil; l = l.next.Load() {
		child := l.child.Load()
		dst = child.spread(dst, s, child.label, &ends)
	}
	if len(n.byByte) == 0 {
		return dst
	}

	// A child whose byte comes at just one of the ends is back on the quick path.
	var seen, repeated byteSet
	count := 0
	for at := range s.before(&ends) {
		count++
		if c := s.name[at]; !seen.add(c) {
			repeated.add(c)
		}
	}
	s.charge(n, 2*count*offsetWork)
	var visited byteSet
	for at := range s.before(&ends) {
		c := s.name[at]
		switch child := n.childAt(c); {
		case child == nil:
		case !repeated.has(c):
			dst = child.follow(dst, s, at)
		case visited.add(c):
			dst = child.spread(dst, s, child.label, &ends)
		}
	}
	return dst
}

// scan tries the patterns at and below n one by one, for a name too long for offsets.
func (n *node[V]) scan(dst []V, s *search[V]) []V {
	for _, e := range n.entries {
		if e == nil {
			continue
		}
		s.charge(n, len(s.name)*offsetWork) // Match does not count, so this is one pass over the name.
		if Match(e.pattern, s.name) {
			dst = append(dst, e.value)
		}
	}
	for child := range n.children {
		dst = child.scan(dst, s)
	}
	return dst
}

func (e *entry[V]) appendTo(dst []V) []V {
	if e == nil {
		return dst
	}
	return append(dst, e.value)
}

type byteSet [4]uint64

func (b *byteSet) has(c byte) bool {
	return b[c/64]&(1<<(c%64)) != 0
}

// add reports whether c is new.
func (b *byteSet) add(c byte) bool {
	had := b.has(c)
	b[c/64] |= 1 << (c % 64)
	return !had
}
