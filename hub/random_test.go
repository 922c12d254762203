package hub

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// Slots, replays, lists, gaps and snapshots, in any order and with partial writes, keep the framing, the order and the budget.
func TestRandomPagesAndSlots(t *testing.T) {
	presence := func(*PresenceChange) []byte { return []byte("<2:P>") }
	batch := &Format{Message: appendLine, Framing: queue.Framing{Batch: bracketed.Batch, Ping: queue.Constant([]byte("<2:?>"))}, Presence: presence}
	head := regexp.MustCompile(`^<(\d+):`)
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: []queue.Size{0, 400 << 10}[seed%2]}}, keepAll)
			p := newPeer(t, h, batch)
			p.gapFrame = []byte("<2:G>")
			other := newPeer(t, h, lines)
			pos, _ := h.engine.History.Position("a")
			since := string(pos.AppendCursor(nil, "a"))
			var out strings.Builder
			last := map[string]int{}
			ok := func(Confirmation) []byte { return []byte("<2:K>") }
			_ = p.Subscribe(nameOf("l*"), SubscribeOptions{Latest: true}, ok)
			_ = p.Subscribe(nameOf("b"), SubscribeOptions{}, ok)
			var slots []*queue.Slot
			for range 200 {
				switch r.IntN(12) {
				case 0, 1, 2, 3, 4:
					ch := []string{"a", "b", "l1", "l2", "l3"}[r.IntN(5)]
					last[ch]++
					m := []engine.Message{{Channel: ch, Data: []byte(fmt.Sprint(last[ch], " ", strings.Repeat("x", []int{1, 5000, 40000}[r.IntN(3)])))}}
					var done atomic.Bool
					go func() { h.Publish(m, make([]engine.Result, 1)); done.Store(true) }()
					for synctest.Wait(); !done.Load(); synctest.Wait() {
						out.WriteString(p.take(r.IntN(1000)))
					}
				case 5:
					out.WriteString(p.take(r.IntN(300000)))
				case 6:
					_ = p.Subscribe(nameOf("a"), SubscribeOptions{Since: &since, Presence: r.IntN(2) == 0}, ok)
				case 7:
					_ = p.Subscribe(nameOf("l*"), SubscribeOptions{Latest: true, Interval: time.Duration(r.IntN(2)) * time.Second}, ok)
				case 8:
					receiver{h}.Gap(engine.Name{})
				case 9:
					if len(slots) > 0 && r.IntN(3) > 0 {
						i := r.IntN(len(slots))
						p.Fill(slots[i], []byte("<2:S>"))
						slots = append(slots[:i], slots[i+1:]...)
					} else {
						slots = append(slots, p.Reserve())
					}
				case 10:
					time.Sleep(time.Duration(r.IntN(700)) * time.Millisecond)
				case 11:
					_, _ = other.Track("a", engine.Entry{Key: fmt.Sprint(r.IntN(9)), State: []byte(fmt.Sprint(r.Int()))}, 0, Permit{})
					p.SendPages([]*queue.Chunk{queue.NewChunk([]byte("<2:1>"), true), queue.NewChunk([]byte("<2:2>"), true)})
				}
				synctest.Wait()
			}
			for _, s := range slots {
				p.Fill(s, nil)
			}
			other.Leave()
			for range 500 {
				out.WriteString(p.takeAll())
				time.Sleep(20 * time.Millisecond)
			}
			if !p.Empty() || h.Stats().HeldBytes != 0 {
				t.Fatalf("seed %d: something is still held: %+v", seed, h.Stats())
			}
			got := map[string]int{}
			for s := out.String(); s != ""; {
				m := head.FindStringSubmatch(s[:min(len(s), 12)])
				size, _ := strconv.Atoi(m[1])
				body := s[len(m[0]):][:size]
				if s = s[len(m[0])+size:]; body[size-1] != '>' {
					t.Fatalf("seed %d: a frame is not as long as its header says", seed)
				}
				for e := range strings.SplitSeq(body, "|") {
					if f := strings.SplitN(e, " ", 4); len(f) == 4 {
						v, _ := strconv.Atoi(f[2])
						if f[1] == "b" && v != got["b"]+1 || f[1][0] == 'l' && v < got[f[1]] {
							t.Fatalf("seed %d: on %s, %d came after %d", seed, f[1], v, got[f[1]])
						}
						got[f[1]] = v
					}
				}
			}
			for ch, v := range last {
				if p.dropped.Load() == nil && ch != "a" && got[ch] != v {
					t.Fatalf("seed %d: %s ended at %d, not %d", seed, ch, got[ch], v)
				}
			}
		})
	}
}
