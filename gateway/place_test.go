package gateway

import (
	"bytes"
	"testing"

	"github.com/sluice/sluice/hub/engine"
)

func FuzzParsePlace(f *testing.F) {
	f.Add(appendPlace(nil, engine.Place{Channel: "a", Bookmark: engine.Bookmark{Seq: 7, Back: 2}}))
	f.Add(bytes.Repeat([]byte{0xff}, 13))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, raw []byte) {
		if place, valid := parsePlace(raw); valid && !bytes.Equal(appendPlace(nil, place), raw) {
			t.Errorf("%q is read as %+v", raw, place)
		}
	})
}
