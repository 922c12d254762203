package local

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

var announceAll = engine.Retention{Rules: []engine.Rule{{Match: "*", Webhook: true}}, Grace: 10 * time.Second}

type announcer struct {
	engine.Receiver
	announce func([]engine.PresenceEvent) error
}

func (announcer) PresenceChanged(string, string, *engine.Entry) {}

func (a announcer) Announce(_ context.Context, events []engine.PresenceEvent) error {
	return a.announce(events)
}

func startAnnouncing(t *testing.T, announce func([]engine.PresenceEvent) error) engine.Engine {
	e, _ := Start(announcer{announce: announce})
	t.Cleanup(e.Close)
	e.History.Retain(announceAll)
	synctest.Wait()
	return e
}

func TestEventsAreTriedForFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, tries := time.Now(), 0
		var lastTry time.Duration
		var taken []string
		e := startAnnouncing(t, func(events []engine.PresenceEvent) error {
			if events[0].Type == "joined" {
				tries, lastTry = tries+1, time.Since(start)
				return errors.New("down")
			}
			for _, event := range events {
				taken = append(taken, event.Type)
			}
			return nil
		})
		e.Presence.Track("a", engine.Entry{ID: "1", User: "ann"})
		e.Presence.Untrack("a", "1")
		time.Sleep(time.Hour)
		synctest.Wait()
		if lastTry < 5*time.Minute || lastTry > 6*time.Minute || tries > 50 || !slices.Equal(taken, []string{"gap", "left", "gap"}) {
			t.Errorf("%d tries in %v, and the backend took %q", tries, lastTry, taken)
		}
	})
}

func TestAFullOutboxEndsInAGap(t *testing.T) {
	w := newWebhook()
	w.setRules(announceAll)
	w.addEntry(member{"a", "ann"})
	for i := range engine.MaxEvents + 1000 {
		w.addEntry(member{strconv.Itoa(i), "mallory"})
	}
	if len(w.events) != engine.MaxEvents+1 || w.events[1].User != "ann" || w.events[engine.MaxEvents].Type != "gap" {
		t.Errorf("%d events, from %+v to %+v", len(w.events), w.events[1], w.events[len(w.events)-1])
	}
}

// A Close that waited would deadlock the bubble, which fails the test.
func TestCloseDoesNotWaitForTheBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan error)
		defer close(stuck)
		startAnnouncing(t, func([]engine.PresenceEvent) error { return <-stuck }).Close()
	})
}
