package redis

import (
	"github.com/sluice/sluice/hub/engine"
)

// bus implements engine.Bus. Its Check is the namespace's.
type bus struct{ *node }

func (b bus) Subscribe(name engine.Name) error {
	c, _, err := b.connectedFor(name)
	if err != nil {
		return err
	}
	if !name.Pattern {
		err = c.await(b.subscriptions.acquire(b.inRedis(name)))
	} else if err = c.await(b.coverage.subscribe(name.Text)); err == nil {
		// The cover may have been subscribed to already, so what it brought before this call must pass first.
		err = c.settle()
	}
	if err != nil {
		b.Unsubscribe(name)
	}
	return err
}

func (b bus) Unsubscribe(name engine.Name) {
	if name.Pattern {
		b.coverage.unsubscribe(name.Text)
	} else {
		b.subscriptions.release(b.inRedis(name))
	}
}
