package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// A row is a figure in words, for the terminal and the page alike.
type row struct{ Label, Value string }

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\nagainst %s\n\n", r.Scenario, r.Work.describe(), r.describeTarget())
	rows, width := r.rows(), 0
	for _, row := range rows {
		width = max(width, len(row.Label)+2, 16)
	}
	for _, row := range rows {
		fmt.Fprintf(&text, "  %-*s%s\n", width, row.Label, row.Value)
	}
	text.WriteString("\n")
	for _, check := range r.Checks {
		fmt.Fprintf(&text, "  %-*s%s: %s\n", width, check.Name, map[bool]string{true: "ok", false: "FAILED"}[check.Passed], check.Detail)
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&text, "\n%s\n", note)
	}
	_, err := fmt.Fprintf(w, "%s\n%s\n", text.String(), r.verdict())
	return err
}

func (r *Report) verdict() string {
	switch {
	case !r.Passed:
		return "Failed"
	case r.Interrupted:
		return "Interrupted"
	}
	return "Passed"
}

func (r *Report) describeTarget() string {
	if r.OwnGateway {
		return "a gateway of its own, on loopback"
	}
	return r.URL
}

func plural(count int, noun string) string {
	return Whole(int64(count)) + " " + english.PluralWord(count, noun, "")
}

func (w Work) describe() string {
	noun, pace := "channel", "as fast as they are read"
	if w.Patterns {
		noun = "pattern"
	}
	audience := plural(w.Readers, "reader") + " on " + plural(w.Channels, noun)
	if w.Idle {
		return fmt.Sprintf("%s, silent for %s", audience, seconds(w.Seconds))
	} else if w.Rate > 0 {
		pace = "at " + Whole(int64(w.Rate)) + " a second"
	}
	return fmt.Sprintf("%s, %s-byte messages %s, for %s", audience, Whole(int64(w.Size)), pace, seconds(w.Seconds))
}

func (r *Report) rows() (rows []row) {
	add := func(label, format string, values ...any) {
		rows = append(rows, row{label, fmt.Sprintf(format, values...)})
	}
	add("Connected", "%s", r.Connect.describe())
	if r.Storm != nil {
		add("Reconnected", "%s, %s retries", r.Storm.describe(), Whole(r.Storm.Retries))
		add("Reconnect time", "%s", r.Storm.Latency.describe())
	}
	if r.Work.Idle {
		add("Delivered", "%s at the end, to show that the readers are alive", Whole(r.Delivered))
	} else {
		add("Published", "%s a second (%s in %s)", Count(r.PublishedPerSecond), Whole(r.Published), seconds(r.Seconds))
		add("Delivered", "%s a second (%s), %s/s", Count(r.DeliveredPerSecond), Whole(r.Delivered), Bytes(r.BytesPerSecond))
	}
	add(r.latencyLabel(), "%s", r.Latency.describe())
	for _, g := range r.Greed {
		add(g.Kind, "%s", g.describe())
	}
	if c := r.Crowd; c != nil {
		add("Viewers", "%s", c.describe())
		add("All current", "%s", c.describeTimes())
	}
	if r.Slow.Stalled > 0 {
		add("Stalled", "%s, of which %d dropped", plural(r.Slow.Stalled, "reader"), r.Slow.Dropped)
	}
	for _, limit := range slices.Sorted(maps.Keys(r.Slow.ByLimit)) {
		if count := r.Slow.ByLimit[limit]; count > 0 {
			add("Dropped", "%d at the %s limit%s", count, limit, r.Slow.describeDrops(limit))
		}
	}
	if g := r.Gateway; g == nil {
		add("Gateway", "CPU and memory unknown")
	} else {
		add("Gateway CPU", "%s of a core", percent(g.CPU))
		var each string
		if r.Bystanders == nil {
			each = fmt.Sprintf(" (%s more for each reader)", Bytes(g.MemoryPerReader))
		}
		add("Gateway memory", "%s before, %s at most, %s at the end%s", Bytes(g.MemoryBefore), Bytes(g.MemoryPeak), Bytes(g.MemoryEnd), each)
	}
	add("Generator CPU", "%s of a core, with %s to use", percent(r.Generator.CPU), plural(r.Generator.Cores, "core"))
	return rows
}

func (r *Report) latencyLabel() string {
	if r.Bystanders != nil {
		return "Bystander latency"
	}
	return "Latency"
}

func (g Greed) describe() string {
	work := Whole(g.Done) + " " + g.Unit
	if g.Received > 0 {
		work += ", " + Whole(g.Received) + " messages read"
	}
	return fmt.Sprintf("%s, on %s; %s refused, %s closed", work, plural(int(g.Connections), "connection"), Whole(g.Refused), Whole(g.Closed))
}

func (c Crowd) describe() string {
	var interval string
	if c.IntervalMs > 0 {
		interval = " at an interval of " + Millis(float64(c.IntervalMs))
	}
	return fmt.Sprintf("%s of %s%s, with %s; %s, %s closed", Whole(int64(c.Viewers)), plural(c.Channels, "channel"), interval,
		plural(int(c.Updates), "update"), plural(int(c.Gaps), "gap"), Whole(int64(c.Closed)))
}

func (c Crowd) describeTimes() string {
	if c.CurrentAt.IsZero() {
		return "not at the end"
	}
	text := "after " + Millis(c.JoinSeconds*1000)
	if c.AfterGapSeconds > 0 {
		text += ", and " + Millis(c.AfterGapSeconds*1000) + " after the last gap"
	}
	return text
}

func (l Logins) describe() string {
	count := float64(l.Latency.Count)
	text := fmt.Sprintf("%s in %s", Whole(l.Latency.Count), Millis(l.Seconds*1000))
	// The gateway's CPU time moves in steps of 10 ms.
	if l.GatewayCPUSeconds >= 0.05 && count > 0 {
		text += fmt.Sprintf(" (%s a second, %s of gateway CPU each)", Count(count/l.Seconds), Millis(l.GatewayCPUSeconds*1000/count))
	}
	return text
}

func (l Latency) describe() string {
	if l.Count == 0 {
		return "nothing was measured"
	}
	return fmt.Sprintf("p50 %s, p90 %s, p99 %s, p99.9 %s, max %s", Millis(l.P50), Millis(l.P90), Millis(l.P99), Millis(l.P999), Millis(l.Max))
}

func (s Slow) describeDrops(limit string) string {
	drops := slices.DeleteFunc(slices.Clone(s.Drops), func(d Drop) bool { return d.Limit != limit })
	if len(drops) == 0 {
		return ""
	}
	first, last := drops[0], drops[len(drops)-1]
	when := seconds(first.Seconds)
	if until := seconds(last.Seconds); until != when {
		when += " to " + until
	}
	return fmt.Sprintf(", after %s, with %s queued", when, Bytes(float64(last.QueuedBytes)))
}
