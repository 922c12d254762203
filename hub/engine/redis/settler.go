package redis

import "github.com/sluice/sluice/hub/engine"

// Settle implements engine.PresenceSettler.
func (p *presence) Settle(channel string) error {
	c, _, err := p.node.connectedFor(engine.Name{Text: channel})
	if err == nil {
		err = c.awaitEntryChanges()
	}
	if err != nil {
		return err
	}
	return c.settle()
}
