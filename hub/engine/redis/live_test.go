//go:build unix

package redis

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestOnlyANodeThatWentSilentIsLost(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a := join(t, redis.URL)
	redis.CLI("ZADD", own+"nodes", "0", newConnectionID("LEFT"))
	lapse := func(connection string, ago time.Duration) {
		redis.CLI("ZADD", own+"nodes", fmt.Sprint(time.Now().Add(-ago).UnixMicro()), connection)
	}
	lapse(newConnectionID("CRASHED"), time.Second)
	lapse(newConnectionID("LONGAGO"), time.Hour)
	lapse(newConnectionID(a.Nodes().Self()), time.Second)
	for range 2 { // before the leases are removed, most likely, and after
		Eventually(t, "the lost", func() string {
			lost, err := a.Nodes().Lost()
			return fmt.Sprint(slices.Collect(maps.Keys(lost)), err)
		}, "[CRASHED] <nil>")
		Eventually(t, "the leases to be removed", func() string { return redis.CLI("ZCARD", own+"nodes") }, "1")
	}
	for i := range 40 {
		lapse(newConnectionID(fmt.Sprintf("N%c", 'A'+i)), time.Second)
	}
	Eventually(t, "the leases to be removed", func() string { return redis.CLI("ZCARD", own+"nodes") }, "1")
	Equal(t, "how many are remembered", redis.CLI("ZCARD", own+"lost"), "16")
}
