//go:build unix

package redis

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestASilentNodeHoldsUpOnlyItsOwnQuestions(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a, b := join(t, redis.URL), join(t, redis.URL)
	heard := listen(t, redis, own+"node:SILENT")
	var asking sync.WaitGroup
	var timedOut atomic.Int32
	for range maxAsked {
		asking.Go(func() {
			if _, err := a.Nodes().Ask("SILENT", engine.Question{Topic: "echo"}); errors.Is(err, errNodeSilent) {
				timedOut.Add(1)
			}
		})
	}
	for range maxAsked {
		<-heard
	}
	_, err := a.Nodes().Ask("SILENT", engine.Question{Topic: "echo"})
	Equal(t, "one question too many", err, errAskedTooMuch)
	_, err = a.Nodes().Ask(b.Nodes().Self(), engine.Question{Topic: "echo"})
	Equal(t, "asking another", err, nil)
	asking.Wait()
	Equal(t, "questions that timed out", timedOut.Load(), maxAsked)
}

func TestLargeQuestionsStayWithinRedissOutputLimit(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	redis.CLI("CONFIG", "SET", "client-output-buffer-limit", "pubsub 8mb 0 0")
	a, b := join(t, redis.URL), join(t, redis.URL)
	c := b.Follow("*", Plain)
	var asking sync.WaitGroup
	for range 128 {
		asking.Go(func() {
			if _, err := a.Nodes().Ask(b.Nodes().Self(), engine.Question{Topic: "id", Body: make([]byte, engine.MaxQuestion)}); err != nil && !errors.Is(err, errNodeSilent) {
				t.Error(err)
			}
		})
	}
	asking.Wait()
	a.Say("chat", "still there")
	c.Expect("still there")
	Equal(t, "gaps", len(c.Events("gap")), 0)
}
