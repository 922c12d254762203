package glob

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

func indexOf(patterns ...string) *Index[string] {
	x := new(Index[string])
	for _, pattern := range patterns {
		x.Put(pattern, pattern)
	}
	return x
}

func matches(x *Index[string], name string) []string {
	found, _ := x.Search(nil, name)
	return found
}

// checkAgainstScan compares a search with Match, both as it runs and when forced onto its table.
func checkAgainstScan(t rapid.TB, x *Index[string], name string) {
	t.Helper()
	var want []string
	for pattern := range x.All() {
		if Match(pattern, name) {
			want = append(want, pattern)
		}
	}
	slices.Sort(want)
	searches := [][]string{matches(x, name)}
	if root := x.root.Load(); root != nil && name != "" && len(name) <= maxOffset {
		searches = append(searches, root.follow(nil, &search[string]{subject: subject{name: name, table: newByteTable(name)}}, 0))
	}
	for i, got := range searches {
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("search %d for %q: got %q, want %q", i, name, got, want)
		}
	}
}

// checkShape fails if a node could be dropped or joined, lies off its patterns' path, or has left a link behind.
func checkShape(t rapid.TB, x *Index[string]) {
	if listed := checkNode(t, x.root.Load(), ""); listed != len(x.links) {
		t.Fatalf("%d links are in lists, and %d in the map", listed, len(x.links))
	}
}

func checkNode(t rapid.TB, n *node[string], above string) (listed int) {
	if n == nil {
		return 0
	}
	if n.compacted(nil) != n {
		t.Fatalf("the node at %q is not needed", above+n.label)
	}
	for end, e := range n.entries {
		if want := above + n.label + strings.Repeat("*", end); e != nil && e.pattern != want {
			t.Fatalf("%q lies at %q", e.pattern, want)
		}
	}
	for child := range n.children {
		if listed += checkNode(t, child, above+n.label); child.plain == 0 {
			listed++
		}
	}
	return listed
}

func TestIndexAgreesWithRedis(t *testing.T) {
	all, x := vectors(t), indexOf()
	for _, v := range all {
		x.Put(v.Pattern, v.Pattern)
	}
	for _, v := range all {
		if got := slices.Contains(matches(x, v.Channel), v.Pattern); got != v.Match {
			t.Errorf("%q on %q: got %v", v.Pattern, v.Channel, got)
		}
		checkAgainstScan(t, x, v.Channel)
	}
}

func TestIndexActsLikeAMapAndAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, model := indexOf(), map[string]string{}
		pool := rapid.SampledFrom(rapid.SliceOfN(patterns, 1, 40).Draw(t, "pool"))
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				pattern := pool.Draw(t, "pattern")
				x.Put(pattern, pattern)
				model[pattern] = pattern
			},
			"delete": func(t *rapid.T) {
				pattern := pool.Draw(t, "pattern")
				x.Delete(pattern)
				delete(model, pattern)
			},
			"": func(t *rapid.T) {
				if got := maps.Collect(x.All()); !maps.Equal(got, model) {
					t.Fatalf("holds %d: %q, want %q", len(got), got, model)
				}
				pattern := pool.Draw(t, "pattern")
				want, held := model[pattern]
				if got, ok := x.Get(pattern); got != want || ok != held {
					t.Fatalf("Get(%q) = %q, %v", pattern, got, ok)
				}
				checkShape(t, x)
				checkAgainstScan(t, x, names.Draw(t, "name"))
			},
		})
	})
}

func TestIndexOnNamesOfEveryLength(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(count int, pieces ...string) string {
		var b strings.Builder
		for range count {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return b.String()
	}
	x := indexOf()
	for range 20 {
		pattern := text(1+random.IntN(10), "*", "*", "a", "b", "abba", "?", "[^a]", "[b-c]", strings.Repeat("?", 62))
		x.Put(pattern, pattern)
	}
	for length := range maxOffset + 10 {
		checkAgainstScan(t, x, text(length, "a", "b"))
	}
}

func TestIndexOnHostilePatterns(t *testing.T) {
	for shape, pattern := range hostileShapes {
		x := indexOf(numbered(8, pattern)...)
		if got := matches(x, hostileName); len(got) != 1 {
			t.Errorf("%s: %d matches, want 1", shape, len(got))
		}
		checkAgainstScan(t, x, hostileName)
	}
}

func TestPutReplacesTheValue(t *testing.T) {
	x := indexOf("a*", "a**")
	x.Put("a*", "new")
	got, _ := x.Search([]string{"kept"}, "ab")
	if want := []string{"kept", "new", "a**"}; !slices.Equal(got, want) || len(maps.Collect(x.All())) != 2 {
		t.Errorf("got %q of %d, want %q", got, len(maps.Collect(x.All())), want)
	}
}

func TestDeletingInALoopFreesEveryNode(t *testing.T) {
	x := indexOf(allStrings(`ab*[\`, 4)...)
	for range x.All() {
		break // The iterator must stop when asked.
	}
	for pattern := range x.All() {
		x.Delete(pattern)
	}
	if left := len(maps.Collect(x.All())); left != 0 || x.root.Load() != nil {
		t.Errorf("%d patterns are left, under %v", left, x.root.Load())
	}
}

func TestSearchDoesNotAllocateOrKeepTheName(t *testing.T) {
	x := indexOf("tenant.1.*", "*.cpu", "tenant.?.*.[a-c]pu", "*.1.*", "other")
	name, dst := []byte("tenant.1.host.cpu"), make([]string, 0, 4)
	allocs := testing.AllocsPerRun(10, func() {
		dst, _ = x.Search(dst[:0], string(name)) // The copy is on the stack unless it escapes.
	})
	if allocs != 0 || len(dst) != 4 {
		t.Errorf("%v allocations for %q", allocs, dst)
	}
}

func TestChangingAPatternAllocatesNoMoreAmongMany(t *testing.T) {
	for _, shape := range putShapes {
		allocated := func(count int) uint64 {
			patterns := numbered(count, shape)
			x := indexOf(patterns...)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for _, pattern := range patterns[count-100:] {
				x.Delete(pattern)
				x.Put(pattern, "")
			}
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if few, many := allocated(100), allocated(5000); many > 3*few {
			t.Errorf("%s: %d bytes among few, and %d among many", shape, few, many)
		}
	}
}

func TestStepsFollowTheWork(t *testing.T) {
	honest := slices.Concat(numbered(5000, "a.N.*"), numbered(5000, "*.N.cpu"), numbered(5000, "a.*.N"))
	if _, steps := indexOf(honest...).Search(nil, "a.1234.cpu"); steps == 0 || steps > 100 {
		t.Errorf("%d steps among ordinary patterns", steps)
	}
	if _, steps := indexOf(numbered(1000, "status.[Nx]")...).Search(nil, "status.a"); steps < 1000 {
		t.Errorf("%d steps among 1,000 classes", steps)
	}
}

func TestBlameFallsOnThoseWhoCauseTheWork(t *testing.T) {
	for _, name := range []string{"t.a", hostileName, strings.Repeat(hostileName, 2)} {
		x := new(Index[string])
		x.Put("t.*", "honest")
		x.Put("u.[a]", "unrelated")
		for i, pattern := range numbered(40, "t.[xN]?") {
			x.Put(pattern, []string{"light", "heavy", "heavy", "heavy"}[i%4])
		}
		_, steps := x.Search(nil, name)
		blamed := map[string]int{}
		for step := range steps {
			value, _ := x.Blame(name, step)
			blamed[value]++
		}
		if ratio := float64(blamed["heavy"]) / float64(blamed["light"]); ratio < 2.5 || ratio > 3.5 ||
			blamed["honest"] > steps/20 || blamed["unrelated"] > 1 || blamed[""] > 0 {
			t.Errorf("a name of %d bytes: %v", len(name), blamed)
		}
		if value, ok := x.Blame(name, steps); ok {
			t.Errorf("%q is blamed for a step past the last", value)
		}
	}
}

func TestSearchesRunBesideAWriter(t *testing.T) {
	const name = "a.12.cpu"
	steady := []string{"*.12.cpu", "a.*.cpu", "a.1?.*", "a.12.*", name}
	churn := append(allStrings("a.1*", 3), "a.12.c", "a.12.cp?", "*.12.", "*.12.mem", "a.*.c*", "a.1?x", "a.12.cpux", "a.[1]2.cpu", "a.[12]*", "a.?2.cpu", "a.1[2]*")
	x := indexOf(steady...)

	var latest atomic.Int64 // the last numbered pattern whose Put has returned
	var done atomic.Bool
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				got := slices.Sorted(slices.Values(matches(x, name)))
				for i, pattern := range got {
					if !Match(pattern, name) || i > 0 && pattern == got[i-1] {
						t.Errorf("%q is wrong or repeated", pattern)
					}
				}
				all := maps.Collect(x.All())
				x.Blame(name, 5)
				for _, pattern := range steady {
					if !slices.Contains(got, pattern) || all[pattern] == "" {
						t.Errorf("%q is missing", pattern)
					}
				}
				if n := latest.Load(); n > 0 && !slices.Contains(matches(x, fmt.Sprint("n", n, ".")), fmt.Sprint("n", n, ".*")) {
					t.Errorf("pattern %d is missing after its Put", n)
				}
			}
		})
	}
	random := rand.New(rand.NewPCG(3, 4))
	for n := int64(1); n <= 2000 && !t.Failed(); n++ {
		pattern := churn[random.IntN(len(churn))]
		x.Put(pattern, pattern)
		x.Delete(churn[random.IntN(len(churn))])
		pattern = fmt.Sprint("n", n, ".*")
		x.Put(pattern, pattern)
		latest.Store(n)
	}
	done.Store(true)
	readers.Wait()
}

// FuzzIndex puts each line of its input, or deletes it if it is there.
func FuzzIndex(f *testing.F) {
	f.Add("a*\na**\n*a*b\n[a-]x\n[a-\n\\\n\\*\na*", "aab")
	f.Add("*.1.cpu\n*.12.cpu\na.*.1\n*[^.]?u\n\n*", "a.1.12.cpu")
	f.Add("*a*a*b\n*??a\n*[a-c]*", strings.Repeat("ab", 70))
	f.Fuzz(func(t *testing.T, script, name string) {
		x := indexOf()
		for pattern := range strings.SplitSeq(script, "\n") {
			if _, ok := x.Get(pattern); ok {
				x.Delete(pattern)
			} else {
				x.Put(pattern, pattern)
			}
		}
		checkShape(t, x)
		checkAgainstScan(t, x, name)
	})
}
