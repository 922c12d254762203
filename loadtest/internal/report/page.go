package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"seconds": seconds,
	"bytes":   func(size int64) string { return Bytes(float64(size)) },
}).Parse(pageSource))

// WriteHTML writes the report as a page that needs no other file and runs no script.
func (r *Report) WriteHTML(w io.Writer) error {
	return page.Execute(w, map[string]any{
		"Report": r, "Verdict": r.verdict(), "Work": r.Work.describe(), "Target": r.describeTarget(),
		"Headlines": r.headlines(), "Charts": r.charts(), "Rows": r.rows(),
	})
}

func (r *Report) headlines() []row {
	rows := []row{{"Deliveries a second", Count(r.DeliveredPerSecond)}, {"Latency, p50", Millis(r.Latency.P50)}, {"Latency, p99", Millis(r.Latency.P99)}}
	readers := row{"Readers", Whole(int64(r.Work.Readers))}
	switch {
	case r.Storm != nil:
		rows = []row{readers, {"All back after", Millis(r.Storm.Seconds * 1000)}, {"Reconnect time, p99", Millis(r.Storm.Latency.P99)}}
	case r.Bystanders != nil:
		rows = []row{{"Bystander latency, p50", rows[1].Value}, {"Bystander latency, p99", rows[2].Value}}
		if c := r.Crowd; c != nil && !c.CurrentAt.IsZero() {
			rows = append(rows, row{"Viewers current after", Millis(c.JoinSeconds * 1000)})
		}
	case r.Slow.Stalled > 0:
		rows = []row{rows[0], rows[2], {"Stalled readers dropped", fmt.Sprintf("%d of %d", r.Slow.Dropped, r.Slow.Stalled)}}
	case r.Work.Idle && r.Gateway != nil:
		rows = []row{readers, {"Memory for each", Bytes(r.Gateway.MemoryPerReader)}}
	case r.Work.Idle:
		rows = []row{readers}
	}
	if g := r.Gateway; g != nil {
		cpu := row{"Gateway CPU, of a core", percent(g.CPU)}
		if r.Storm != nil {
			cpu = row{"Gateway CPU in the storm", Millis(r.Storm.GatewayCPUSeconds * 1000)}
		}
		rows = append(rows, cpu, row{"Gateway memory, peak", Bytes(g.MemoryPeak)})
	}
	return rows
}

func (r *Report) charts() (charts []chart) {
	end := r.Seconds
	if g := r.Gateway; g != nil && len(g.Timeline) > 0 {
		end = max(end, g.Timeline[len(g.Timeline)-1].Seconds)
	}
	clock := axisUpTo(end, seconds)
	clock.end = max(end, clock.step)
	overTime := func(title string, label func(float64) string, all ...series) {
		if len(all[0].points) < 2 {
			return
		}
		c := newChart(title, clock, label, all...)
		if drops := r.Slow.Drops; len(drops) > 0 && drops[0].Seconds >= 0 && drops[0].Seconds <= clock.end {
			c.Marker = &tick{clock.place(drops[0].Seconds, plotLeft, plotRight), "first drop"}
		}
		charts = append(charts, c)
	}

	if r.Storm != nil {
		charts = append(charts, r.Storm.Latency.chart("Reconnect time by percentile"))
	}
	if !r.Work.Idle {
		busy := slices.DeleteFunc(slices.Clone(r.Timeline), func(s Sample) bool { return s.DeliveredPerSecond == 0 })
		overTime("Deliveries a second", Count, seriesOf("", r.Timeline, func(s Sample) point { return point{s.Seconds, s.DeliveredPerSecond} }))
		overTime(r.latencyLabel(), Millis,
			seriesOf("p99", busy, func(s Sample) point { return point{s.Seconds, s.P99} }),
			seriesOf("p50", busy, func(s Sample) point { return point{s.Seconds, s.P50} }))
		charts = append(charts, r.Latency.chart(r.latencyLabel()+" by percentile"))
	}
	if g := r.Gateway; g != nil {
		overTime("CPU, of a core", percent,
			seriesOf("gateway", g.Timeline, func(s GatewaySample) point { return point{s.Seconds, s.CPU} }),
			seriesOf("generator", g.Timeline, func(s GatewaySample) point { return point{s.Seconds, s.GeneratorCPU} }))
		overTime("Gateway memory", Bytes, seriesOf("", g.Timeline, func(s GatewaySample) point { return point{s.Seconds, s.Memory} }))
	}
	if r.Storm == nil {
		charts = append(charts, r.Connect.Latency.chart("Time to connect and subscribe, by percentile"))
	}
	return slices.DeleteFunc(charts, func(c chart) bool { return len(c.Lines) == 0 })
}

// chart spaces p0, p90, p99 and so on evenly, since the tail is what matters.
func (l Latency) chart(title string) chart {
	labels := []string{"p0", "p90", "p99", "p99.9", "p99.99"}
	nines := axis{end: 4, step: 1, label: func(count float64) string { return labels[int(count)] }}
	return newChart(title, nines, Millis, seriesOf("", l.Curve, func(q Quantile) point { return point{-math.Log10(1 - q.Percentile/100), q.Ms} }))
}
