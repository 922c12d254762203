package httpconn

import (
	"slices"
	"testing"
)

func frame(kind, flags byte, size int) []byte {
	return append([]byte{0, byte(size >> 8), byte(size), kind, flags, 0, 0, 0, 1}, make([]byte, size)...)
}

func TestAHeaderIsContinuedUntilItsLastByte(t *testing.T) {
	var s frameScanner
	last := frame(continuationFrame, endHeaders, 300)
	for i, step := range []struct {
		input     []byte
		headers   int
		continued bool
	}{
		{slices.Concat([]byte(preface), frame(0, 0, 20), frame(headersFrame, endHeaders, 5)), 1, false},
		{frame(headersFrame, 0, 0), 1, true},
		{frame(continuationFrame, 0, 9), 0, true},
		{last[:len(last)-1], 0, true},
		{last[len(last)-1:], 0, false},
	} {
		if headers, valid := s.scan(step.input); !valid || headers != step.headers || s.continued != step.continued {
			t.Fatalf("step %d: %d headers, and the state %+v", i, headers, s)
		}
	}
}

func FuzzFrameScanner(f *testing.F) {
	f.Add(slices.Concat(frame(headersFrame, 0, 3), frame(continuationFrame, endHeaders, 0), frame(headersFrame, endHeaders, 1)), uint8(1))
	f.Fuzz(func(t *testing.T, frames []byte, step uint8) {
		input := append([]byte(preface), frames...)
		var whole, pieces frameScanner
		want, _ := whole.scan(input)
		for piece := range slices.Chunk(input, int(step)+1) {
			headers, _ := pieces.scan(piece)
			want -= headers
		}
		if want != 0 || whole != pieces {
			t.Errorf("in pieces the state is %+v and not %+v, and %d headers are missing", pieces, whole, want)
		}
	})
}
