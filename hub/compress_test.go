package hub

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A braces is a format whose compressed frames are "{DELIVERIES}", with each run of x as one.
type braces struct {
	Format
	calls atomic.Int32
}

var manyX = regexp.MustCompile("x+")

// compressing runs a test on a hub that keeps and compresses the channels z*.
func compressing(t *testing.T, test func(*testing.T, *Hub, *braces)) {
	synctest.Test(t, func(t *testing.T) {
		b := &braces{Format: Format{Message: appendLine}}
		b.Compress = func(deliveries []byte) []byte {
			b.calls.Add(1)
			return fmt.Appendf(nil, "{%s}", manyX.ReplaceAll(deliveries, []byte("x")))
		}
		test(t, newTestHub(t, queue.Limits{}, engine.Rule{Match: "z*", Keep: 100, TTL: time.Hour, Compress: true}), b)
	})
}

var long = strings.Repeat("x", 300)

// afterRound is all that a peer gets once nothing is gathered or being compressed.
func (p *peer) afterRound() string {
	taken := p.takeAll()
	time.Sleep(60 * time.Millisecond)
	return taken + p.takeAll()
}

func TestReadersOfTheSameMessagesShareOneCompression(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		var readers []*peer
		for _, options := range []SubscribeOptions{{}, {}, {Latest: true}, {Latest: true}} {
			readers = append(readers, newPeer(t, h, &b.Format).subscribe(t, "z*", options))
		}
		publish(h, "z1", long)
		readers[0].Ping()
		publish(h, "z2", long)
		for _, p := range readers {
			expect(t, "frames", p.afterRound(), "{z* z1 x;z* z2 x;}")
		}
		expect(t, "compressions", b.calls.Load(), 1)
	})
}

func TestViewersOfAnIntervalShareOneCompression(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		options := SubscribeOptions{Interval: time.Second}
		readers := []*peer{newPeer(t, h, &b.Format).subscribe(t, "z*", options), newPeer(t, h, &b.Format).subscribe(t, "z*", options)}
		for _, value := range []string{"1", "2", "3"} {
			publish(h, "z1", long+value)
			publish(h, "z2", long+value)
		}
		time.Sleep(time.Second)
		for _, p := range readers {
			expect(t, "frames", p.afterRound(), "{z* z1 x1;z* z2 x1;}{z* z1 x3;z* z2 x3;}")
		}
		expect(t, "compressions", b.calls.Load(), 2)
	})
}

func TestOnlyWhatAReaderGetsIsCompressedTogether(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		one, both := newPeer(t, h, &b.Format).subscribe(t, "z1", SubscribeOptions{}), newPeer(t, h, &b.Format)
		for _, channel := range []string{"z1", "z2", "plain"} {
			both.subscribe(t, channel, SubscribeOptions{})
		}
		for _, channel := range []string{"z1", "z2", "plain", "z1"} {
			publish(h, channel, long)
		}
		both.Send([]byte("reply;"))
		synctest.Wait()
		expect(t, "with no wait for the round", both.takeAll(), "{z1 z1 x;z2 z2 x;}plain plain "+long+";{z1 z1 x;}reply;")
		expect(t, "the other's", one.afterRound(), "{z1 z1 x;z1 z1 x;}")
	})
}

func TestALargePayloadWaitsForNoRound(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		p := newPeer(t, h, &b.Format).subscribe(t, "z", SubscribeOptions{})
		for _, size := range []int{largePayload, 10 * largePayload} {
			publish(h, "z", strings.Repeat("x", size))
			synctest.Wait()
			expect(t, "frames", p.takeAll(), "{z z x;}")
		}
	})
}

func TestValuesThatHaveWaitedAreCompressedTogether(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		p := newPeer(t, h, &b.Format).subscribe(t, "*", SubscribeOptions{Latest: true}).stall()
		for _, value := range []string{"1", "2"} {
			publish(h, "z1", long+value)
			publish(h, "plain", value)
			publish(h, "z2", long+value)
		}
		expect(t, "frames", p.afterRound(), "!* plain 2;{* z1 x2;* z2 x2;}")
		expect(t, "compressions", b.calls.Load(), 1)
	})
}

func TestReadersShareCompressedPages(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		position, _ := h.engine.History.Position("z1")
		cursor := string(position.AppendCursor(nil, "z1"))
		publish(h, "z1", long+"1", long+"2")
		publish(h, "z2", long)
		for range 3 {
			expect(t, "a snapshot", newPeer(t, h, &b.Format).subscribe(t, "z*", SubscribeOptions{Latest: true}).takeAll(), "{z* z1 x2;z* z2 x;}")
			expect(t, "a replay", newPeer(t, h, &b.Format).subscribe(t, "z1", SubscribeOptions{Since: &cursor}).takeAll(), "{z1 z1 x1;z1 z1 x2;}")
			expect(t, "a history", newPeer(t, h, &b.Format).subscribe(t, "z*", SubscribeOptions{History: 5}).takeAll(), "{z* z1 x1;z* z1 x2;z* z2 x;}")
		}
		expect(t, "compressions", b.calls.Load(), 3)
	})
}

// A payingPeer may have one piece compressed.
type payingPeer struct {
	*peer
	charged atomic.Int64
}

func (p *payingPeer) MayCompress() bool           { return p.charged.Load() == 0 }
func (p *payingPeer) ChargeCompression(bytes int) { p.charged.Add(int64(bytes)) }

func TestAReaderWithNoAllowanceHasOnlyWhatOthersPayForCompressed(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		p := &payingPeer{peer: newPeer(t, h, &b.Format)}
		h.Init(&p.Subscriber, "payer", &b.Format, p, p)
		p.subscribe(t, "z", SubscribeOptions{})
		publish(h, "z", long)
		expect(t, "within it", p.afterRound(), "{z z x;}")
		expect(t, "the charge", p.charged.Load(), int64(len("z z ;"+long)))
		publish(h, "z", long)
		expect(t, "beyond it", p.afterRound(), "z z "+long+";")
		other := newPeer(t, h, &b.Format).subscribe(t, "z", SubscribeOptions{})
		publish(h, "z", long)
		expect(t, "another reader's", other.afterRound(), "{z z x;}")
	})
}

func TestWhatIsGatheredPrecedesTheLastFrame(t *testing.T) {
	compressing(t, func(t *testing.T, h *Hub, b *braces) {
		finished, discarded := newPeer(t, h, &b.Format).subscribe(t, "z", SubscribeOptions{}), newPeer(t, h, &b.Format).subscribe(t, "z", SubscribeOptions{})
		publish(h, "z", long)
		discarded.Discard()
		finished.Finish([]byte("end"))
		expect(t, "finished", finished.afterRound(), "{z z x;}end")
		expect(t, "discarded", discarded.afterRound(), "")
	})
}
