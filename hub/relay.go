package hub

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

const (
	// maxRelayWait is for how long congested queues may hold up messages from other nodes, which come in one stream for all sessions.
	maxRelayWait = 250 * time.Millisecond
	// relayBurst is how many bytes a second may be relayed to congested queues without waiting, or an eighth of the
	// hard limit. So only a flood makes it wait, and not one user's large message to many sessions.
	relayBurst = 4 << 20
)

// A relayPacer applies backpressure to the messages that come from Redis. One goroutine at a time uses it.
type relayPacer struct {
	added int // bytes, since the second began
	began time.Time
}

func (p *relayPacer) pace(run []engine.Message, congested []*queue.Queue, limits *queue.Limits) {
	if len(congested) == 0 {
		return
	}
	if time.Since(p.began) > time.Second {
		*p = relayPacer{began: time.Now()}
	}
	for i := range run {
		p.added += estimateSize(&run[i], engine.Name{})
	}
	if p.added += len(congested); p.added >= relayBurst || limits.Buffer.Hard.Reached(8*p.added) {
		queue.AwaitWriters(congested, maxRelayWait)
	}
}
