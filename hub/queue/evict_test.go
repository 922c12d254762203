package queue

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type client struct {
	account Account
	dropped bool
}

func (c *client) Account() Account   { return c.account }
func (c *client) Dropped(Limit, int) { c.dropped = true }

func TestRoomIsMadeByAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const kb = 1 << 10
		group := NewGroup(Limits{}, func(time.Duration) {})
		defer group.Close()
		hold := func(name string, anonymous bool, bytes int) *client {
			c := &client{account: Account{name, anonymous}}
			group.NewHolding(c).Add(bytes)
			return c
		}
		inOrder := []*client{
			hold("address", true, 30*kb),
			hold("greedy", false, 300*kb), hold("greedy", false, 290*kb),
			hold("honest", false, 500*kb), // the largest, though not of the user who holds most
			hold("greedy", false, 280*kb),
			hold("address", true, 3*kb),
		}
		for i := range len(inOrder) - 1 {
			_, held := group.Usage()
			group.SetLimits(Limits{MaxMemory: Size(held)})
			synctest.Wait()
			if next := slices.IndexFunc(inOrder, func(c *client) bool { return !c.dropped }); next != i+1 {
				t.Fatalf("after %d evictions, the first that is left is %d", i+1, next)
			}
		}
	})
}
