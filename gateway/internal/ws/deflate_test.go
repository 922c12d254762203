package ws

import (
	"bytes"
	"compress/flate"
	"io"
	"net/http"
	"strings"
	"testing"
)

func FuzzOffers(f *testing.F) {
	f.Add(`x; a="b", permessage-deflate; client_max_window_bits="1\0"; server_max_window_bits=15`)
	f.Add("Permessage-Deflate;server_no_context_takeover")
	f.Fuzz(func(t *testing.T, line string) {
		header := http.Header{}
		header.Set(extensionsHeader, line)
		offer, acceptable := chooseOffer(header)
		if !acceptable {
			return
		}
		for part := range strings.SplitSeq(offer.answer(), "; ") {
			if name, _, _ := strings.Cut(part, "="); name != "client_no_context_takeover" && !strings.Contains(strings.ToLower(line), name) {
				t.Errorf("%q was answered with %q", line, part)
			}
		}
	})
}

// A pooled inflater reads what the standard library does, whatever it was given before.
func FuzzInflate(f *testing.F) {
	f.Add([]byte("\xf2\x48\xcd\xc9\xc9\x07\x00"), []byte("\xf2\x00\x11\x00\x00")) // RFC 7692's, where the second refers to the first
	f.Add([]byte("\xff"), []byte("\xf3\x48\xcd\xc9\xc9\x07\x00\x00"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		i := inflaters.Get().(*inflater)
		defer inflaters.Put(i)
		for _, message := range [][]byte{first, second} {
			message = append(bytes.Clone(message), messageEnd...)
			i.reset(message)
			got, err := io.ReadAll(i)
			if want, wantErr := io.ReadAll(flate.NewReader(bytes.NewReader(message))); err == nil && (wantErr != nil || !bytes.Equal(got, want)) {
				t.Errorf("%x: got %.100q, want %.100q (%v)", message, got, want, wantErr)
			}
		}
	})
}
