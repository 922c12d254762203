package loadtest

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/sluice/sluice/loadtest/internal/report"
	"github.com/sluice/sluice/loadtest/internal/stamp"
)

// A histogram holds microseconds to three digits, up to where a stamp's time wraps around.
type histogram struct{ *hdrhistogram.Histogram }

func newHistogram() histogram { return histogram{hdrhistogram.New(1, math.MaxUint32, 3)} }

func (h histogram) add(microseconds, count int64) {
	_ = h.RecordValues(min(max(microseconds, 0), math.MaxUint32), count) // fails only outside that range
}

// at returns a percentile in milliseconds.
func (h histogram) at(percentile float64) float64 {
	return float64(h.ValueAtPercentile(percentile)) / 1000
}

func (h histogram) summary() report.Latency {
	l := report.Latency{Count: h.TotalCount(), P50: h.at(50), P90: h.at(90), P99: h.at(99), P999: h.at(99.9), Max: float64(h.Max()) / 1000}
	for step := 0.0; step <= 40 && l.Count > 0; step++ { // ten steps from p0 to p90, ten more to p99, and so on up to p99.99
		percentile := 100 - 100/math.Pow(10, step/10)
		l.Curve = append(l.Curve, report.Quantile{Percentile: percentile, Ms: h.at(percentile)})
	}
	return l
}

// A recorder gathers the deliveries of many readers, since a histogram is too large for each to have one.
type recorder struct {
	mu        sync.Mutex
	latencies histogram
	bytes     int64
	latest    time.Duration // when the last delivery came
}

func (r *recorder) record(arrived []stamp.Stamp, bytes int, now time.Duration) {
	clock := uint32(now.Microseconds())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes += int64(bytes); len(arrived) > 0 {
		r.latest = max(r.latest, now)
	}
	for len(arrived) > 0 {
		due, same := arrived[0].Due, 1
		for same < len(arrived) && arrived[same].Due == due {
			same++
		}
		r.latencies.add(int64(clock-due), int64(same))
		arrived = arrived[same:]
	}
}

// moveTo adds what has been recorded since the last call to a histogram. The other figures are of the whole run.
func (r *recorder) moveTo(h histogram) (bytes int64, latest time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h.Merge(r.latencies.Histogram)
	r.latencies.Reset()
	return r.bytes, r.latest
}

const noMessages = "no messages"

// A meter turns the readers' records into a timeline and totals. Readers use its recorders, and one goroutine at a time the rest.
type meter struct {
	recorders []*recorder

	recent, total histogram
	timeline      []report.Sample
	bytes         int64
	latest        time.Duration // when the last delivery came, since the run's epoch
}

func newMeter() *meter {
	m := &meter{recent: newHistogram(), total: newHistogram()}
	for range min(2*runtime.GOMAXPROCS(0), 64) {
		m.recorders = append(m.recorders, &recorder{latencies: newHistogram()})
	}
	return m
}

func (m *meter) recorderFor(reader int) *recorder { return m.recorders[reader%len(m.recorders)] }

// sample adds a point to the timeline, and describes it.
func (m *meter) sample(elapsed time.Duration) string {
	m.collect()
	since := elapsed.Seconds()
	if len(m.timeline) > 0 {
		since -= m.timeline[len(m.timeline)-1].Seconds
	}
	s := report.Sample{Seconds: elapsed.Seconds(),
		DeliveredPerSecond: float64(m.recent.TotalCount()) / since, P50: m.recent.at(50), P99: m.recent.at(99)}
	m.timeline = append(m.timeline, s)
	if m.total.TotalCount() == 0 {
		return noMessages
	}
	return fmt.Sprintf("%s deliveries/s, p99 %s", report.Count(s.DeliveredPerSecond), report.Millis(s.P99))
}

func (m *meter) collect() {
	m.recent.Reset()
	m.bytes = 0
	for _, r := range m.recorders {
		bytes, latest := r.moveTo(m.recent)
		m.bytes, m.latest = m.bytes+bytes, max(m.latest, latest)
	}
	m.total.Merge(m.recent.Histogram)
}
