package local

import (
	"context"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// Start starts the in-process Engine. It never fails.
func Start(receiver engine.Receiver) (engine.Engine, error) {
	history, webhook := newHistory(), newWebhook()
	presence := &presence{receiver: receiver, webhook: webhook, entries: map[string]map[string]numberedEntry{}}
	running, stop := context.WithCancel(context.Background())
	go engine.SendEvents(running, webhook, webhook.filled, receiver)
	go func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				history.expire()
			case <-running.Done():
				return
			}
		}
	}()
	return engine.Engine{
		Bus:         bus{receiver, history},
		History:     historyAndPresence{history, presence},
		Presence:    presence,
		Revocations: revocations{receiver},
		Nodes:       nodes{receiver, engine.NewNodeID()},
		Ready:       func() error { return nil },
		Close: func() {
			stop()
			presence.setRules(engine.Retention{}) // which stops the timers
		},
	}, nil
}

// historyAndPresence is the engine.History. It passes new rules to presence too, for the webhook.
type historyAndPresence struct {
	*history
	presence *presence
}

func (s historyAndPresence) Retain(retention engine.Retention) {
	s.presence.setRules(retention)
	s.history.Retain(retention)
}

// bus implements engine.Bus. Every name is allowed, and every message reaches the Receiver.
type bus struct {
	receiver engine.Receiver
	history  *history
}

func (bus) Check(engine.Name) error     { return nil }
func (bus) Subscribe(engine.Name) error { return nil }
func (bus) Unsubscribe(engine.Name)     {}

func (b bus) Publish(messages []engine.Message, results []engine.Result) {
	retention := b.history.retention.Load()
	for len(messages) > 0 {
		// Messages that are not kept are delivered together, as are those of one kept channel.
		channel, length := messages[0].Channel, 1
		kept := retention.RuleFor(channel) >= 0
		for length < len(messages) && (messages[length].Channel == channel || !kept && retention.RuleFor(messages[length].Channel) < 0) {
			length++
		}
		if kept {
			b.publishKept(messages[:length], results[:length])
		} else {
			b.receiver.Deliver(messages[:length], results[:length])
		}
		messages, results = messages[length:], results[length:]
	}
}

func (b bus) publishKept(messages []engine.Message, results []engine.Result) {
	b.history.channels.with(messages[0].Channel, func() {
		results[0].Started = b.history.add(messages)
		b.receiver.Deliver(messages, results)
	})
}

// revocations implements engine.Revocations.
type revocations struct{ receiver engine.Receiver }

func (r revocations) Revoke(revocation engine.Revocation) error {
	r.receiver.Revoked(revocation)
	return nil
}

func (r revocations) Recheck(recheck engine.Recheck) error {
	r.receiver.Recheck(recheck)
	return nil
}
