package glob

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// numbered returns count texts, with each N of shape replaced by 0, 1, 2 and so on.
func numbered(count int, shape string) []string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = strings.ReplaceAll(shape, "N", strconv.Itoa(i))
	}
	return texts
}

// hostileShapes keep as many offsets of hostileName alive as they can, for as long as they can.
// Most begin with a class of their own, so that the patterns share no node.
var (
	hostileName   = "t." + strings.Repeat("a", 508) + "b7"
	hostileShapes = map[string]string{
		"few-stars":      "t.*a*b*N",
		"200-stars":      "t.[aN]" + strings.Repeat("*a", 200) + "*N",
		"question-marks": "t.[aN]*" + strings.Repeat("?", 490) + "N",
		"classes":        "t.[aN]*" + strings.Repeat("[ab]", 123) + "N",
		"one-wide-class": "t.[aN]*[" + strings.Repeat("x", 490) + "b]N",
		"long-literal":   "t.[aN]*" + strings.Repeat("a", 490) + "bN",
		"mixed":          "t.[aN]" + strings.Repeat("*a?[^b]", 70) + "*N",
	}
)

// benchmarkSearch looks the names up in turn; each must have the given number of matches.
func benchmarkSearch(b *testing.B, x *Index[string], matches int, names ...string) {
	b.ReportAllocs()
	var dst []string
	var next, steps, total int
	for b.Loop() {
		if dst, steps = x.Search(dst[:0], names[next]); len(dst) != matches {
			b.Fatalf("%q matches %d patterns", names[next], len(dst))
		}
		total += steps
		if next++; next == len(names) {
			next = 0
		}
	}
	b.ReportMetric(float64(total)/float64(b.N), "steps/op")
	if total > 0 {
		b.ReportMetric(float64(b.Elapsed())/float64(total), "ns/step")
	}
}

func BenchmarkSearchEmpty(b *testing.B) {
	benchmarkSearch(b, indexOf(), 0, "tenant.1234.device.56789")
}

func BenchmarkSearchTenants(b *testing.B) {
	benchmarkSearch(b, indexOf(numbered(10_000, "tenant.N.*")...), 1, "tenant.1234.device.56789")
}

// BenchmarkSearchScale looks up the same 100 names among their own patterns, and then among
// 1,000 times as many, which crowd them at every digit.
func BenchmarkSearchScale(b *testing.B) {
	for _, shape := range [][2]string{{"a.N.*", "a.N.cpu"}, {"*.N.cpu", "a.N.cpu"}, {"a.*.N", "a.cpu.N"}} {
		all, allNames := numbered(100_000, shape[0]), numbered(100_000, shape[1])
		var few, names []string
		for i := 0; len(few) < 100; i += 997 {
			few, names = append(few, all[i]), append(names, allNames[i])
		}
		for _, patterns := range [][]string{few, all} {
			b.Run(fmt.Sprintf("%s/%d", shape[0], len(patterns)), func(b *testing.B) {
				benchmarkSearch(b, indexOf(patterns...), 1, names...)
			})
		}
	}
}

// BenchmarkSearchHostile is one user's full allowance of patterns against the longest name.
func BenchmarkSearchHostile(b *testing.B) {
	for _, shape := range slices.Sorted(maps.Keys(hostileShapes)) {
		b.Run(shape, func(b *testing.B) {
			benchmarkSearch(b, indexOf(numbered(256, hostileShapes[shape])...), 1, hostileName)
		})
	}
}

func BenchmarkSearchClasses(b *testing.B) {
	benchmarkSearch(b, indexOf(numbered(10_000, "status.[Nx]")...), 0, "status.a")
}

var putShapes = []string{"tenant.N.*", "*.N.cpu", "status.[Nx]", "*[Nx]?", `a.\N[N]`}

func BenchmarkPutAndDelete(b *testing.B) {
	for _, shape := range putShapes {
		for _, count := range []int{100, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", shape, count), func(b *testing.B) {
				patterns := numbered(count+1, shape)
				x := indexOf(patterns[:count]...)
				b.ReportAllocs()
				for b.Loop() {
					x.Put(patterns[count], "")
					x.Delete(patterns[count])
				}
			})
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, c := range [][3]string{
		{"literal", "tenant.1234.device.56789", "tenant.1234.device.56789"},
		{"prefix", "tenant.1234.*", "tenant.1234.device.56789"},
		{"hostile", "t.*" + strings.Repeat("[ab]", 100) + "7", hostileName},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				if !Match(c[1], c[2]) {
					b.Fatal("no match")
				}
			}
		})
	}
}
