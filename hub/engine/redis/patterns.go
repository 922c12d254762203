package redis

import (
	"cmp"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/sluice/sluice/hub/glob"
)

const (
	// maxCovers is for each scope. Redis tries every pattern of every node on every PUBLISH.
	maxCovers = 16

	// afterAll sorts after whatever may follow a prefix, since names are UTF-8.
	afterAll = "\xff"
)

// wantedPatterns are those of the node's sessions and of its keeper, from which it plans its covers.
type wantedPatterns struct {
	mu     sync.Mutex
	scopes map[string]patternSet // by the widest pattern that the namespace allows around them
}

type wantedPattern struct {
	prefix, text string
	refs         int
}

// A patternSet is in the order of literal prefixes, so the patterns under any one prefix are neighbours.
type patternSet struct{ *btree.BTreeG[wantedPattern] }

func byPrefix(a, b wantedPattern) bool {
	return cmp.Or(strings.Compare(a.prefix, b.prefix), strings.Compare(a.text, b.text)) < 0
}

// count changes the number of a pattern's users.
func (w *wantedPatterns) count(scope, text string, change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	set, known := w.scopes[scope]
	if !known {
		set = patternSet{btree.NewBTreeGOptions(byPrefix, btree.Options{NoLocks: true})}
		w.scopes[scope] = set
	}
	p := wantedPattern{prefix: glob.Prefix(text), text: text}
	before, _ := set.Get(p)
	if p.refs = before.refs + change; p.refs > 0 {
		set.Set(p)
	} else if set.Delete(p); set.Len() == 0 {
		delete(w.scopes, scope)
	}
}

func (w *wantedPatterns) has(scope, text string) (found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if set, known := w.scopes[scope]; known {
		_, found = set.Get(wantedPattern{prefix: glob.Prefix(text), text: text})
	}
	return found
}

// all holds the lock only to take copies, which share their memory with the originals.
func (w *wantedPatterns) all() (texts []string) {
	var sets []patternSet
	w.mu.Lock()
	for _, set := range w.scopes {
		sets = append(sets, patternSet{set.Copy()})
	}
	w.mu.Unlock()
	for _, set := range sets {
		set.Scan(func(p wantedPattern) bool { texts = append(texts, p.text); return true })
	}
	return texts
}

// plan returns the covers for all patterns, or as many as the refusals leave possible.
// It never leaves out a pattern that one of the held covers brings.
func (w *wantedPatterns) plan(held coverSet, refused map[string]bool) coverSet {
	w.mu.Lock()
	defer w.mu.Unlock()
	var covers []string
	for scope, set := range w.scopes {
		covers = append(covers, set.plan(scope, held, refused)...)
	}
	return newCoverSet(covers).without(func(cover string) bool { return refused[cover] })
}

// plan falls back on what an ACL is likeliest to list, since it allows a pattern only by its exact text.
func (s patternSet) plan(scope string, held coverSet, refused map[string]bool) (covers []string) {
	for _, g := range s.groups() {
		switch cover := g.cover(scope); {
		case !refused[cover]:
			covers = append(covers, cover)
		case g.first == g.last && !refused[g.first.text]:
			covers = append(covers, g.first.text)
		case !refused[scope]:
			return []string{scope}
		default:
			covers = append(covers, s.coverEach(g, held)...)
		}
	}
	return covers
}

// A group is all the patterns under one prefix.
type group struct{ first, last wantedPattern }

func (g group) prefix() string {
	a, b, length := g.first.prefix, g.last.prefix, 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return a[:length]
}

// cover keeps an inner star from Redis, where it can cost every PUBLISH the product of two lengths, and nobody is charged.
// The scope is the operator's own, and nothing wider is allowed.
func (g group) cover(scope string) string {
	if text := g.first.text; g.first == g.last && (text == scope || !strings.Contains(strings.TrimRight(text, "*"), "*")) {
		return text
	}
	return allUnder(g.prefix())
}

func allUnder(prefix string) string { return glob.Escape(prefix) + "*" }

// groups divides the set into at most maxCovers, of which no two match the same channel. The widest are divided first.
func (s patternSet) groups() (final []group) {
	first, _ := s.Min()
	last, _ := s.Max()
	for queue := []group{{first, last}}; len(queue) > 0; queue = queue[1:] {
		if parts := s.divide(queue[0], maxCovers-len(final)-len(queue[1:])); parts != nil {
			queue = append(queue, parts...)
		} else {
			final = append(final, queue[0])
		}
	}
	return final
}

// divide goes by the byte after the group's prefix. It returns nil if a pattern has none, or there would be too many parts.
func (s patternSet) divide(g group, most int) (parts []group) {
	length := len(g.prefix()) + 1
	if length > len(g.first.prefix) {
		return nil
	}
	for part := g; len(parts) < most; {
		end := wantedPattern{prefix: part.first.prefix[:length] + afterAll}
		s.Descend(end, func(p wantedPattern) bool { part.last = p; return false })
		if parts = append(parts, part); part.last == g.last {
			return parts
		}
		part.first, _ = s.after(end)
	}
	return nil
}

// coverEach leaves each pattern with the held cover that brings it, or else as it is written.
func (s patternSet) coverEach(g group, held coverSet) (covers []string) {
	for p, found := g.first, true; found && !byPrefix(g.last, p); p, found = s.after(p) {
		cover := cmp.Or(held.coverOf(p.text), p.text)
		covers = append(covers, cover)
		if prefix := glob.Prefix(cover); cover == allUnder(prefix) && held.has(cover) {
			p.prefix = max(p.prefix, prefix+afterAll)
		}
	}
	return covers
}

func (s patternSet) after(pivot wantedPattern) (next wantedPattern, found bool) {
	s.Ascend(pivot, func(p wantedPattern) bool {
		next, found = p, byPrefix(pivot, p)
		return !found
	})
	return next, found
}
