package auth

import (
	"strings"
	"testing"
	"unsafe"
)

func TestTheSIDClaim(t *testing.T) {
	v, longest := newVerifier(t, Options{}), strings.Repeat("x", MaxSIDSize)
	for claim, want := range map[string]string{
		`"phone"`: "phone", `9007199254740993`: "9007199254740993", `"` + longest + `"`: longest,
		`null`: "", `""`: "", `true`: "", `["a"]`: "", `"\ud83d"`: "", `"x` + longest + `"`: "",
	} {
		id := accept(t, v, userToken("alice", `"sid":`+claim))
		if err := v.Reload(usersMaySubscribe("a")); err != nil {
			t.Fatal(err)
		}
		if got := must(v.Regrant(id)).SID(); got != want {
			t.Errorf("%s: got %q, want %q", claim, got, want)
		}
	}
	if got := accept(t, v, userToken("root", `"sid":1`, `"sluice":{"admin":true}`)).SID(); got != "1" {
		t.Errorf("an admin's is %q", got)
	}
}

func TestAnIdentityStaysInItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(Identity{}); size > 144 {
		t.Errorf("it takes %d bytes", size)
	}
}
