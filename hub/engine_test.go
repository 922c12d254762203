package hub_test

import (
	"testing"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/internal/enginetest"
)

func TestLocalEngine(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, retention hub.Retention) (a, b *enginetest.Node) {
		node := enginetest.Start(t, hub.Local, retention)
		return node, node
	})
}

// A lapsing engine loses its link just after each Position.
type lapsing struct {
	hub.Engine
	receiver hub.Receiver
}

func (l lapsing) Position(channel string) (hub.Position, error) {
	defer l.receiver.Gap(hub.Name{})
	return l.Engine.Position(channel)
}

func TestGapWhileSubscribingIsNotRecovered(t *testing.T) {
	node := enginetest.Start(t, func(receiver hub.Receiver) (hub.Engine, error) {
		local, err := hub.Local(receiver)
		return lapsing{local, receiver}, err
	}, enginetest.Rules)
	enginetest.Equal(t, "the replay", node.Replay("log.a", node.Cursor("log.a")), enginetest.Lost)
}
