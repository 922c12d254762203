package redis

import (
	"hash/maphash"
	"sync"

	"github.com/sluice/sluice/hub/engine"
)

// watermarkChannels is how many of the most recent channels are sure to be remembered.
const watermarkChannels = 200_000

// watermarks are the highest Seq that the node has delivered on each kept channel. A Redis that comes
// back from a dump or as a replica may have only an older value, which must not be delivered after it.
type watermarks struct {
	mu            sync.Mutex
	recent, older map[uint64]uint64 // by the hash of the channel
}

var watermarkSeed = maphash.MakeSeed()

func (w *watermarks) raise(channel string, seq uint64) {
	key := maphash.String(watermarkSeed, channel)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.recent == nil || len(w.recent) >= watermarkChannels {
		w.recent, w.older = map[uint64]uint64{}, w.recent
	}
	w.recent[key] = max(w.recent[key], seq)
}

// exceeds reports whether something newer than seq has been delivered.
func (w *watermarks) exceeds(channel string, seq uint64) bool {
	key := maphash.String(watermarkSeed, channel)
	w.mu.Lock()
	defer w.mu.Unlock()
	return seq < max(w.recent[key], w.older[key])
}

// raiseWatermark runs on the dispatcher's goroutine. A plain message has no Seq, but is newer than any seen before it.
func (c *connection) raiseWatermark(m *engine.Message) {
	seq, kept := m.Position.Seq, m.Position.Epoch != 0
	if !kept {
		seq, kept = c.keeper.lastSeq+1, c.rules.Load().ruleFor(m.Channel) != nil
	}
	if kept && c.receiver.Count(m) > 0 { // a cover also brings what no session wants
		c.watermarks.raise(m.Channel, seq)
	}
}
