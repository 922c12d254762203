package fallback

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func FuzzParsePost(f *testing.F) {
	h := newHandle("NODE7")
	for _, seed := range []string{"", "\n", " 0\n", h.String() + " 0\n[]\n", h.String() + " 99999999999999999999\n", h.String() + " 1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		h, p, err := parsePost(body)
		if err != nil {
			return
		}
		line, data, _ := strings.Cut(string(body), "\n")
		written, number, _ := strings.Cut(line, " ")
		if h.String() != written || fmt.Sprintf("%0*d", len(number), p.number) != number || string(p.data) != data {
			t.Fatalf("%q was read as %v and %+v", body, h, p)
		}
		opened, genuine := h.secret.open(h.secret.seal(p))
		if !genuine || opened.number != p.number || opened.offer || !bytes.Equal(opened.data, p.data) {
			t.Fatalf("%+v was passed on as %+v", p, opened)
		}
	})
}

func FuzzOnlyWhatWasSealedOpens(f *testing.F) {
	s := secret{1}
	f.Add([]byte{}, uint8(0))
	f.Add([]byte("ping\n"), uint8(20))
	f.Fuzz(func(t *testing.T, data []byte, at uint8) {
		if answer := new(Transport).Answer(data); verdict(answer[0]) != unknown {
			t.Fatalf("%q got %q", data, answer)
		}
		sealed := s.seal(piece{data: data})
		_, underAnother := secret{2}.open(sealed)
		_, cut := s.open(sealed[:int(at)%len(sealed)])
		sealed[max(int(at)%len(sealed), len(sessionKey{}))] ^= 1
		if _, changed := s.open(sealed); underAnother || cut || changed {
			t.Fatalf("opened under another secret: %v, cut: %v, changed: %v", underAnother, cut, changed)
		}
	})
}

// Whatever numbers come, what is run is 0, 1, 2 and so on, and has all that was taken but the early piece.
func FuzzInboxKeepsOrder(f *testing.F) {
	f.Add([]byte{0, 0, 2, 2, 1, 1, 9, 3})
	f.Fuzz(func(t *testing.T, numbers []byte) {
		var in inbox
		ran, took := 0, 0
		for _, number := range numbers {
			if in.add(piece{number: uint64(number & 0x7f), offer: number > 0x7f, data: []byte{number}}) == taken {
				took++
			}
			for _, data := range in.takeAll() {
				if int(data[0]) != ran {
					t.Fatalf("piece %d ran in the place of %d", data[0], ran)
				}
				ran++
			}
		}
		if ran+len(in.early) != took {
			t.Fatalf("%d were taken, and %d ran", took, ran)
		}
	})
}

func TestAnInboxIsBounded(t *testing.T) {
	var in inbox
	for in.add(piece{number: in.next}) == taken {
	}
	if len(in.pieces) != inboxBytes/pieceOverhead || in.add(piece{number: in.next, offer: true}) != busy {
		t.Fatalf("it took %d empty pieces", len(in.pieces))
	}
	if in.takeAll(); in.add(piece{number: in.next}) != taken {
		t.Fatal("it stays full")
	}
}
