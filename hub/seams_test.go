package hub

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

var seeds = flag.Uint64("seeds", 120, "for TestRandomOpenings")

// numbered writes "m CHANNEL AGED NUMBER PADDING;". Compressing drops the padding.
func numbered(batched, marked, compressed bool) *Format {
	f := &Format{Presence: func(*PresenceChange) []byte { return []byte("presence;") }}
	f.Message = func(dst []byte, m *engine.Message, _ engine.Name) (head, payload []byte, tail string) {
		return fmt.Appendf(dst, "m %s %t ", m.Channel, m.Stored), m.Data, ";"
	}
	if f.Ping = queue.Constant([]byte("ping;")); marked {
		f.Mark = func(number uint8) *queue.Chunk { return queue.Constant(fmt.Appendf(nil, "mark %d;", number)) }
	}
	if batched {
		f.Batch = queue.NewBatch(func(dst []byte, _ int) []byte { return append(dst, "[;"...) }, nil, ",;", "];")
	}
	if compressed {
		f.Compress = func(deliveries []byte) []byte { return []byte(strings.ReplaceAll(string(deliveries), "xx", "")) }
	}
	return f
}

// A witness reads one subscription, and holds the hub to what docs/protocol.md promises.
type witness struct {
	*peer
	t       *testing.T
	unread  string
	marks   []uint8
	asked   []request // not confirmed yet
	request           // the confirmed one

	last    map[string]int // of each channel, in this opening
	due     map[string]int // the first that must still come, unless the reader is told
	synced  bool
	history []string
}

type request struct {
	SubscribeOptions
	published map[string]int
	after     int // the message of c1 that Since stands for
}

func (w *witness) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\nunder %+v\nafter %q", fmt.Sprintf(format, args...), w.SubscribeOptions, w.history[max(len(w.history)-25, 0):])
}

func (w *witness) read(bytes int) {
	events := strings.Split(w.unread+w.take(bytes), ";")
	w.unread = events[len(events)-1]
	for _, event := range events[:len(events)-1] {
		f := strings.Fields(event)
		if len(event) > 1 {
			w.history = append(w.history, strings.Join(f[:min(len(f), 4)], " "))
		}
		switch f[0] {
		case "mark":
			number, _ := strconv.Atoi(f[1])
			w.marks = append(w.marks, uint8(number))
		case "ok":
			before := w.request
			w.request, w.asked, w.last, w.synced = w.asked[0], w.asked[1:], map[string]int{}, false
			if before.published == nil || before.Latest {
				w.due = map[string]int{}
				for channel, number := range w.published {
					w.due[channel] = number + 1
				}
			}
			if f[1] == "true" {
				w.last["c1"] = w.after
			}
		case "gap":
			w.last, w.due, w.synced = map[string]int{}, map[string]int{}, false
		case "synced":
			w.synced = true
		case "m":
			number, _ := strconv.Atoi(f[3])
			w.message(f[1], f[2] == "true", number)
		}
	}
}

func (w *witness) message(channel string, stored bool, number int) {
	last, due := w.last[channel], w.due[channel]
	switch {
	case stored && w.synced:
		w.fail("%s %d is from the store, and follows synced", channel, number)
	case number < last || number == last && (w.History > 0 || !w.opensFromStore()):
		w.fail("%s %d follows %d", channel, number, last)
	case w.Latest:
	case last > 0 && number > last+1:
		w.fail("%s has a hole from %d to %d", channel, last, number)
	case due > 0 && number > due:
		w.fail("%s lost %d, and went on at %d without a gap", channel, due, number)
	}
	if w.last[channel] = number; due > 0 || !stored {
		w.due[channel] = max(due, number+1)
	}
}

func (w *witness) answer() {
	if len(w.marks) > 0 {
		w.MarkAnswered(w.marks[len(w.marks)-1])
		w.marks = nil
	}
}

// Histories, replays, compression, latest, marks, gaps, pauses, new options and a slow reader, in any order,
// lose nothing in silence, leave nothing waiting, and give back the budget.
func TestRandomOpenings(t *testing.T) {
	var ran, finished int
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if ran++; randomOpenings(t, rand.New(rand.NewPCG(seed, 3))) {
					finished++
				}
			})
		})
	}
	if finished < ran/2 {
		t.Errorf("only %d of %d readers were not dropped", finished, ran)
	}
}

func TestAValueThatWaitsForItsIntervalDoesNotRepeatANewHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{}, engine.Rule{Match: "c*", Keep: 100, TTL: time.Hour})
		fill := func() { publish(h, "c2", slices.Repeat([]string{strings.Repeat("x", 20000)}, 100)...) }
		fill()
		p := newPeer(t, h, lines)
		p.gapFrame = []byte("gap;")
		p.subscribe(t, "c*", SubscribeOptions{History: 100, Interval: time.Hour})
		publish(h, "c1", "first")
		publish(h, "c1", "waits")
		fill() // which breaks the history
		var got string
		for range 150 {
			got += p.takeAll()
			time.Sleep(time.Minute)
		}
		_, after, _ := strings.Cut(got, "gap;")
		expect(t, "copies after the gap", strings.Count(after, "waits"), 1)
	})
}

func randomOpenings(t *testing.T, r *rand.Rand) (finished bool) {
	pick := func(values ...int) int { return values[r.IntN(len(values))] }
	either := func() bool { return r.IntN(2) == 0 }
	h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: queue.Size(pick(0, 1<<20, 2<<20))}},
		engine.Rule{Match: "c[135]", Keep: pick(3, 200), TTL: time.Hour, Compress: true}, engine.Rule{Match: "c*", Keep: pick(3, 200), TTL: time.Hour})
	w := &witness{peer: newPeer(t, h, numbered(either(), either(), either())), t: t}
	w.gapFrame = []byte("gap;")
	name, channels := nameOf("c*"), 6
	if r.IntN(3) == 0 {
		name, channels = nameOf("c1"), 1
	}
	published, paused := map[string]int{}, false
	burst := func() {
		channel, size := fmt.Sprint("c", 1+r.IntN(channels)), pick(2, 400, 6000, 20000)
		var payloads []string
		for range pick(1, 1, 3, 12) {
			published[channel]++
			payloads = append(payloads, fmt.Sprint(published[channel], " ", strings.Repeat("x", size)))
		}
		var done atomic.Bool
		go func() { publish(h, channel, payloads...); done.Store(true) }()
		// synctest.Wait would never return while a page's read waits for the publisher's lock.
		for spins := 1; !done.Load(); spins++ {
			if runtime.Gosched(); spins%1000 == 0 {
				w.read(0)
			}
		}
	}
	cursor, after := "", 0
	subscribe := func() {
		o := SubscribeOptions{History: pick(0, 1, 5, 100, 100), Synced: []byte("synced;"), Presence: !name.Pattern && either()}
		if o.Latest = r.IntN(3) == 0; o.Latest {
			o.Interval = time.Duration(pick(0, 0, 300)) * time.Millisecond
		}
		if !name.Pattern && either() {
			o.Since = new(cursor)
		}
		w.asked, paused = append(w.asked, request{o, maps.Clone(published), after}), false
		expect(t, "the error", w.Subscribe(name, o, func(c Confirmation) []byte { return fmt.Appendf(nil, "ok %t;", c.Recovered != nil && *c.Recovered) }), nil)
		position, _ := h.engine.History.Position("c1")
		cursor, after = string(position.AppendCursor(nil, "c1")), published["c1"]
	}
	for range 30 {
		burst()
	}
	subscribe()
	eventful := pick(20, 60)
	for range 100 {
		switch r.IntN(eventful) {
		case 0:
			subscribe()
		case 1:
			receiver{h}.Gap([]engine.Name{{}, name}[r.IntN(2)])
		case 2:
			w.Pause(name)
			paused = true
		case 3, 4, 5:
			w.Resume(name)
			paused = false
		default:
			switch r.IntN(8) {
			case 0, 1:
				w.read(r.IntN(pick(1000, 400000)))
			case 2:
				w.answer()
			case 3:
				time.Sleep(time.Duration(r.IntN(400)) * time.Millisecond)
			default:
				burst()
			}
		}
		if either() {
			synctest.Wait()
		}
	}
	if paused {
		w.Resume(name)
	}
	for range 300 {
		w.read(1 << 40)
		w.answer()
		time.Sleep(20 * time.Millisecond)
	}
	if value := w.panicked.Load(); value != nil {
		w.fail("a panic: %v", value)
	}
	if w.dropped.Load() != nil {
		return false
	}
	if !w.synced || !w.Empty() || h.Stats().HeldBytes != 0 {
		w.fail("synced is %t, and the hub has %+v", w.synced, h.Stats())
	}
	for channel, number := range published {
		if w.opensFromStore() && w.last[channel] != number || !w.Latest && w.due[channel] > 0 && w.due[channel] <= number {
			w.fail("%s ended at %d, not %d", channel, w.last[channel], number)
		}
	}
	return true
}
