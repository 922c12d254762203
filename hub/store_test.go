package hub

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// Whatever is trimmed, expired, evicted or reloaded, a history that claims to be whole is.
func TestHistoryNeverHidesAHole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			retention := func() Retention {
				return Retention{MaxMemory: rapid.Int64Range(0, 3000).Draw(t, "memory"), MaxChannels: rapid.IntRange(0, 3).Draw(t, "channels"),
					Rules: []Rule{{"a*", rapid.IntRange(0, 4).Draw(t, "keep"), time.Minute}, {"b*", 2, time.Hour}}}
			}
			s := newStore()
			s.retain(retention())
			channel := rapid.SampledFrom([]string{"a1", "a2", "a3", "b1"})
			published := map[string]int{}
			type mark struct {
				channel   string
				seq       uint64
				published int
			}
			var marks []mark
			t.Repeat(map[string]func(*rapid.T){
				"publish": func(t *rapid.T) {
					name := channel.Draw(t, "channel")
					s.add([]Message{{Channel: name, Data: fmt.Append(nil, published[name])}})
					published[name]++
				},
				"mark": func(t *rapid.T) {
					name := channel.Draw(t, "channel")
					marks = append(marks, mark{name, s.position().Seq, published[name]})
				},
				"wait":   func(*rapid.T) { time.Sleep(40 * time.Second) },
				"expire": func(*rapid.T) { s.expire() },
				"reload": func(*rapid.T) { s.retain(retention()) },
				"": func(t *rapid.T) {
					for _, m := range marks {
						missed, whole := s.history(m.channel, m.seq, s.position().Seq, 1<<20)
						if whole && (len(missed) != published[m.channel]-m.published || len(missed) > 0 && string(missed[0].Data) != fmt.Sprint(m.published)) {
							t.Fatalf("from %+v, with %d published, the history is %v", m, published[m.channel], missed)
						}
					}
					if r := s.retention; r.MaxMemory > 0 && s.memory > r.MaxMemory || r.MaxChannels > 0 && s.logs.Len() > r.MaxChannels {
						t.Fatalf("%d bytes in %d channels, under %+v", s.memory, s.logs.Len(), r)
					}
				},
			})
		})
	})
}

func TestBoundsDropTheOldestAndExpiryFreesEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		s.retain(Retention{Rules: []Rule{{"*", 5, time.Minute}}, MaxChannels: 2 * pageSize})
		start := s.position().Seq
		for i := range 2*pageSize + 1 {
			s.add([]Message{{Channel: fmt.Sprint(i)}})
		}
		for channel, want := range map[string]int{"0": 0, "1": 1} {
			page, _ := s.newest(Name{Text: channel}, "")
			expect(t, "messages of channel "+channel, len(page), want)
		}
		missed, whole := s.history("1", start, s.position().Seq, 100)
		expect(t, "a cursor from before the first message", fmt.Sprint(len(missed), whole), "1 true")

		time.Sleep(time.Minute)
		s.expire()
		expect(t, "memory and channels", fmt.Sprint(s.memory, s.logs.Len()), "0 0")
	})
}
