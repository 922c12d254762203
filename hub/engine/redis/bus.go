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
	} else if err = c.subscribePatterns(name.Text); err != nil {
		return err
	} else {
		err = c.settle() // what its cover brought before this call must pass first
	}
	if err != nil {
		b.Unsubscribe(name)
	}
	return err
}

func (b bus) Unsubscribe(name engine.Name) {
	if name.Pattern {
		b.unsubscribePatterns(name.Text)
	} else {
		b.subscriptions.release(b.inRedis(name))
	}
}
