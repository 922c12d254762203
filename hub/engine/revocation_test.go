package engine

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestTheSameSIDsAreKeptInAnyOrder(t *testing.T) {
	var all []Revocation
	for i := range 3 * MaxRevokedSIDs {
		all = append(all, Revocation{User: "alice", SID: strconv.Itoa(i % (2 * MaxRevokedSIDs)), At: int64(1 + i/7)})
	}
	var inOrder, shuffled LatestRevocations
	inOrder.Add(all...)
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	shuffled.Add(all...)
	kept := shuffled.List()
	if len(kept) != MaxRevokedSIDs || !slices.Equal(kept, inOrder.List()) || shuffled.Add(all...) {
		t.Fatalf("got %v, want %v", kept, inOrder.List())
	}
	until, _ := shuffled.sids.ForgottenUntil("alice")
	for _, r := range all {
		if _, found := shuffled.sids.Find(r.User, r.SID); !found && r.At > until {
			t.Errorf("%+v is lost", r)
		}
	}
}
