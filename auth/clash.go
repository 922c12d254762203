package auth

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/hub/glob"
)

// checkClashes refuses two grants that can name one channel, where a value in the one can equal
// what the other has as plain text, or takes from another claim: "room:{sub}" and "room:{claim.groups}".
// A value that only lies under the other's wildcard is no clash: "dm:{sub}:*" and "dm:*:{sub}" share their channels on purpose.
func (p *policy) checkClashes() error {
	templates := slices.Concat(p.subscribe, p.publish, p.presence)
	separators := strings.Join(slices.Collect(maps.Values(p.delimiters)), "")
	for _, candidate := range templates {
		steps := p.steps(candidate, "")
		for _, owner := range templates {
			if owner.text == candidate.text {
				continue
			}
			alphabet := "xyz0" + candidate.text + owner.text // a few that any value may hold, and all that the two name
			// The owner's real channels are at stake, and in those an inner star stands for one part of a name.
			if channel, found := findClash(steps, p.steps(owner, separators), alphabet); found {
				return fmt.Errorf("grants.users: a value in %q can spell a channel of %q, such as %q; give each a beginning of its own or, "+
					"if two claims name the same things, list both in one placeholder, as in {claim.readers|claim.writers}", candidate.text, owner.text, channel)
			}
		}
	}
	return nil
}

// A step is a part of a template that takes one character or, if it repeats, any number of them.
type step struct {
	takes   func(rune) bool
	repeats bool
	literal bool
	claims  []string // those of its placeholder, if it is part of one
}

// imitates reports whether the step is a value that stands where the other means something else.
func (s step) imitates(other step) bool {
	shared := slices.ContainsFunc(s.claims, func(claim string) bool { return slices.Contains(other.claims, claim) })
	return s.claims != nil && (other.literal || other.claims != nil && !shared)
}

// steps takes a template apart. A star that is not at its very end takes none of the separators.
func (p *policy) steps(t template, separators string) []step {
	steps := globSteps(t.head, separators)
	for _, ph := range t.placeholders {
		takes := func(c rune) bool {
			return slices.ContainsFunc(ph.claims, func(claim string) bool { return !strings.ContainsRune(p.delimiters[claim], c) })
		}
		steps = append(steps, step{takes: takes, claims: ph.claims}, step{takes: takes, claims: ph.claims, repeats: true})
		steps = append(steps, globSteps(ph.tail, separators)...)
	}
	if last := &steps[len(steps)-1]; last.repeats && last.claims == nil {
		last.takes = func(rune) bool { return true }
	}
	return steps
}

func globSteps(pattern, separators string) (steps []step) {
	for pattern != "" {
		token := glob.FirstToken(pattern)
		switch {
		case token == "*":
			steps = append(steps, step{takes: func(c rune) bool { return !strings.ContainsRune(separators, c) }, repeats: true})
		case glob.Prefix(token) == "":
			steps = append(steps, step{takes: func(c rune) bool { return glob.Match(token, string(c)[:1]) }})
		default:
			escape := len(token) - 1
			literal, size := utf8.DecodeRuneInString(pattern[escape:])
			token = pattern[:escape+size]
			steps = append(steps, step{takes: func(c rune) bool { return c == literal }, literal: true})
		}
		pattern = pattern[len(token):]
	}
	return steps
}

// findClash walks two templates side by side, in search of a short channel that both match
// and in which the candidate imitates something of the owner's.
func findClash(candidate, owner []step, alphabet string) (channel string, found bool) {
	type position struct {
		candidate, owner int // the steps that come next
		imitated         bool
	}
	channels, queue := map[position]string{{}: ""}, []position{{}}
	reach := func(next position, channel string) {
		if _, seen := channels[next]; !seen {
			channels[next], queue = channel, append(queue, next)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if at.candidate < len(candidate) && candidate[at.candidate].repeats {
			reach(position{at.candidate + 1, at.owner, at.imitated}, channels[at])
		}
		if at.owner < len(owner) && owner[at.owner].repeats {
			reach(position{at.candidate, at.owner + 1, at.imitated}, channels[at])
		}
		if at.candidate == len(candidate) || at.owner == len(owner) {
			continue
		}
		a, b := candidate[at.candidate], owner[at.owner]
		for _, c := range alphabet {
			if a.takes(c) && b.takes(c) {
				reach(position{a.after(at.candidate), b.after(at.owner), at.imitated || a.imitates(b)}, channels[at]+string(c))
				break
			}
		}
	}
	channel, found = channels[position{len(candidate), len(owner), true}]
	return channel, found
}

// after returns the step that comes next, once this one at that index has taken a character.
func (s step) after(index int) int {
	if s.repeats {
		return index
	}
	return index + 1
}
