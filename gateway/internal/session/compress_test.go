package session

import (
	"testing"
	"time"
)

func TestAUsersSessionsShareAnAllowanceForCompression(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		first, second, other := signedIn(r, "alice"), signedIn(r, "alice"), signedIn(r, "bob")
		first.ChargeCompression(20_000_000)
		want(t, "within the burst", second.MayCompress(), true)
		first.ChargeCompression(20_000_000)
		want(t, "beyond it", second.MayCompress(), false)
		want(t, "another user", other.MayCompress(), true)
		time.Sleep(time.Second)
		want(t, "later", second.MayCompress(), true)
	})
}

func TestInflatingIsPaidFor(t *testing.T) {
	limited(t, func(t *testing.T, r *Registry) {
		for user, sizes := range map[string][2]int{"bombs": {1000, 1_000_000}, "empty blocks": {70_000, 0}} {
			p := signedIn(r, user)
			waited := timed(func() {
				p.give(func() {
					for range 100 {
						p.BeginInflating(sizes[0])
						p.NoteInflated(sizes[1])
					}
				})
			})
			want(t, user+" wait for 2.6 s", waited.Round(200*time.Millisecond), 2600*time.Millisecond)
		}
	})
}
