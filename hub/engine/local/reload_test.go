package local

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

var (
	keepAll  = engine.Rule{Match: "*", Keep: 1, TTL: time.Hour}
	keepLive = engine.Rule{Match: "live", Keep: 10, TTL: time.Hour}
)

// reloads each change what keepLive and keepAll have kept.
var reloads = map[string]engine.Retention{
	"a rule is added":    {Rules: []engine.Rule{keepLive, {Match: "*7", Keep: 2, TTL: time.Hour}, keepAll}},
	"a rule is removed":  {Rules: []engine.Rule{keepLive}},
	"a bound is lowered": {Rules: []engine.Rule{keepLive, keepAll}, MaxChannels: 100},
}

func historyOf(channels int) *history {
	h := newHistory()
	h.Retain(engine.Retention{Rules: []engine.Rule{keepLive, keepAll}})
	h.add([]engine.Message{{Channel: "live"}})
	for i := range channels {
		h.add([]engine.Message{{Channel: fmt.Sprint("value.", i)}})
	}
	return h
}

// duringReload calls work again and again until the reload is over.
func duringReload(h *history, retention engine.Retention, work func()) {
	var done atomic.Bool
	var reloader sync.WaitGroup
	reloader.Go(func() {
		h.Retain(retention)
		done.Store(true)
	})
	defer reloader.Wait()
	for !done.Load() {
		work()
	}
}

func TestPublishesAndReadsGoOnDuringAReload(t *testing.T) {
	for name, retention := range reloads {
		t.Run(name, func(t *testing.T) {
			for began := time.Now(); !workDuringReload(t, retention); { // a busy machine may run the reload first
				expect(t, "nothing ever runs in the middle of it", time.Since(began) > 30*time.Second, false)
			}
		})
	}
}

// workDuringReload reports whether any of its work met a reload that was partly done.
func workDuringReload(t *testing.T, retention engine.Retention) (midway bool) {
	const channels = 40 * pageLength
	h := historyOf(channels)
	duringReload(h, retention, func() {
		before, _ := h.Position("live")
		sent := []engine.Message{{Channel: "live"}}
		h.add(sent)
		missed, _, err := h.Since("live", before, sent[0].Position)
		expect(t, "the replay", fmt.Sprint(len(missed), err), "1 <nil>")

		unkept := h.retention.Load().RuleFor("value.0") < 0
		page, _ := h.Newest(engine.Name{Text: "value.0"}, "")
		expect(t, "a value is read after its rule has gone", unkept && len(page.Messages) > 0, false)

		h.mu.Lock()
		defer h.mu.Unlock()
		midway = midway || h.retired != nil || h.held.channels > 100 && h.held.channels < channels
	})
	checkLists(t, h)
	expect(t, "within the bound", retention.MaxChannels == 0 || h.logs.Len() == retention.MaxChannels, true)
	return midway
}

func TestAPublisherMakesRoomOnlyForItself(t *testing.T) {
	h := historyOf(1000)
	h.replaceRules(reloads["a bound is lowered"])
	h.add([]engine.Message{{Channel: "another"}})
	expect(t, "channels", h.logs.Len(), 1001)
}

func TestALowerKeepBindsAChannelThatIsBusyDuringTheReload(t *testing.T) {
	h, burst := historyOf(0), slices.Repeat([]engine.Message{{Channel: "live"}}, keepLive.Keep)
	h.add(burst)
	lower := engine.Retention{Rules: []engine.Rule{keepAll}}
	h.replaceRules(lower)
	h.add(burst)
	h.Retain(lower)
	expect(t, "messages", len(h.logOf("live").records), keepAll.Keep)
	checkLists(t, h)
}

// BenchmarkReload reports the longest that a publish takes during a reload beside 900,000 kept channels.
func BenchmarkReload(b *testing.B) {
	for name, retention := range reloads {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				b.StopTimer()
				h := historyOf(900_000)
				b.StartTimer()
				duringReload(h, retention, func() {
					start := time.Now()
					h.add([]engine.Message{{Channel: "live"}})
					longest = max(longest, time.Since(start))
				})
			}
			b.ReportMetric(longest.Seconds()*1000, "ms-longest-stall")
		})
	}
}
