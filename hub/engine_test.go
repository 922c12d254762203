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
