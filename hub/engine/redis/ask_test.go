//go:build unix

package redis

import (
	"errors"
	"sync"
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
	// Real questions would time out one by one on a slow machine, and so make room.
	for range maxAsked - 1 {
		connectionOf(a).nodes.begin("SILENT")
	}
	for range 2 { // the first gives its place back
		_, err := a.Nodes().Ask("SILENT", engine.Question{Topic: "echo"})
		Equal(t, "the last question that fits", err, errNodeSilent)
		<-heard
	}
	connectionOf(a).nodes.begin("SILENT")
	_, err := a.Nodes().Ask("SILENT", engine.Question{Topic: "echo"})
	Equal(t, "one question too many", err, errAskedTooMuch)
	_, err = a.Nodes().Ask(b.Nodes().Self(), engine.Question{Topic: "echo"})
	Equal(t, "asking another", err, nil)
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
