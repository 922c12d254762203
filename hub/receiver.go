package hub

import (
	"context"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// A receiver is the Hub as its engine sees it.
type receiver struct{ *Hub }

func (r receiver) Deliver(messages []engine.Message, results []engine.Result) {
	f := r.newFanout()
	for len(messages) > 0 {
		length, receivers := f.deliverRun(messages)
		for i := range length {
			results[i].Receivers = receivers
		}
		messages, results = messages[length:], results[length:]
		queue.AwaitWriters(f.endRun(), 0)
	}
	f.release()
}

func (r receiver) Relay(messages []engine.Message) {
	f := r.newFanout()
	for f.relayed = true; len(messages) > 0; {
		good := r.firstUnacceptable(messages)
		for rest := messages[:good]; len(rest) > 0; {
			length, _ := f.deliverRun(rest)
			r.relayPacer.pace(rest[:length], f.endRun(), r.queues.Limits())
			rest = rest[length:]
		}
		if messages = messages[good:]; len(messages) > 0 {
			r.Skipped(messages[0].Channel)
			messages = messages[1:]
		}
	}
	f.release()
}

// firstUnacceptable returns the index of the first message that no client of ours could have published, or their number.
func (h *Hub) firstUnacceptable(messages []engine.Message) (i int) {
	for i < len(messages) && (engine.Name{Text: messages[i].Channel}).Check() == nil && h.CheckSize(&messages[i]) == nil {
		i++
	}
	return i
}

func (r receiver) Count(m *engine.Message) (count int) {
	var few [8]*topic
	topics, s, _ := r.lockMatching(few[:], m.Channel)
	s.Unlock()
	for _, t := range topics {
		count += t.count(m.Skip)
	}
	return count
}

func (r receiver) MaxPayload() int { return int(r.queues.Limits().MaxPayload) }

func (r receiver) PresenceDoubted() {
	r.watchersMu.RLock()
	defer r.watchersMu.RUnlock()
	for _, w := range r.watchers {
		w.reloadRoster()
	}
}

func (r receiver) PresenceChanged(channel, id string, entry *engine.Entry) {
	if w := r.watchersOf(engine.Name{Text: channel}); w != nil {
		w.noteChange(id, entry)
	}
}

func (r receiver) Revoked(revocation engine.Revocation) { r.options.Revoked(revocation) }

func (r receiver) Recheck(recheck engine.Recheck) {
	if r.options.Recheck != nil {
		r.options.Recheck(recheck)
	}
}

func (r receiver) Answer(question engine.Question) []byte {
	if r.options.Answer == nil {
		return nil
	}
	return r.options.Answer(question)
}

func (r receiver) Announce(ctx context.Context, events []engine.PresenceEvent) error {
	if r.options.Announce == nil {
		return nil
	}
	return r.options.Announce(ctx, events)
}
