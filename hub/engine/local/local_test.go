package local

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

type panickingReceiver struct{ engine.Receiver }

func (panickingReceiver) Deliver([]engine.Message, []engine.Result)     { panic("Deliver") }
func (panickingReceiver) PresenceChanged(string, string, *engine.Entry) { panic("PresenceChanged") }

func TestPanicInTheReceiverLeavesNoLockHeld(t *testing.T) {
	e, _ := Start(panickingReceiver{})
	defer e.Close()
	e.History.Retain(engine.Retention{Rules: []engine.Rule{{Match: "*", Keep: 1, TTL: time.Hour}}})
	for name, call := range map[string]func(){
		"Publish": func() { e.Bus.Publish([]engine.Message{{Channel: "a"}}, make([]engine.Result, 1)) },
		"Track":   func() { e.Presence.Track("a", engine.Entry{ID: "1"}) },
		"Untrack": func() { e.Presence.Untrack("a", "1") },
	} {
		func() {
			defer func() { expect(t, name+" panics", recover() != nil, true) }()
			call()
		}()
		expect(t, "channels locked after "+name, len(e.History.(historyAndPresence).channels.inUse), 0)
		mu := &e.Presence.(*presence).mu
		expect(t, "presence is free after "+name, mu.TryLock(), true)
		mu.Unlock()
	}
}

// A waitingReceiver holds up the channel "slow", as a congested queue does.
type waitingReceiver struct {
	engine.Receiver
	release chan struct{}
}

func (r waitingReceiver) Deliver(messages []engine.Message, _ []engine.Result) {
	if messages[0].Channel == "slow" {
		<-r.release
	}
}

func startKeepingAll(t testing.TB, receiver engine.Receiver) engine.Engine {
	e, _ := Start(receiver)
	t.Cleanup(e.Close)
	e.History.Retain(engine.Retention{Rules: []engine.Rule{{Match: "*", Keep: 1, TTL: time.Hour}}})
	return e
}

func TestADeliveryThatWaitsHoldsUpNoOtherChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		receiver := waitingReceiver{release: make(chan struct{})}
		defer close(receiver.release)
		e := startKeepingAll(t, receiver)
		go e.Bus.Publish([]engine.Message{{Channel: "slow"}}, make([]engine.Result, 1))
		synctest.Wait()
		for i := range 1000 {
			channel := fmt.Sprint("other", i)
			e.Bus.Publish([]engine.Message{{Channel: channel}}, make([]engine.Result, 1))
			_, _ = e.History.Position(channel)
		}
		page, _ := e.History.Newest(engine.Name{Text: "other*", Pattern: true}, "")
		expect(t, "values", len(page.Messages), pageLength)
	})
}

func BenchmarkPublishKept(b *testing.B) {
	e := startKeepingAll(b, waitingReceiver{})
	var publishers atomic.Int32
	b.RunParallel(func(pb *testing.PB) {
		messages, results := []engine.Message{{Channel: fmt.Sprint("metrics.", publishers.Add(1)), Data: []byte("1")}}, make([]engine.Result, 1)
		for pb.Next() {
			e.Bus.Publish(messages, results)
		}
	})
}
