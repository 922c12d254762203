package loadtest

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/sluice/sluice/loadtest/internal/report"
)

// addVerdict adds the checks, and the notes that a user needs to read the figures rightly.
// publishErr is what ended the publishing early, if anything did.
func (r *run) addVerdict(publishErr error) {
	out := &r.report
	check := func(name string, passed bool, format string, values ...any) {
		out.Checks = append(out.Checks, report.Check{Name: name, Passed: passed, Detail: fmt.Sprintf(format, values...)})
	}
	if out.Delivered == 0 && out.Lost == 0 && !out.Interrupted {
		check("loss", false, "no message was delivered")
	} else {
		check("loss", out.Lost == 0, "%s lost", report.Whole(out.Lost))
	}
	check("order", out.OutOfOrder == 0, "%s out of order", report.Whole(out.OutOfOrder))
	switch i := slices.IndexFunc(r.readers, func(r *reader) bool { return !r.stalled && r.dropped() }); {
	case i >= 0:
		check("connections", false, "%d of the readers that were reading lost their connection, one with: %v", out.Disconnected, r.readers[i].err)
	case r.reconnectErr != nil:
		check("connections", false, "%v", r.reconnectErr)
	case publishErr != nil:
		check("connections", false, "publishing ended early: %v", publishErr)
	default:
		check("connections", true, "none that was reading was closed")
	}
	if b := out.Bystanders; b != nil {
		if first := r.disturbances.first.Load(); first != nil {
			check("bystanders", false, "they got %s gap and %s error events, the first being %s", report.Whole(b.Gaps), report.Whole(b.Errors), *first)
		} else {
			check("bystanders", true, "none got a gap or an error")
		}
	}
	if c := out.Crowd; c != nil && c.Closed > 0 {
		check("viewers", false, "%s were closed or refused, one with: %v", report.Whole(int64(c.Closed)), r.viewerErr)
	} else if c != nil {
		check("viewers", c.Current == c.Viewers || out.Interrupted, "%s of %s were current at the end", report.Whole(int64(c.Current)), report.Whole(int64(c.Viewers)))
	}
	if limit := r.plan.MaxP99.Seconds() * 1000; limit > 0 {
		what, p99 := "delivery", out.Latency.P99
		if out.Storm != nil {
			what, p99 = "reconnect", out.Storm.Latency.P99
		}
		check(report.LatencyCheck, p99 <= limit, "%s p99 is %s, and the limit %s", what, report.Millis(p99), report.Millis(limit))
	}
	out.Passed = !slices.ContainsFunc(out.Checks, func(c report.Check) bool { return !c.Passed })

	r.noteShortfalls(publishErr == nil && !out.Interrupted)
	var advice string
	if out.Generator.Bottleneck, advice = findBottleneck(out, runtime.NumCPU()); advice != "" {
		r.note("%s", advice)
	}
}

func (r *run) noteShortfalls(complete bool) {
	out := &r.report
	if out.Storm != nil && out.Storm.Retries > 0 {
		r.note("Some readers had to try again, the first after: %s.", out.Storm.RetryCause)
	}
	for _, g := range out.Greed {
		if g.Done == 0 {
			r.note("The greedy clients of %s got nothing done.", g.Kind)
		}
	}
	if advice := limitAdvice(r.viewerErr, r.plan.Viewers+r.plan.Readers); advice != "" {
		r.note("%s", advice)
	}
	if out.Crowd != nil && out.Crowd.CurrentAt.After(r.epoch.Add(r.end)) {
		r.note("The viewers were not all current until after the bystanders' last message. To cover that time, raise --duration.")
	}
	if r.unfinished {
		r.note("Messages were still under way at the end. Only those that a reader skipped count as lost.")
	}
	if rate := float64(r.plan.Rate); complete && out.PublishedPerSecond < 0.9*rate {
		r.note("The rate was not held: %s messages a second got through, of %s. The wait counts as latency.", report.Count(out.PublishedPerSecond), report.Count(rate))
	}
	if left := out.Slow.Stalled - out.Slow.Dropped; left > 0 {
		r.note("%d of the stalled readers stayed connected, with about %s sent to each. To reach a limit, raise --rate, --size or --duration.",
			left, report.Bytes(float64(r.plan.expected(0, out.Published))*float64(r.plan.Size)))
	}
}

// findBottleneck says whether the figures are the generator's limit rather than the gateway's.
func findBottleneck(r *report.Report, machineCores int) (generator bool, advice string) {
	const saturated = 0.8 // of the cores; the kernel's work on the network is not all charged to a process
	const elsewhere = "For the gateway's own limit, run the test from another machine, with --url."
	used := r.Generator.CPU
	shared := r.OwnGateway && r.Gateway != nil
	switch {
	case r.Work.Idle:
	case used >= saturated*float64(r.Generator.Cores):
		return true, fmt.Sprintf("The generator is the bottleneck: it used %.1f of its %d cores. Give it more, or run several.", used, r.Generator.Cores)
	case shared && used > r.Gateway.CPU && (r.Work.Rate == 0 || used+r.Gateway.CPU >= saturated*float64(machineCores)):
		return true, fmt.Sprintf("The generator is the bottleneck: it took more of this machine's %d cores than the gateway did. %s", machineCores, elsewhere)
	case r.Generator.LateP99 >= 2 && r.Generator.LateP99 >= r.Latency.P99/2:
		return true, fmt.Sprintf("The generator is the bottleneck: it woke up to %s late (p99), which counts as latency. Is this machine busy?", report.Millis(r.Generator.LateP99))
	case shared && used+r.Gateway.CPU >= saturated*float64(machineCores):
		return false, fmt.Sprintf("The gateway and the generator together filled this machine's %d cores. %s", machineCores, elsewhere)
	}
	return false, ""
}
