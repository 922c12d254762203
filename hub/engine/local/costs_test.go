package local_test

import (
	"testing"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
	"github.com/sluice/sluice/hub/internal/enginetest"
)

func TestCosts(t *testing.T) {
	enginetest.RunCosts(t, func(t *testing.T, retention engine.Retention) (a, b *enginetest.Node) {
		node := enginetest.Start(t, local.Start, retention)
		return node, node
	})
}

func BenchmarkPublishBesidePatterns(b *testing.B) {
	enginetest.BenchmarkBesidePatterns(b, func(b *testing.B) *enginetest.Node { return enginetest.Start(b, local.Start, engine.Retention{}) })
}
