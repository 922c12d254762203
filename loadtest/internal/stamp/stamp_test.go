package stamp

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func scanInPieces(text []byte, size int) (found []Stamp) {
	var scanner Scanner
	for piece := range slices.Chunk(text, size) {
		found = scanner.Scan(scanner.Scan(found, piece), nil)
	}
	return found
}

func TestStampsSurviveJSONAndAnyCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.Make[Stamp]()).Draw(t, "stamps")
		events := []map[string]string{}
		for _, s := range want {
			events = append(events, map[string]string{"by": "~a user~", "data": string(s.Append(nil))})
		}
		text, _ := json.Marshal(events)
		if got := scanInPieces(text, rapid.IntRange(1, 100).Draw(t, "piece")); !slices.Equal(got, want) {
			t.Fatalf("got %v from %s", got, text)
		}
	})
}

func FuzzScan(f *testing.F) {
	one := string(Stamp{1, 2, 3}.Append(nil))
	f.Add([]byte("~"+one+one+"~@@"+one[:24]+"P"+one), uint8(6))
	f.Add([]byte("xx"+one+one+one), uint8(23))
	plain := regexp.MustCompile(`~[@-O]{24}`)
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		var got []byte
		for _, s := range scanInPieces(text, int(size)+1) {
			got = s.Append(got)
		}
		if want := bytes.Join(plain.FindAll(text, -1), nil); !bytes.Equal(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	event := Stamp{1, 2, 3}.Append([]byte(`{"type":"message","channel":"loadtest.abcdef.0","data":"`))
	text := bytes.Repeat(append(event, bytes.Repeat([]byte("x"), 103)...), 500)
	var scanner Scanner
	var found []Stamp
	b.ReportAllocs()
	for b.Loop() {
		found = scanner.Scan(found[:0], text)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(found)), "ns/message")
}
