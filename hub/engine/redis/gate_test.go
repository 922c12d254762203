//go:build unix

package redis

import (
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/redistest"
)

func connectionOf(n *Node) *connection { return n.Engine.Bus.(bus).current.Load() }

func calls(redis *redistest.Server, command string) int {
	found := regexp.MustCompile(`cmdstat_` + command + `:calls=(\d+)`).FindStringSubmatch(redis.CLI("INFO", "commandstats"))
	if found == nil {
		return 0
	}
	return int(number(found[1]))
}

func TestPagesWaitForTheBudgetAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	start, gate := n.Position("log.a"), &connectionOf(n).reads
	n.Say("log.a", strings.Repeat("x", 100_000))
	end := n.Position("log.a")
	gate.budget.SetLimit(1)
	n.Pages("log.a", start, end)
	Equal(t, "a page's bytes are charged", gate.budget.Tokens() <= float64(readBurst-100_000*byteCost), true)

	gate.budget.ReserveN(time.Now(), int(readBurst))
	var readers sync.WaitGroup
	for range 2 * maxReads {
		for _, read := range []func() error{
			func() error { _, _, err := n.Engine.History.Since("log.a", start, end); return err },
			func() error { _, err := n.Engine.History.Newest(Name("log.*"), ""); return err },
			func() error { _, err := n.Engine.Presence.List("chat"); return err },
		} {
			readers.Go(func() {
				if read() == nil {
					t.Error("a page was read beyond the budget")
				}
			})
		}
	}
	Eventually(t, "reads that have their turn", func() int { return len(gate.underWay) }, maxReads)
	c := n.Follow("log.a", Plain)
	n.Say("log.a", "passes")
	c.Expect("passes")
	n.Close()
	readers.Wait()
}

func TestLongPresenceListIsReadInPages(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n, states := join(t, redis.URL), numbers(10*presencePage)
	for _, state := range states {
		n.Engine.Presence.Track("chat", Entry(state, state))
	}
	Equal(t, "the list", n.Listed("chat"), states)
	Equal(t, "it took several calls", calls(redis, "hscan") > 5, true)
}

func TestLeaseOutlastsAHeartbeatThatIsHeldUp(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := join(t, redis.URL)
	c, resume := connectionOf(n), make(chan struct{})
	defer close(resume)
	c.afterDispatch(func() { <-resume })
	n.Engine.History.Retain(engine.Retention{Rules: Rules.Rules[:1]}) // the keeper now waits for the dispatcher
	awaitExtension := func() {
		lease := func() string { return redis.CLI("ZSCORE", own+"nodes", c.id) }
		before := lease()
		Eventually(t, "the lease is extended", func() bool { return lease() != before }, true)
	}
	awaitExtension() // perhaps by a heartbeat that was under way
	awaitExtension()
	// Every command now waits behind this one. The connection ends after readTimeout, so only one more extension is asked for.
	go c.do("BLPOP", "nothing", "0")
	Eventually(t, "blocked", func() bool { return strings.Contains(redis.CLI("INFO", "clients"), "blocked_clients:1") }, true)
	awaitExtension()
}
