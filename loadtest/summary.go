package loadtest

import (
	"cmp"
	"errors"
	"net"
	"runtime"
	"slices"
	"time"

	"github.com/sluice/sluice/loadtest/internal/report"
)

// summarize fills in the report's figures, once every other goroutine of the run has ended.
func (r *run) summarize() {
	out, p := &r.report, &r.plan
	out.Scenario, out.URL, out.OwnGateway, out.StartedAt = p.name, r.monitor.base.String(), r.target.PID != 0, r.epoch
	out.Work = report.Work{Readers: len(r.readers), ReadersWanted: p.Readers, Channels: p.Channels, Patterns: p.patterns, Publishers: p.Publishers,
		Size: p.Size, Rate: p.Rate, Seconds: p.Duration.Seconds(), Batch: p.Batch, Idle: p.idle}

	r.meter.collect()
	out.Timeline, out.Latency = r.meter.timeline, r.meter.total.summary()
	out.Seconds = max(max(r.end, r.meter.latest)-r.start, time.Microsecond).Seconds()
	out.Published, out.Delivered = r.publisher.published, out.Latency.Count
	out.PublishedPerSecond, out.DeliveredPerSecond = float64(out.Published)/out.Seconds, float64(out.Delivered)/out.Seconds
	out.BytesPerSecond = float64(r.meter.bytes) / out.Seconds

	r.summarizeReaders()
	r.summarizeProcesses()
	r.summarizeDrops()
	if d := r.disturbances; d != nil {
		out.Bystanders = &report.Bystanders{Latency: out.Latency, Gaps: d.gaps.Load(), Errors: d.errors.Load()}
	}
	for _, g := range r.greeds {
		out.Greed = append(out.Greed, g.summary())
	}
	if r.crowd != nil {
		out.Crowd, r.viewerErr = r.crowd.summary()
	}
}

// dropped reports whether something other than this run ended the connection.
func (r *reader) dropped() bool { return !errors.Is(r.err, net.ErrClosed) }

func (r *run) summarizeReaders() {
	out := &r.report
	for _, reader := range r.readers {
		out.Lost += reader.checker.skipped
		out.OutOfOrder += reader.checker.outOfOrder
		if reader.stalled {
			if out.Slow.Stalled++; reader.dropped() {
				out.Slow.Dropped++
				continue // what it had yet to get is not the gateway's fault
			}
		} else if reader.dropped() {
			out.Disconnected++
		}
		if !r.unfinished {
			out.Lost += max(r.plan.expected(reader.number, out.Published)-reader.checker.passed, 0)
		}
	}
}

func (r *run) summarizeProcesses() {
	first, last := r.readings[0], r.readings[len(r.readings)-1]
	r.report.Generator = report.Generator{Cores: runtime.GOMAXPROCS(0), LateP99: r.publisher.lateness.at(99),
		CPU: perSecond(last.generatorSeconds-first.generatorSeconds, first, last)}

	known := slices.DeleteFunc(slices.Clone(r.readings), func(r reading) bool { return !r.hasProcess })
	if len(known) < 2 {
		r.note("The gateway's CPU, memory and reasons for drops could not be read (%v). They need an admin token, or the jwt-secret to sign one.", r.monitor.failure)
		return
	} else if r.monitor.failure != nil {
		r.note("Some of the gateway's figures are missing (%v).", r.monitor.failure)
	}
	first, last = known[0], known[len(known)-1]
	g := &report.Gateway{CPU: perSecond(last.cpuSeconds-first.cpuSeconds, first, last),
		MemoryBefore: r.baseline.memory, MemoryPeak: first.memory, MemoryEnd: last.memory}
	if r.baseline.hasProcess && len(r.readers) > 0 && !r.plan.bystanders {
		g.MemoryPerReader = max(last.memory-r.baseline.memory, 0) / float64(len(r.readers))
	}
	for i, now := range known[1:] {
		g.MemoryPeak = max(g.MemoryPeak, now.memory)
		// CPU time moves in steps of 10 ms, so the moment before the last reading says little.
		if before := known[i]; now.time.Sub(before.time) > 500*time.Millisecond || i == 0 {
			g.Timeline = append(g.Timeline, report.GatewaySample{Seconds: now.time.Sub(r.readings[0].time).Seconds(), Memory: now.memory,
				CPU:          perSecond(now.cpuSeconds-before.cpuSeconds, before, now),
				GeneratorCPU: perSecond(now.generatorSeconds-before.generatorSeconds, before, now)})
		}
	}
	opening := g.Timeline[0] // the first stretch's CPU holds from its start
	opening.Seconds, opening.Memory = first.time.Sub(r.readings[0].time).Seconds(), first.memory
	g.Timeline = slices.Insert(g.Timeline, 0, opening)
	r.report.Gateway = g
}

func perSecond(amount float64, from, to reading) float64 {
	return max(amount, 0) / max(to.time.Sub(from.time), time.Millisecond).Seconds()
}

func (r *run) summarizeDrops() {
	slow := &r.report.Slow
	if last := r.readings[len(r.readings)-1]; last.drops != nil && r.baseline.drops != nil {
		slow.ByLimit = map[string]int{}
		for limit, count := range last.drops {
			slow.ByLimit[limit] = max(count-r.baseline.drops[limit], 0)
		}
	}
	ours := map[string]bool{}
	for _, reader := range r.readers {
		ours[reader.conn.Session] = true
	}
	for _, d := range r.monitor.drops {
		// Without a token, a reader is not told its session.
		if after := d.Time.Sub(r.epoch) - r.start; ours[d.Session] || ours[""] && d.User == "" && after >= 0 {
			slow.Drops = append(slow.Drops, report.Drop{Seconds: after.Seconds(), Session: d.Session, User: d.User, Limit: d.Limit, QueuedBytes: d.QueuedBytes})
		}
	}
	slices.SortFunc(slow.Drops, func(a, b report.Drop) int { return cmp.Compare(a.Seconds, b.Seconds) })
}
