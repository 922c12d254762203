package hub

import (
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

const (
	// streamPatience is for how long congested queues may hold up messages from other nodes, which come in one stream for all sessions.
	streamPatience = 250 * time.Millisecond
	// streamLead is how many bytes a second the stream adds to congested queues without waiting, or an eighth of the
	// hard limit. So only a flood makes it wait, and not one user's large message to many sessions.
	streamLead = 4 << 20
)

// A stream paces the relayed messages. One goroutine at a time uses it.
type stream struct {
	ahead int // bytes, since the second began
	began time.Time
}

func (s *stream) pace(run []engine.Message, congested []*queue.Queue, limits *queue.Limits) {
	if len(congested) == 0 {
		return
	}
	if time.Since(s.began) > time.Second {
		*s = stream{began: time.Now()}
	}
	for i := range run {
		s.ahead += sizeGuess(&run[i], engine.Name{})
	}
	if s.ahead += len(congested); s.ahead >= streamLead || limits.Buffer.Hard.Reached(8*s.ahead) {
		queue.AwaitWriters(congested, streamPatience)
	}
}
