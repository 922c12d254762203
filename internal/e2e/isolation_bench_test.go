//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/loadtest"
)

// These benchmarks report the p99 latency of a few honest clients, the bystanders, while others try to take the node,
// and the gateway's peak memory. It runs as a process of its own, so that the load's memory is not counted.

const loadTime = 4 * time.Second

func scenario(b *testing.B, name string) loadtest.Plan {
	plan, err := loadtest.Defaults(name)
	if err != nil {
		b.Fatal(err)
	}
	plan.Duration = loadTime
	return plan
}

// bystanders returns a plan that has nothing beside them but the given kinds of greed.
func bystanders(b *testing.B, greed ...string) loadtest.Plan {
	plan := scenario(b, "greedy")
	plan.Greed = greed
	return plan
}

func BenchmarkIsolationGreed(b *testing.B) {
	for _, kind := range scenario(b, "greedy").Greed {
		b.Run(kind, func(b *testing.B) {
			plan := bystanders(b, kind)
			aloneAndOnRedis(b, plan.Settings(), func(n *loadedNode) {
				greed := n.measure(plan, nil).Greed[0]
				n.b.ReportMetric(float64(greed.Done), "done")
				n.b.ReportMetric(float64(greed.Refused), "refused")
				n.b.ReportMetric(float64(greed.Closed), "closed")
			})
		})
	}
}

func BenchmarkIsolationCrowdJoins(b *testing.B) {
	plan := scenario(b, "crowd")
	plan.Viewers = 6000
	measureJoining(b, plan)
}

func BenchmarkIsolationCrowdWithInterval(b *testing.B) {
	plan := scenario(b, "crowd")
	plan.Viewers, plan.ViewerChannels, plan.Interval = 4000, 1000, 10*time.Second
	measureJoining(b, plan)
}

func measureJoining(b *testing.B, plan loadtest.Plan) {
	aloneAndOnRedis(b, plan.Settings(), func(n *loadedNode) {
		n.b.ReportMetric(n.measure(plan, nil).Crowd.JoinSeconds, "s-until-current")
	})
}

func BenchmarkIsolationLinkBreaks(b *testing.B) {
	plan := scenario(b, "crowd")
	plan.Viewers, plan.JoinFirst = 10_000, true
	b.Run("redis", onNode(true, plan.Settings(), func(n *loadedNode) {
		reads := func() (calls float64) {
			if found := regexp.MustCompile(`cmdstat_xrevrange:calls=(\d+)`).FindStringSubmatch(n.redis.CLI("INFO", "commandstats")); found != nil {
				calls, _ = strconv.ParseFloat(found[1], 64)
			}
			return calls
		}
		var before float64
		var broken time.Time
		// The break itself costs the bystanders one gap, and what is published meanwhile.
		result := n.measure(plan, func() {
			time.Sleep(loadTime / 8)
			before, broken = reads(), time.Now()
			n.redis.CLI("CLIENT", "KILL", "USER", "default")
		}, "loss", "bystanders")
		snapshots := (reads() - before) / float64(plan.ViewerChannels)
		if gaps := result.Bystanders.Gaps; result.Crowd.Gaps < int64(plan.Viewers) || gaps > int64(plan.Readers+plan.Publishers) {
			n.b.Errorf("want one gap each: the viewers got %d and the bystanders %d, at a cost of %.0f snapshots", result.Crowd.Gaps, gaps, snapshots)
		}
		n.b.ReportMetric(result.Crowd.CurrentAt.Sub(broken).Seconds(), "s-until-current")
		n.b.ReportMetric(snapshots, "snapshots")
		n.b.ReportMetric(float64(result.Lost)/float64(plan.Readers), "lost")
	}))
}

func BenchmarkIsolationHonestPatterns(b *testing.B) {
	users, flatOut := scenario(b, "patterns"), scenario(b, "broadcast")
	users.Readers, users.Channels, users.Prefix, users.Rate = 10_000, 10_000, "user:", 1
	flatOut.Readers, flatOut.Duration = 1, time.Second
	aloneAndOnRedis(b, "", func(n *loadedNode) {
		held := n.holding(users, func() {
			n.measure(bystanders(n.b), nil)
			// What the patterns add to each publish hardly shows at the bystanders' rate.
			n.b.ReportMetric(n.run(n.b.Context(), flatOut, nil).PublishedPerSecond, "publishes/s")
		})
		n.b.ReportMetric(float64(held.Work.Readers-held.Disconnected), "patterns")
	})
}

func BenchmarkIsolationReload(b *testing.B) {
	const settings, rule = "max-kept-memory: 1gb\nchannels:\n", "  - {match: 'kept.*', keep: 1}\n"
	plan := bystanders(b)
	plan.Prefix = "kept." // since it is kept messages that a reload could hold up
	aloneAndOnRedis(b, settings+rule, func(n *loadedNode) {
		const inARequest = 10_000
		channels := 900_000
		if n.redis != nil {
			channels = 50_000
		}
		for first := 0; first < channels; first += inARequest {
			var items []byte
			for i := range inARequest {
				items = fmt.Appendf(items, `,{"channel":"kept.%d","data":1}`, first+i)
			}
			n.call(http.MethodPost, "/api/publish", fmt.Appendf(nil, "[%s]", items[1:]))
		}
		n.measure(plan, func() {
			time.Sleep(loadTime / 4)
			// The new limit shows when the reload is over.
			n.save(settings + "  - {match: 'added.*', keep: 5}\n" + rule + "maxmemory-clients: 500mb\n")
			n.must(syscall.Kill(n.target.PID, syscall.SIGHUP))
			gatewaytest.Await(n.b, "the reload", func() bool { return strings.Contains(n.call(http.MethodGet, "/api/limits", nil), "500mb") })
		})
	})
}

func BenchmarkIsolationRevocations(b *testing.B) {
	sessions := scenario(b, "idle")
	sessions.Readers, sessions.Channels = 18_000, 18_000 // what fits in 20,000 descriptors
	aloneAndOnRedis(b, "", func(n *loadedNode) {
		plan := bystanders(n.b)
		held := n.holding(sessions, func() {
			n.measure(plan, func() {
				// Every run numbers its users from 0, so the first are the bystanders too.
				for user, start := plan.Readers, time.Now(); time.Since(start) < loadTime; user++ {
					n.call(http.MethodPost, "/api/revoke", fmt.Appendf(nil, `{"sub":"loadtest-%d"}`, user))
					time.Sleep(20 * time.Millisecond)
				}
			})
		})
		if held.Disconnected == 0 {
			n.b.Error("no session was revoked")
		}
		n.b.ReportMetric(float64(held.Work.Readers), "sessions")
		n.b.ReportMetric(float64(held.Disconnected), "revoked")
	})
}
