package redis

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/hub/glob"
)

var anyPatterns = rapid.SliceOfN(rapid.StringMatching(`[a-e]([a-eé]|\\\*){0,3}(\*|\?|\*a|\[ab\]\*)?`), 1, 200)

func wanting(patterns []string) *wantedPatterns {
	w := &wantedPatterns{scopes: map[string]patternSet{}}
	for _, pattern := range patterns {
		w.count("*", pattern, +1)
	}
	return w
}

func TestPlanIsSmallDisjointAndComplete(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns := anyPatterns.Draw(t, "patterns")
		w := wanting(patterns)
		plan := w.plan(nil, nil)
		if len(plan) > maxCovers {
			t.Fatalf("%d covers", len(plan))
		}
		for i, cover := range plan {
			if slices.ContainsFunc(plan[:i], func(other string) bool { return mayOverlap(cover, other) }) {
				t.Fatalf("%q overlaps another of %q", cover, plan)
			}
		}
		for _, pattern := range patterns {
			if plan.coverOf(pattern) == "" {
				t.Fatalf("%q is not in %q", pattern, plan)
			}
			w.count("*", pattern, -1)
		}
		if len(w.scopes) > 0 {
			t.Fatalf("%q are left", w.all())
		}
	})
}

func TestPlanUnderAnACLLosesNothingThatItCouldHave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns, allowed := anyPatterns.Draw(t, "patterns"), newCoverSet(anyPatterns.Draw(t, "allowed"))
		held, w, refused := allowed[:len(allowed)/2], wanting(patterns), map[string]bool{}
		plan := w.plan(held, refused)
		for ; len(plan.without(allowed.has)) > 0; plan = w.plan(held, refused) {
			for _, cover := range plan.without(allowed.has) {
				refused[cover] = true
			}
		}
		for _, pattern := range patterns {
			possible := allowed.has(pattern) || slices.ContainsFunc(held, func(cover string) bool { return glob.Covers(cover, pattern) })
			if possible && plan.coverOf(pattern) == "" {
				t.Fatalf("%q is not in %q, after the refusal of %q", pattern, plan, slices.Sorted(maps.Keys(refused)))
			}
		}
	})
}

func TestAnInnerStarReachesRedisOnlyWhereNothingElseIsAllowed(t *testing.T) {
	for _, test := range []struct{ scope, pattern, refused, want string }{
		{"*", "m:*aaab", "", "m:*"}, {"*", "*a*", "", "*"}, {"*", "m:?a*", "", "m:?a*"},
		{"*", "m:*aaab", "m:*", "m:*aaab"}, {"m:*:x", "m:*:x", "", "m:*:x"},
	} {
		w := wanting(nil)
		w.count(test.scope, test.pattern, +1)
		if plan := w.plan(nil, map[string]bool{test.refused: true}); !slices.Equal(plan, coverSet{test.want}) {
			t.Errorf("%+v: got %q", test, plan)
		}
	}
}
