package session

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
	"github.com/sluice/sluice/hub/queue"
)

// localBatches gives the local engine, which has a fake clock here, the Batches of a cluster's.
type localBatches struct{ history engine.History }

func (localBatches) Request(_, _ []string) (release func()) { return func() {} }

func (b localBatches) ShortReplays(spans []engine.Span) (replays []engine.ShortReplay) {
	for _, span := range spans {
		messages, more, err := b.history.Since(span.Channel, span.After, span.Through)
		replays = append(replays, engine.ShortReplay{Known: !more, Messages: messages, Err: err})
	}
	return replays
}

func prefetching(t *testing.T, test func(*testing.T, *Registry)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRegistryOn(t, func(receiver engine.Receiver) (engine.Engine, error) {
			e, err := local.Start(receiver)
			e.Batches = localBatches{e.History}
			return e, err
		}, Grants)
		r.Reload(defaults)
		test(t, r)
	})
}

// A frame is the subscribes that follow the first.
type frame []hub.Intent

func (f frame) Intents(yield func(hub.Intent) bool) {
	for _, intent := range f {
		if !yield(intent) {
			return
		}
	}
}

func frameOf(channels []string) (f frame) {
	for _, channel := range channels {
		f = append(f, hub.Intent{Channel: channel})
	}
	return f
}

// runFirst runs a frame's first subscribe and none of the rest, and returns the memory that was counted before its end.
func (p *peer) runFirst(f frame) (held int64) {
	p.give(func() {
		defer p.EndPrefetch()
		p.refuse(p.Subscribe(Subscribe{Names: []engine.Name{{Text: f[0].Channel}}, Since: f[0].Since, Frame: f[1:]}, func(hub.Confirmation) {}))
		held = p.registry.Hub.Stats().HeldBytes
	})
	return held
}

// spent returns for how much work and reading an idle user has just been charged.
func spent(r *Registry, user string) (work, reads time.Duration) {
	r.accounts.with(queue.Account{Name: user}, func(a *account) {
		work, reads = max(time.Duration(a.work)-r.now(), 0), max(time.Duration(a.reads)-r.now(), 0)
	})
	return time.Duration(float64(work) * coreShare), time.Duration(float64(reads) * coreShare)
}

func TestWhatIsPrefetchedInVainIsCharged(t *testing.T) {
	prefetching(t, func(t *testing.T, r *Registry) {
		p, long := signedIn(r, "alice"), strings.Repeat("n", 500)
		time.Sleep(time.Second)
		held := p.runFirst(frameOf(names(long+"%d", 2*maxPrefetch)))
		work, _ := spent(r, "alice")
		want(t, "the names count as memory", held > int64(maxPrefetch*len(long)), true)
		want(t, "subscriptions that are charged for", int(work/(subscribeWork+commandWork)), maxPrefetch-1)
		want(t, "what is held afterwards", r.Hub.Stats().HeldBytes, 0)
	})
}

func TestLookingAheadAtRefusalsIsChargedAndBounded(t *testing.T) {
	prefetching(t, func(t *testing.T, r *Registry) {
		p := open(r)
		p.give(p.login("alice", "allowed"))
		time.Sleep(time.Second)
		p.runFirst(frameOf(append([]string{"allowed"}, names("secret%d", 2*maxPrefetch)...)))
		work, _ := spent(r, "alice")
		want(t, "the charge", work, subscribeWork+(maxPrefetch-1)*commandWork)
	})
}

func TestPrefetchedReplaysAreCharged(t *testing.T) {
	prefetching(t, func(t *testing.T, r *Registry) {
		const channels, size = 20, 32 << 10
		earlier, f := signedIn(r, "earlier"), frameOf(names("kept%d", channels))
		for i := range f {
			channel := f[i].Channel
			earlier.give(func() {
				earlier.refuse(earlier.Subscribe(Subscribe{Names: []engine.Name{{Text: channel}}}, func(c hub.Confirmation) {
					f[i].Since = new(string(c.Position.AppendCursor(nil, channel)))
				}))
			}, earlier.publish(channel, strings.Repeat("1", size)))
		}
		earlier.hangUp()

		signedIn(r, "one").runFirst(f[:1])
		held := signedIn(r, "all").runFirst(f)
		_, one := spent(r, "one")
		_, all := spent(r, "all")
		want(t, "the replays count as memory", held > channels*size, true)
		want(t, "the others cost a nanosecond a byte", all-one >= (channels-1)*size*time.Nanosecond, true)
		want(t, "what is held afterwards", r.Hub.Stats().HeldBytes, 0)
	})
}
