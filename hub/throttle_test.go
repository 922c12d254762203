package hub

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/queue"
)

func TestViewersWithAnIntervalHoldNothingForEachChannel(t *testing.T) {
	held := func(viewers int) (bytes int64) {
		synctest.Test(t, func(t *testing.T) {
			h := newTestHub(t, queue.Limits{})
			var all []*peer
			for range viewers {
				all = append(all, newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Interval: time.Hour}))
				publish(h, "m0", "0") // so that no two have joined at the same point
			}
			for i := range 1000 {
				publish(h, fmt.Sprint("m", i%500), "1")
			}
			for _, p := range all {
				expect(t, "values", strings.Count(p.takeAll(), ";"), 500)
			}
			time.Sleep(2 * pageTTL)
			bytes = h.Stats().HeldBytes
		})
		return bytes
	}
	expect(t, "held for 100 viewers, and for one", held(100), held(1))
}

// Whenever a viewer joins, its first value of a channel comes at once, no two within the interval, and the last in the end.
func TestAnIntervalHoldsForEveryViewer(t *testing.T) {
	const interval, tick = 100 * time.Millisecond, time.Millisecond
	type value struct {
		number int
		at     time.Time
	}
	type watched struct {
		*peer
		got  map[string]value
		want map[string]int
	}
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			h, random := newTestHub(t, queue.Limits{}), rand.New(rand.NewPCG(seed, 0))
			var viewers []watched
			read := func() {
				synctest.Wait()
				for _, v := range viewers {
					for line := range strings.SplitSeq(v.takeAll(), ";") {
						if words := strings.Fields(line); len(words) == 3 {
							number, _ := strconv.Atoi(words[2])
							if last := v.got[words[1]]; number <= last.number || number != v.want[words[1]] || time.Since(last.at) < interval-tick {
								t.Fatalf("seed %d: %q came %v after %d", seed, line, time.Since(last.at), last.number)
							}
							v.got[words[1]] = value{number, time.Now()}
						}
					}
				}
			}
			pass := func(ticks int) {
				for range ticks {
					time.Sleep(tick)
					read()
				}
			}
			for number := 1; number <= 40; number++ {
				switch pass(random.IntN(1 + int(seed%4)*25)); random.IntN(6) {
				case 0, 1:
					viewers = append(viewers, watched{newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Interval: interval}), map[string]value{}, map[string]int{}})
				case 2:
					if len(viewers) > 1 {
						viewers[0].Leave()
						viewers = viewers[1:]
					}
				}
				channel := fmt.Sprint("m", random.IntN(2))
				for _, v := range viewers {
					v.want[channel] = number
				}
				expect(t, "receivers", publish(h, channel, fmt.Sprint(number)), len(viewers))
				read()
				for _, v := range viewers {
					expect(t, fmt.Sprint("seed ", seed, ": a first value"), v.got[channel].number > 0, true)
				}
			}
			pass(230)
			for _, v := range viewers {
				for channel, number := range v.want {
					expect(t, fmt.Sprint("seed ", seed, ": the last value"), v.got[channel].number, number)
				}
			}
		})
	}
}

func TestAThrottleThatMustGoTakesNoViewerWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{MaxMemory: 100 * throttledOverhead})
		first := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Interval: time.Hour})
		second := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Interval: time.Hour})
		for i := range 120 {
			publish(h, fmt.Sprint("m", i), "1")
			synctest.Wait()
			first.takeAll()
			second.takeAll()
		}
		expect(t, "drops", [2]any{first.dropped.Load(), second.dropped.Load()}, [2]any{})
		expect(t, "gaps", [2]int32{first.gaps.Load(), second.gaps.Load()}, [2]int32{1, 1})
	})
}
