package local

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/hub/engine"
)

// Whatever is trimmed, expired, evicted or reloaded, a history that claims to be whole is.
func TestHistoryNeverHidesAHole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			retention := func() engine.Retention {
				return engine.Retention{MaxMemory: rapid.Int64Range(0, 3000).Draw(t, "memory"), MaxChannels: rapid.IntRange(0, 3).Draw(t, "channels"),
					Rules: []engine.Rule{{Match: "a*", Keep: rapid.IntRange(0, 4).Draw(t, "keep"), TTL: time.Minute}, {Match: "b*", Keep: 2, TTL: time.Hour}}}
			}
			s := newHistory()
			s.Retain(retention())
			channel := rapid.SampledFrom([]string{"a1", "a2", "a3", "b1"})
			published := map[string]int{}
			type cursor struct {
				channel   string
				position  engine.Position
				published int
			}
			var cursors []cursor
			reloading := false
			t.Repeat(map[string]func(*rapid.T){
				"publish": func(t *rapid.T) {
					name := channel.Draw(t, "channel")
					s.add([]engine.Message{{Channel: name, Data: fmt.Append(nil, published[name])}})
					published[name]++
				},
				"take a cursor": func(t *rapid.T) {
					name := channel.Draw(t, "channel")
					cursors = append(cursors, cursor{name, present(s), published[name]})
				},
				"wait":   func(*rapid.T) { time.Sleep(40 * time.Second) },
				"expire": func(*rapid.T) { s.expire() },
				"reload": func(*rapid.T) {
					for s.moveNewest() {
					}
					s.Retain(retention())
					reloading = false
				},
				"begin a reload": func(*rapid.T) {
					if s.retired == nil {
						s.replaceRules(retention())
						reloading = true
					}
				},
				"move": func(*rapid.T) {
					if !s.moveNewest() {
						s.Retain(*s.retention.Load())
						reloading = false
					}
				},
				"": func(t *rapid.T) {
					for _, m := range cursors {
						missed, _, err := s.Since(m.channel, m.position, present(s))
						whole := err == nil
						if whole && (len(missed) != published[m.channel]-m.published || len(missed) > 0 && string(missed[0].Data) != fmt.Sprint(m.published)) {
							t.Fatalf("from %+v, with %d published, the history is %v", m, published[m.channel], missed)
						}
					}
					if reloading {
						return
					}
					checkLists(t, s)
					if r := s.retention.Load(); r.MaxMemory > 0 && s.held.memory > r.MaxMemory || r.MaxChannels > 0 && s.logs.Len() > r.MaxChannels {
						t.Fatalf("%d bytes in %d channels, under %+v", s.held.memory, s.logs.Len(), r)
					}
				},
			})
		})
	})
}

func TestBoundsDropTheOldestAndExpiryFreesEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newHistory()
		s.Retain(engine.Retention{Rules: []engine.Rule{{Match: "*", Keep: 5, TTL: time.Minute}}, MaxChannels: 2 * pageLength})
		start := present(s)
		for i := range 2*pageLength + 1 {
			s.add([]engine.Message{{Channel: fmt.Sprint(i)}})
		}
		for channel, want := range map[string]int{"0": 0, "1": 1} {
			page, _ := s.Newest(engine.Name{Text: channel}, "")
			expect(t, "messages of channel "+channel, len(page.Messages), want)
		}
		missed, _, err := s.Since("1", start, present(s))
		whole := err == nil
		expect(t, "a cursor from before the first message", fmt.Sprint(len(missed), whole), "1 true")

		time.Sleep(time.Minute)
		s.expire()
		expect(t, "memory and channels", fmt.Sprint(s.held.memory, s.logs.Len()), "0 0")
	})
}

// checkLists fails unless each record is in its rule's list, in order, and all counts are right.
func checkLists(t rapid.TB, h *history) {
	var total usage
	for _, list := range h.lists {
		var held usage
		for r := list.head.newer; r.log != nil; r = r.newer {
			if l := r.log; r.seq <= r.older.seq || l.list != list || h.listFor(l.channel) != list || len(l.records) > list.Keep {
				t.Fatalf("message %d of %s is misplaced under %+v", r.seq, l.channel, list.Rule)
			}
			if held.memory += r.cost(); r == r.log.records[0] {
				held.add(usage{r.log.cost(), 1})
			}
		}
		if total.add(held); held != list.held {
			t.Fatalf("%+v holds %+v, and counts %+v", list.Rule, held, list.held)
		}
	}
	if total != h.held || total.channels != int64(h.logs.Len()) {
		t.Fatalf("the lists hold %+v, and the history counts %+v in %d logs", total, h.held, h.logs.Len())
	}
}

func TestSendersCountAsMemoryAndNamesAsScanned(t *testing.T) {
	s := newHistory()
	s.Retain(engine.Retention{Rules: []engine.Rule{{Match: "*", Keep: 1, TTL: time.Hour}}})
	s.add([]engine.Message{{Channel: "a.1", Data: []byte("1"), From: "alice", Skip: "id"}})
	expect(t, "memory", s.held.memory, int64(logOverhead+recordOverhead+len("a.1"+"1"+"alice"+"id")))
	s.add([]engine.Message{{Channel: "a.22"}})
	s.add([]engine.Message{{Channel: "b"}})
	page, _ := s.Newest(engine.Name{Text: "a.*x", Pattern: true}, "")
	expect(t, "scanned for no match", page.Scanned, len("a.1"+"a.22"))
}

func present(h *history) engine.Position { return engine.Position{Epoch: h.epoch, Seq: h.seq} }

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
