package hub

import (
	"fmt"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// CheckSize refuses a payload over the limit, and a message that would drop everyone who gets it.
func (h *Hub) CheckSize(m *engine.Message) error {
	limits := h.queues.Limits()
	if limits.MaxPayload > 0 && queue.Size(len(m.Data)) > limits.MaxPayload {
		return fmt.Errorf("%w: the payload is %d bytes, and max-message-size is %v", engine.ErrTooLarge, len(m.Data), limits.MaxPayload)
	}
	// Escaping makes six bytes of one at most, so most messages need no closer look.
	hard := limits.Buffer.Hard
	if hard.Reached(6*(len(m.Data)+4*engine.MaxName)) && hard.Reached(h.frameSize(m)) {
		return fmt.Errorf("%w: with its framing it could reach the hard limit of client-output-buffer-limit, %v", engine.ErrTooLarge, hard)
	}
	return nil
}

// frameSize measures a copy. A pointer that reaches a function value escapes, which would put every message on the heap.
func (h *Hub) frameSize(m *engine.Message) int {
	measured := *m
	size := h.options.FrameSize(&measured)
	m.Rendered = measured.Rendered
	return size
}

// Publish sends messages that have passed Name.Check, Allows and CheckSize, in order, and fills in results.
// It waits while our own writers lag for its receivers, but never for a slow reader.
func (h *Hub) Publish(messages []engine.Message, results []engine.Result) {
	if len(messages) == 0 {
		return
	}
	clear(results)
	h.engine.Bus.Publish(messages, results)
	var count, bytes int
	for i := range messages {
		if results[i].Err == nil {
			count, bytes = count+1, bytes+len(messages[i].Data)
		}
	}
	counters := h.shardOf(messages[0].Channel)
	counters.published.Add(uint64(count))
	counters.publishedBytes.Add(uint64(bytes))
}
