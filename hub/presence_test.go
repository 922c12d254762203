package hub

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// totals writes "TOTAL;" for each presence event, and counts those that it has encoded.
func totals(encoded *atomic.Int32) *Format {
	return &Format{Message: appendLine, Presence: func(change *PresenceChange) []byte {
		encoded.Add(1)
		return fmt.Appendf(nil, "%d;", change.Total)
	}}
}

func limitedTo(users int) SubscribeOptions {
	return SubscribeOptions{Presence: true, View: PresenceView{Limit: &users}}
}

func enter(t *testing.T, h *Hub, user string) {
	_, err := newPeer(t, h, lines).Track("a", engine.Entry{User: user}, 0, Permit{})
	expect(t, "the error", err, nil)
}

type countedLists struct {
	engine.Presence
	lists atomic.Int32
}

func (c *countedLists) List(channel string) ([]engine.Entry, error) {
	c.lists.Add(1)
	return c.Presence.List(channel)
}

func TestAWatchedChannelIsReadOnceAndAfterAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{})
		counted := &countedLists{Presence: h.engine.Presence}
		h.engine.Presence = counted
		for i := range 10 {
			newPeer(t, h, totals(new(atomic.Int32))).subscribe(t, "a", limitedTo(i))
			time.Sleep(time.Second)
			enter(t, h, strconv.Itoa(i))
			_, total, _ := h.PresenceOf(Unmetered{}, "a", []string{"0"})
			expect(t, "the total", total, i+1)
		}
		expect(t, "reads", counted.lists.Load(), 1)
		receiver{h}.Gap(engine.Name{})
		time.Sleep(time.Second)
		expect(t, "reads after a gap", counted.lists.Load(), 2)
	})
}

func TestACrowdSharesItsEventsAndHearsSeldomOfTheTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var encoded atomic.Int32
		var p *peer
		h, format := newTestHub(t, queue.Limits{}), totals(&encoded)
		for range 5000 {
			p = newPeer(t, h, format).subscribe(t, "a", limitedTo(1))
		}
		time.Sleep(time.Minute)
		encoded.Store(0)
		for i := range 100 {
			enter(t, h, strconv.Itoa(i))
			time.Sleep(30 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		expect(t, fmt.Sprint(encoded.Load(), " events in three seconds are few"), encoded.Load() <= 5, true)
		got := p.takeAll()
		expect(t, "the last", got[len(got)-4:], "100;")
	})
}

type chargedPeer struct {
	peer
	charged atomic.Int64
}

func (p *chargedPeer) ChargeDelivery(work time.Duration) { p.charged.Add(int64(work)) }

func TestWatchersPayForTheirViewsAndTheRoster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, users := newTestHub(t, queue.Limits{}), make([]string, 1000)
		for i := range users {
			users[i] = strconv.Itoa(i)
			enter(t, h, users[i])
		}
		before := h.Stats().HeldBytes
		watch := func(users ...string) *chargedPeer {
			p := new(chargedPeer)
			h.Init(&p.Subscriber, "watcher", totals(new(atomic.Int32)), p, p)
			p.subscribe(t, "a", SubscribeOptions{Presence: true, View: PresenceView{Users: users}})
			time.Sleep(time.Second)
			return p
		}
		held := func() int { return int(h.Stats().HeldBytes - before) }
		few := watch("absent")
		roster := held()
		expect(t, "the roster is counted", roster > len(users)*rosterOverhead, true)
		many := watch(users...)
		expect(t, "and the names, but no second roster", (held()-roster)/len(users)/followedOverhead, 1)

		enter(t, h, "7")
		time.Sleep(time.Second)
		expect(t, "who is charged", [2]bool{few.charged.Load() > 0, many.charged.Load() > 0}, [2]bool{false, true})
		for _, p := range []*chargedPeer{few, many} {
			p.Leave()
			p.Discard()
		}
	})
}
