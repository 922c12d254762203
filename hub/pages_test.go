package hub

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

var keepAll = engine.Rule{Match: "*", Keep: 1000, TTL: time.Hour}

// drain takes all that the queue and its feeds have, in small steps, and calls each between them.
func (p *peer) drain(each func()) (all string) {
	for step := "."; step != ""; all += step {
		time.Sleep(50 * time.Millisecond) // for the turns of peers that are not read
		synctest.Wait()
		each()
		step = p.take(50_000)
	}
	return all
}

// missMessages publishes 5 MB on a channel, and returns a stalled peer that has asked for them, and what it should get.
func missMessages(t *testing.T, h *Hub) (p *peer, missed string) {
	position, _ := h.engine.History.Position("a")
	for i := range 500 {
		payload := fmt.Sprint(i, sized(10_000))
		publish(h, "a", payload)
		missed += "a a " + payload + ";"
	}
	return newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{Since: new(string(position.AppendCursor(nil, "a")))}), missed
}

func TestAReplayIsReadAsTheSocketTakesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Soft: 1 << 20}}, keepAll)
		p, missed := missMessages(t, h)
		publish(h, "a", "live")
		got := p.drain(func() {
			time.Sleep(time.Second)
			expect(t, "more than two pages are held", h.Stats().HeldBytes > 2*engine.PageBytes, false)
		})
		p.expectDropped(t, nil)
		expect(t, "the replay, and then the live message", got == missed+"a a live;", true)
	})
}

func TestAReplayThatIsTrimmedMidwayEndsInAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{}, keepAll)
		p, missed := missMessages(t, h)
		p.gapFrame = []byte("gap;")
		synctest.Wait()
		for range keepAll.Keep {
			publish(h, "a", "live")
		}
		before, after, _ := strings.Cut(p.drain(func() {}), "gap;")
		expect(t, "a beginning of the replay", before != "" && strings.HasPrefix(missed, before), true)
		expect(t, "after the gap", after, strings.Repeat("a a live;", keepAll.Keep))
	})
}

func TestAQueueThatEndsMidReplaySendsNothingFromBeyondTheHole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{}, keepAll)
		p, missed := missMessages(t, h)
		publish(h, "a", "live")
		synctest.Wait()
		p.Finish([]byte("bye"))
		got, ended := strings.CutSuffix(p.drain(func() {}), "bye")
		expect(t, "a beginning of the replay, and the last frame", ended && strings.HasPrefix(missed, got), true)
	})
}

func TestAPresenceListIsHeldOnceAndPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const entries, listSize = 500, 500 * engine.MaxState
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 256 << 10}})
		format := &Format{Message: appendLine, Presence: func(change *PresenceChange) (frame []byte) {
			for _, entry := range change.Set {
				frame = append(append(frame, entry.State...), ';')
			}
			return frame
		}}
		for range entries {
			_, _ = newPeer(t, h, lines).Track("a", engine.Entry{State: make([]byte, engine.MaxState)}, 0, Permit{})
		}
		newPeer(t, h, format).subscribe(t, "a", SubscribeOptions{Presence: true}).Discard()
		synctest.Wait()
		entriesAlone := h.Stats().HeldBytes
		var watchers []*peer
		for range 20 {
			watchers = append(watchers, newPeer(t, h, format).subscribe(t, "a", SubscribeOptions{Presence: true}))
		}
		time.Sleep(time.Second)
		publish(h, "a", "live")
		held := h.Stats().HeldBytes - entriesAlone
		expect(t, fmt.Sprint("one copy is held, in ", held), held > listSize/2 && held < 2*listSize, true)
		for _, p := range watchers {
			got := p.drain(func() {})
			expect(t, "entries, and then the message", strings.Count(got, ";") == entries+1 && strings.HasSuffix(got, "live;"), true)
		}
	})
}

func TestThoseWhoWantAPageTogetherShareTheNextRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newTestHub(t, queue.Limits{}).pages
		var readers sync.WaitGroup
		reads, early, got := 0, all.now(), make([]string, 100)
		get := func(since, through uint64) string {
			p, _ := all.get(pageRequest{since: since, through: through, payer: Unmetered{}, fetch: func(p *page) error {
				time.Sleep(time.Second)
				reads++
				p.Next = fmt.Sprint("read ", reads, " through ", p.through)
				return nil
			}})
			defer all.release(p)
			return p.Next
		}
		for i := range got {
			readers.Go(func() { got[i] = get(all.now(), uint64(i)) })
			synctest.Wait()
		}
		readers.Wait()
		expect(t, "the first", got[0], "read 1 through 0")
		expect(t, "the others", strings.Count(strings.Join(got, ""), "read 2 through 99"), 99)
		expect(t, "one who began before, and comes late", get(early, 99), "read 2 through 99")
		expect(t, "one who wants more", get(early, 100), "read 3 through 100")
		time.Sleep(2 * pageTTL)
		synctest.Wait()
		expect(t, "pages left behind", len(all.newest)+all.bytes, 0)
	})
}

// countedHistory counts the reads of an engine's newest values.
type countedHistory struct {
	engine.History
	reads *atomic.Int32
}

func (h countedHistory) Newest(name engine.Name, from string) (engine.Values, error) {
	h.reads.Add(1)
	return h.History.Newest(name, from)
}

func (h countedHistory) Last(name engine.Name, count int, from engine.Place) (engine.Values, error) {
	h.reads.Add(1)
	return h.History.Last(name, count, from)
}

func TestACrowdSharesOneHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const channels, points = 100, 60
		h, reads := newTestHub(t, queue.Limits{}, engine.Rule{Match: "*", Keep: points, TTL: time.Hour}), new(atomic.Int32)
		for i := range channels * points {
			publish(h, fmt.Sprint("m", i%channels), sized(300))
		}
		h.engine.History = countedHistory{h.engine.History, reads}
		open := func(crowd int) int32 {
			viewers := make([]*peer, crowd)
			for i := range viewers {
				viewers[i] = newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{History: points})
			}
			got := 0
			for before := -1; got > before; synctest.Wait() {
				before = got
				for _, p := range viewers {
					got += strings.Count(p.takeAll(), ";")
				}
				time.Sleep(100 * time.Millisecond)
			}
			expect(t, "points", got, crowd*channels*points)
			return reads.Swap(0)
		}
		// Each has the first page read for itself, since they come one by one.
		alone := open(1)
		expect(t, "a history of several pages", alone > 3, true)
		expect(t, "reads for a crowd", open(30), 29+alone)
	})
}

func TestAgesOnASharedPageStayTrue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{}, keepAll)
		ages := &Format{Message: func(dst []byte, m *engine.Message, _ engine.Name) ([]byte, []byte, string) {
			return append(dst, m.Age.String()...), nil, ""
		}}
		publish(h, "a", "1")
		time.Sleep(time.Second)
		p, _ := h.historyPage(Unmetered{}, nameOf("a"), 1, engine.Place{}, h.pages.now())
		defer h.pages.release(p)
		for _, want := range []string{"1s", "1s", "1.3s"} {
			expect(t, "the age", string(h.runsOf(p, pageStyle{format: ages})[0].All().Head.Bytes()), want)
			time.Sleep(150 * time.Millisecond)
		}
	})
}

func TestAfterAGapACrowdSharesOneSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const channels, pages = 1200, 3
		h, reads := newTestHub(t, queue.Limits{}, keepAll), new(atomic.Int32)
		for i := range channels {
			publish(h, fmt.Sprint("m", i), sized(300))
		}
		viewers := make([]*peer, 30)
		for i := range viewers {
			viewers[i] = newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Latest: true})
			viewers[i].drain(func() {})
		}
		h.engine.History = countedHistory{h.engine.History, reads}
		receiver{h}.Gap(engine.Name{})
		publish(h, "m7", "live")
		for _, p := range viewers {
			got := p.drain(func() {})
			expect(t, "values, and the last of the one that changed", [2]any{strings.Count(got, ";") >= channels, strings.LastIndex(got, " m7 ")}, [2]any{true, strings.LastIndex(got, " m7 live")})
		}
		expect(t, "reads", reads.Load(), pages)
	})
}

func TestPagesInUseAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 16 << 20
		h := newTestHub(t, queue.Limits{MaxMemory: budget})
		var readers sync.WaitGroup
		for i := range 100 {
			readers.Go(func() {
				p, _ := h.pages.get(pageRequest{pageKey: pageKey{from: fmt.Sprint(i)}, payer: Unmetered{}, fetch: func(p *page) error {
					p.Messages = []engine.Message{{Data: make([]byte, engine.PageBytes-1000)}}
					return nil
				}})
				defer h.pages.release(p)
				if time.Sleep(time.Second); h.Stats().HeldBytes > budget/8 {
					t.Errorf("pages hold %d bytes", h.Stats().HeldBytes)
				}
			})
		}
		readers.Wait()
	})
}

// missing publishes messages of 100 KB to the channel a, and returns the options that replay them.
func missing(h *Hub, count int) SubscribeOptions {
	position, _ := h.engine.History.Position("a")
	for range count {
		publish(h, "a", sized(100_000))
	}
	return SubscribeOptions{Since: new(string(position.AppendCursor(nil, "a")))}
}

func TestReplaysThatWaitCountAsBacklog(t *testing.T) {
	h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 2 << 20}}, keepAll)
	options, p, recovered := missing(h, 8), newPeer(t, h, lines).stall(), 0
	for range 100 {
		_ = p.Subscribe(nameOf("a"), options, func(c Confirmation) []byte {
			if *c.Recovered {
				recovered++
			}
			return nil
		})
	}
	expect(t, "replays of 800 KB: one under way, and those that fit under the hard limit", recovered, 3)
}

type failingSource struct{}

func (failingSource) NextPage(*queue.Feed) (bool, error) { return false, engine.ErrUnavailable }

func TestAFailingSnapshotDoesNotSlowAReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{}, keepAll)
		options, p := missing(h, 50), newPeer(t, h, lines)
		p.NewLatest(false, func() queue.Source { return failingSource{} }).NewSnapshot().Start(true)
		p.subscribe(t, "a", options)
		publish(h, "a", "live")
		start := time.Now()
		for !strings.Contains(p.takeAll(), "live") {
			time.Sleep(time.Millisecond)
		}
		expect(t, "the retries that it waited for", time.Since(start)/time.Second, 1)
	})
}

func TestASnapshotAloneDoesNotReachTheHardLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 1 << 20}}, keepAll)
		publish(h, "a1", sized(120_000))
		publish(h, "a2", sized(950_000))
		p := newPeer(t, h, lines).subscribe(t, "a*", SubscribeOptions{Latest: true}).stall()
		synctest.Wait()
		expect(t, "dropped", p.dropped.Load(), nil)
	})
}
