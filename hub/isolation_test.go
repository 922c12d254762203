package hub

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

func TestACongestedQueuePausesOnlyThoseWhoFillIt(t *testing.T) {
	for name, rules := range map[string][]engine.Rule{"plain": nil, "kept": {keepAll}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newTestHub(t, queue.Limits{}, rules...)
				congested, other := newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{}), newPeer(t, h, lines).subscribe(t, "b*", SubscribeOptions{})
				var published atomic.Int32
				go func() {
					for ; published.Load() < 100; published.Add(1) {
						publish(h, "a", sized(100_000))
					}
				}()
				time.Sleep(time.Minute)
				expect(t, "the flood has been paused", published.Load() < 6, true)
				for i := range 1000 { // on every shard
					expect(t, "receivers", publish(h, fmt.Sprint("b", i), "1"), 1)
					other.AwaitWriter()
					other.takeAll()
				}
				congested.Discard()
				synctest.Wait()
				expect(t, "the flood, once the queue has gone", published.Load(), 100)
			})
		})
	}
}

func TestAStuckWriterDoesNotStopTheStreamFromOtherNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 1 << 20}})
		stuck, start := newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{}), time.Now()
		for range 100 {
			receiver{h}.Relay([]engine.Message{{Channel: "a", Data: []byte(sized(100_000))}})
		}
		expect(t, "the wait", time.Since(start), maxRelayWait)
		stuck.expectDropped(t, queue.HardLimit)
	})
}

var faulty = &Format{
	Message:  func([]byte, *engine.Message, engine.Name) ([]byte, []byte, string) { panic("a fault") },
	Presence: func(*PresenceChange) []byte { panic("a fault") },
}

func TestAPanicInWorkForOneSubscriberEndsThatOne(t *testing.T) {
	for name, options := range map[string]SubscribeOptions{"a live message": {}, "a presence list": {Presence: true}, "a snapshot": {Latest: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newTestHub(t, queue.Limits{}, keepAll)
				publish(h, "a", "kept")
				before, broken := newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{}), newPeer(t, h, faulty)
				func() {
					defer broken.Recover() // as the goroutine that reads its commands does
					broken.subscribe(t, "a", options)
				}()
				after := newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{})
				synctest.Wait()
				expect(t, "receivers", publish(h, "a", "1"), 2)
				expect(t, "its panic", broken.panicked.Load(), "a fault")
				expect(t, "the others", before.takeAll()+after.takeAll(), "a a 1;a a 1;")
			})
		})
	}
}

func TestTheStreamWaitsOnceForManyStuckWriters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 32 << 20}})
		for range 100 {
			newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{})
		}
		start := time.Now()
		for sent := range 60 {
			if sent == 30 {
				expect(t, "the wait for a few megabytes", time.Since(start), 0)
			}
			receiver{h}.Relay([]engine.Message{{Channel: "a", Data: []byte(sized(100_000))}})
		}
		expect(t, "the wait", time.Since(start), maxRelayWait)
	})
}

func TestOwnCopiesFromAnotherNodeAreCharged(t *testing.T) {
	h := newTestHub(t, queue.Limits{})
	own, other, guest := new(chargedPeer), new(chargedPeer), new(chargedPeer)
	own.account, other.account, guest.account = queue.Account{Name: "alice"}, queue.Account{Name: "bob"}, queue.Account{Name: "alice", Anonymous: true}
	for i, p := range []*chargedPeer{own, other, guest} {
		h.Init(&p.Subscriber, fmt.Sprint(i), lines, p, p)
		p.subscribe(t, "a", SubscribeOptions{})
		t.Cleanup(func() { p.Leave(); p.Discard() })
	}
	for size, count := range map[int]int{100_000: 10, 100: 100_000} {
		own.charged.Store(0)
		for range count {
			receiver{h}.Relay([]engine.Message{{Channel: "a", From: "alice", Data: make([]byte, size)}})
			for _, p := range []*chargedPeer{own, other, guest} {
				p.takeAll()
			}
		}
		charged, price := time.Duration(own.charged.Load()), time.Duration(count)*CopyWork(size+1)
		expect(t, fmt.Sprint(charged, " is about ", price), charged > price*4/5 && charged < price*6/5, true)
	}
	expect(t, "the others' charges", other.charged.Load()+guest.charged.Load(), 0)
}
