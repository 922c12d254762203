package glob

import (
	"iter"
	"math/bits"
	"strings"
)

const (
	// maxOffset is the length of the longest name that offsets can describe. It is above the
	// gateway's limit on names; a longer name still gets the right answer, by a plain scan.
	maxOffset = len(offsets{})*64 - 1

	// directBudget is how many comparisons a search makes before a byteTable pays for itself.
	directBudget = 4096
)

// offsets is a set of places in a name, from 0 to its length.
type offsets [9]uint64

func (o *offsets) add(at int) {
	o[uint(at)/64] |= 1 << (uint(at) % 64)
}

func (o *offsets) has(at int) bool {
	return o[uint(at)/64]&(1<<(uint(at)%64)) != 0
}

// subject is the name under search, and the state of that search.
type subject struct {
	name  string
	work  int        // done so far
	spent int        // comparisons made without the table
	table *byteTable // built once directBudget is spent
}

// words returns the part of a set that this name can use.
func (s *subject) words(o *offsets) []uint64 {
	return o[:uint(len(s.name))/64+1]
}

// before yields the members of o at which the name has a byte.
func (s *subject) before(o *offsets) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s.words(o) {
			for ; word != 0; word &= word - 1 {
				if at := i*64 + bits.TrailingZeros64(word); at == len(s.name) || !yield(at) {
					return
				}
			}
		}
	}
}

// advance replaces the offsets at which label may begin, of which there must be one, with those
// at which it then ends. It reports whether there are any.
func (s *subject) advance(o *offsets, label string) bool {
	for label != "" {
		var step string
		alive, spentBefore := true, s.spent
		switch {
		case label[0] == '*':
			step = label[:1]
			s.skipAny(o)
		case s.table != nil:
			step = FirstToken(label)
			alive = s.table.advance(o, step)
			s.work += len(step) / 2 * tokenWork
		case special[label[0]]:
			step = FirstToken(label)
			alive = s.skipToken(o, step)
		default:
			step = label[:plainLen(label)]
			alive = s.skipText(o, step)
		}
		s.work += tokenWork + len(step) + (s.spent-spentBefore)*offsetWork
		if s.spent > directBudget && s.table == nil {
			s.table, s.work = newByteTable(s.name), s.work+tableWork
		}
		if !alive {
			return false
		}
		label = label[len(step):]
	}
	return true
}

// skipAny adds every offset after the first.
func (s *subject) skipAny(o *offsets) {
	words := s.words(o)
	var fill uint64
	for i, word := range words {
		words[i] = fill | word | -word
		if word != 0 {
			fill = ^uint64(0)
		}
	}
	words[len(words)-1] &= 2<<(uint(len(s.name))%64) - 1
}

func (s *subject) skipText(o *offsets, text string) (alive bool) {
	var ends offsets
	name, tried := s.name, 0
	for at := range s.before(o) {
		tried++
		if name[at] == text[0] && strings.HasPrefix(name[at:], text) {
			ends.add(at + len(text))
			alive = true
		}
	}
	s.spent += tried
	*o = ends
	return alive
}

func (s *subject) skipToken(o *offsets, token string) (alive bool) {
	var ends offsets
	for at := range s.before(o) {
		s.spent += len(token)
		if accepts(token, s.name[at]) {
			ends.add(at + 1)
			alive = true
		}
	}
	*o = ends
	return alive
}

// byteTable tests a token at all offsets of a name at once, so that hostile patterns cost by
// their length alone, not by that times the name's. Row r holds the offsets of the bytes that
// rank below r, which makes any range of bytes the difference of two rows.
type byteTable [257]offsets

func newByteTable(name string) *byteTable {
	t := new(byteTable)
	for at := range len(name) {
		t[rank(int8(name[at]))+1].add(at)
	}
	for r := 1; r < len(t); r++ {
		for i := range t[r] {
			t[r][i] |= t[r-1][i]
		}
	}
	return t
}

// advance moves each offset over one byte that token accepts, and reports whether any is left.
func (t *byteTable) advance(o *offsets, token string) bool {
	below, through := &t[0], &t[256] // The accepted offsets are in through and not in below.
	switch token[0] {
	case '?':
	case '[':
		var listed offsets
		members, negated := openClass(token)
		for members.more() {
			var low, high int8
			low, high, members = members.cut()
			for i := range listed {
				listed[i] |= t[rank(high)+1][i] &^ t[rank(low)][i]
			}
		}
		if negated {
			below = &listed
		} else {
			through = &listed
		}
	default:
		r := rank(int8(token[len(token)-1]))
		below, through = &t[r], &t[r+1]
	}

	var carry, left uint64
	for i := range o {
		accepted := o[i] & through[i] &^ below[i]
		o[i], carry = accepted<<1|carry, accepted>>63
		left |= accepted
	}
	return left != 0
}
