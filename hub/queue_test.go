package hub

import (
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
	"github.com/sluice/sluice/hub/queue"
)

var batchHeader = regexp.MustCompile(`<(\d+):`)

// unbracket checks the size of every batch, and returns what lines would have written.
func unbracket(t *rapid.T, stream string) string {
	for _, at := range batchHeader.FindAllStringSubmatchIndex(stream, -1) {
		size, _ := strconv.Atoi(stream[at[2]:at[3]])
		if end := strings.IndexAny(stream[at[1]:], "<>!"); end != size-1 || stream[at[1]+end] != '>' {
			t.Fatalf("a batch of %d bytes is interrupted after %d", size, end)
		}
	}
	return strings.NewReplacer("|", "", ">", "").Replace(batchHeader.ReplaceAllString(stream, ""))
}

// Runs, shared payloads, batches, slots and partial writes must add up to one message at a time, in order.
func TestQueuesAgreeWithAPlainModel(outer *testing.T) {
	channels := []string{"a1", "a2", "b1"}
	rapid.Check(outer, func(t *rapid.T) {
		h := newTestHub(outer, queue.Limits{})
		type model struct {
			*peer
			names     map[string]bool
			got, want string
		}
		var models []*model
		for _, format := range []*Format{lines, bracketed, bracketed} {
			models = append(models, &model{peer: newPeer(outer, h, format), names: map[string]bool{}})
		}
		anyone := rapid.SampledFrom(models)
		t.Repeat(map[string]func(*rapid.T){
			"toggle": func(t *rapid.T) {
				m, name := anyone.Draw(t, "who"), rapid.SampledFrom([]string{"a1", "b1", "a*"}).Draw(t, "name")
				if m.names[name] = !m.Unsubscribe(nameOf(name)); m.names[name] {
					_ = m.Subscribe(nameOf(name), SubscribeOptions{}, func(Confirmation) []byte { return []byte("!") })
					m.want += "!"
				}
			},
			"publish": func(t *rapid.T) {
				messages := make([]engine.Message, rapid.IntRange(1, 8).Draw(t, "count"))
				receivers := make([]int, len(messages))
				for i := range messages {
					message := &messages[i]
					message.Channel = rapid.SampledFrom(channels).Draw(t, "channel")
					message.Data = []byte(strings.Repeat(strconv.Itoa(i), rapid.SampledFrom([]int{0, 1, 1, 1, 3000, largePayload}).Draw(t, "size")))
					message.Skip = rapid.SampledFrom([]string{"", "", "", models[0].id}).Draw(t, "skip")
					for _, m := range models {
						for _, name := range []string{message.Channel, "a*"} {
							if m.names[name] && glob.Match(name, message.Channel) && message.Skip != m.id {
								m.want += fmt.Sprintf("%s %s %s;", name, message.Channel, message.Data)
								receivers[i]++
							}
						}
					}
				}
				results := make([]engine.Result, len(messages))
				h.Publish(messages, results)
				for i, result := range results {
					expect(outer, "receivers", result.Receivers, receivers[i])
				}
				for _, m := range models {
					m.got += m.take(rapid.SampledFrom([]int{0, 1, 7, 5000, 1 << 30}).Draw(t, "taken"))
				}
			},
		})
		for _, m := range models {
			if got := unbracket(t, m.got+m.takeAll()); got != m.want {
				t.Fatalf("got %.500q\nwant %.500q", got, m.want)
			}
		}
		expect(outer, "held bytes once all is sent", h.Stats().HeldBytes, 0)
	})
}

func TestADiscardedQueueEndsOnAWholeBatch(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		h := newTestHub(outer, queue.Limits{})
		p := newPeer(outer, h, bracketed).subscribe(outer, "a", SubscribeOptions{}).stall()
		for range 30 {
			publish(h, "a", sized(10), sized(largePayload+10))
		}
		got := p.take(rapid.IntRange(0, 200_000).Draw(t, "taken"))
		p.Discard()
		expect(outer, "a last frame is possible", p.Finish([]byte("!")), true)
		remainder := p.takeAll()
		if unbracket(t, got+remainder); len(remainder) > 128<<10 || !strings.HasSuffix(remainder, "!") {
			t.Fatalf("%d bytes were kept, ending in %q", len(remainder), remainder[max(len(remainder)-9, 0):])
		}
	})
}

func TestASlotHoldsBackWhatFollows(t *testing.T) {
	h := newTestHub(t, queue.Limits{})
	p := newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{})
	publish(h, "a", "1")
	slot := p.Reserve()
	publish(h, "a", "2")
	expect(t, "before the slot is filled", p.takeAll(), "a a 1;")
	wakes := p.wakes.Load()
	p.Fill(slot, []byte("ok;"))
	expect(t, "woken", p.wakes.Load(), wakes+1)
	expect(t, "after", p.takeAll(), "ok;a a 2;")
}

func TestAStalledLatestViewerHoldsOneValueForEachChannel(t *testing.T) {
	h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 1000}})
	p := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Latest: true}).stall()
	round := func(i int) {
		publish(h, "m1", "skipped", fmt.Sprintf("%05d", i))
		publish(h, "m2", fmt.Sprintf("%05d", i))
	}
	round(0)
	held := h.Stats().HeldBytes
	for i := range 10_000 {
		round(i)
	}
	expect(t, "held bytes", h.Stats().HeldBytes, held)
	expect(t, "caught up", p.takeAll(), "!m* m1 09999;m* m2 09999;")
	publish(h, "m1", "a", "b")
	expect(t, "keeping up", p.takeAll(), "m* m1 a;m* m1 b;")
}

func TestLimitsBindDistinctLatestChannels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 1000}})
		p := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Latest: true}).stall()
		for i := range 100 {
			publish(h, fmt.Sprint("m", i), "value")
		}
		p.expectDropped(t, queue.HardLimit)
	})
}

func TestAPlainBacklogDoesNotStarveLatestValues(t *testing.T) {
	h := newTestHub(t, queue.Limits{})
	p := newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{}).subscribe(t, "m", SubscribeOptions{Latest: true}).stall()
	publish(h, "a", sized(200_000))
	publish(h, "m", "final")
	var got string
	for range 30 {
		publish(h, "a", sized(10_000))
		got += p.take(10_000)
	}
	expect(t, "the value arrived", strings.Contains(got, "m m final;"), true)
}

func TestIntervalSendsTheFirstAtOnceAndTheLastInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{})
		p := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Interval: time.Second})
		after := func(wait time.Duration) string {
			time.Sleep(wait)
			synctest.Wait()
			return p.takeAll()
		}
		publish(h, "m1", "1")
		publish(h, "m1", "2")
		publish(h, "m2", "1")
		publish(h, "m1", "3")
		expect(t, "within the interval", after(999*time.Millisecond), "m* m1 1;m* m2 1;")
		expect(t, "at its end", after(time.Millisecond), "m* m1 3;")
		expect(t, "later", after(time.Second), "")
		expect(t, "held bytes", h.Stats().HeldBytes, 0)

		publish(h, "m1", "4")
		publish(h, "m1", "5")
		p.subscribe(t, "m*", SubscribeOptions{})
		publish(h, "m1", "6")
		expect(t, "on turning plain", after(time.Minute), "m* m1 4;m* m1 5;m* m1 6;")
	})
}

func TestASnapshotIsPacedAndNeverOverwritesALiveValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 4000, Soft: 1000}}, engine.Rule{Match: "m*", Keep: 1, TTL: time.Hour})
		for i := range 2000 {
			publish(h, fmt.Sprintf("m%04d", i), "old")
		}
		p := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Latest: true})
		publish(h, "m1999", "new")
		time.Sleep(time.Minute)
		var got string
		for step := "."; step != ""; got += step {
			synctest.Wait()
			step = p.take(100)
		}
		p.expectDropped(t, nil)
		expect(t, "old values", strings.Count(got, "old;"), 1999)
		expect(t, "the live value alone", strings.Count(got, "m1999 new;")-strings.Count(got, "m1999 old;"), 1)
	})
}

func TestAViewersOwnValueOutdatesThoseThatWait(t *testing.T) {
	h := newTestHub(t, queue.Limits{})
	p := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Latest: true}).stall()
	publish(h, "m1", "older")
	publish(h, "m2", "other")
	h.Publish([]engine.Message{{Channel: "m1", Data: []byte("own"), Skip: p.id}}, make([]engine.Result, 1))
	expect(t, "caught up", p.takeAll(), "!m* m2 other;")
}

func TestValuesOfEndedSubscriptionsDoNotArrive(t *testing.T) {
	h := newTestHub(t, queue.Limits{})
	p := newPeer(t, h, lines).subscribe(t, "stays", SubscribeOptions{Latest: true}).stall()
	publish(h, "stays", "1")
	for range 100 {
		p.subscribe(t, "goes", SubscribeOptions{Latest: true})
		publish(h, "goes", "1")
		p.Unsubscribe(nameOf("goes"))
	}
	expect(t, "caught up", p.takeAll(), "!stays stays 1;")
}

func TestSnapshotsShareOneGoroutineAndOutlastAPlainBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{}, engine.Rule{Match: "m*", Keep: 1, TTL: time.Hour})
		for i := range 100 {
			publish(h, fmt.Sprint("m", i), strings.Repeat("v", 10_000)+"$")
		}
		p := newPeer(t, h, lines).subscribe(t, "a", SubscribeOptions{}).stall()
		publish(h, "a", sized(200_000))
		goroutines := runtime.NumGoroutine()
		for i := range 100 {
			p.subscribe(t, fmt.Sprint("m", i), SubscribeOptions{Latest: true})
		}
		synctest.Wait()
		expect(t, "few goroutines were added", runtime.NumGoroutine()-goroutines < 10, true)

		values := 0
		for range 200 {
			publish(h, "a", sized(max(200_000-p.Backlog().Bytes, 0)+10))
			values += strings.Count(p.take(20_000), "$")
			synctest.Wait()
		}
		expect(t, "values", values, 100)
	})
}

func TestAPresenceListLargerThanTheHardLimitArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 1000, Soft: 500}})
		list := strings.Repeat("entry;", 1000)
		format := &Format{Message: appendLine, Presence: func(*PresenceChange) []byte { return []byte(list) }}
		p := newPeer(t, h, format).subscribe(t, "a", SubscribeOptions{Presence: true})
		time.Sleep(time.Second)
		got := p.take(10)
		time.Sleep(time.Minute)
		p.expectDropped(t, nil)
		expect(t, "the list", got+p.takeAll(), list)

		p.subscribe(t, "a", SubscribeOptions{Presence: true})
		time.Sleep(time.Second)
		p.subscribe(t, "a", SubscribeOptions{Presence: true})
		time.Sleep(time.Second)
		p.expectDropped(t, queue.HardLimit)
	})
}

func TestTheSnapshotAfterAGapIsPacedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newTestHub(t, queue.Limits{Buffer: queue.BufferLimit{Hard: 100_000}}, engine.Rule{Match: "m*", Keep: 1, TTL: time.Hour})
		for i := range 200 {
			publish(h, fmt.Sprint("m", i), strings.Repeat("v", 1000))
		}
		publish(h, "mz", strings.Repeat("v", 100_000)) // as if kept under other limits
		p := newPeer(t, h, lines).subscribe(t, "m*", SubscribeOptions{Interval: time.Minute})
		values := func() (count int) {
			for step := "."; step != ""; count += strings.Count(step, ";") {
				synctest.Wait()
				step = p.takeAll()
			}
			return count
		}
		expect(t, "the first snapshot", values(), 200)
		expect(t, "gaps for the value that is too large", p.gaps.Load(), 1)
		receiver{h}.Gap(engine.Name{})
		expect(t, "the second", values(), 200)
		p.expectDropped(t, nil)
	})
}

func TestOnlyAPongThatWasAskedForIsAnAnswer(t *testing.T) {
	p := newPeer(t, newTestHub(t, queue.Limits{}), &Format{Message: appendLine, Framing: queue.Framing{Ping: queue.NewChunk([]byte("?"), true)}})
	p.Ping()
	expect(t, "the first and the second", [2]bool{p.PingAnswered(), p.PingAnswered()}, [2]bool{true, false})
}
