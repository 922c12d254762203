//go:build unix

package e2e

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest"
)

// A loadedNode is a gateway that a benchmark runs load tests against.
type loadedNode struct {
	b      *testing.B
	target loadtest.Target
	redis  *redistest.Server // nil if it is alone
	config string            // the path of its settings
	peak   atomic.Uint64     // of its resident memory
}

// aloneAndOnRedis runs a benchmark on a new gateway of each sort.
func aloneAndOnRedis(b *testing.B, settings string, measure func(*loadedNode)) {
	b.Run("alone", onNode(false, settings, measure))
	b.Run("redis", onNode(true, settings, measure))
}

func onNode(clustered bool, settings string, measure func(*loadedNode)) func(*testing.B) {
	return func(b *testing.B) {
		for b.Loop() { // once, since a run outlasts the default -benchtime
			n := &loadedNode{b: b, config: filepath.Join(b.TempDir(), "sluice.yaml")}
			n.save(settings)
			flags := []string{"--config", n.config, "--state-dir", b.TempDir()}
			if clustered {
				n.redis = redistest.Start(b)
				flags = append(flags, "--redis-url", n.redis.URL, "--redis-prefix", "bench:")
			}
			n.launch(flags)
			measure(n)
		}
		b.ReportMetric(0, "ns/op")
	}
}

func (n *loadedNode) launch(flags []string) {
	path, err := build()
	n.must(err)
	var stop func()
	n.target, stop, err = loadtest.Launch(n.b.Context(), path, "", flags)
	n.must(err)
	n.b.Cleanup(stop)
	// The load test asks the gateway once a second, which misses peaks, and all of a stall.
	ctx, child := n.b.Context(), psutil.Process{Pid: int32(n.target.PID)}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if memory, err := child.MemoryInfo(); err == nil {
				n.peak.Store(max(n.peak.Load(), memory.RSS))
			}
		}
	}()
}

func (n *loadedNode) must(err error) {
	n.b.Helper()
	if err != nil {
		n.b.Fatal(err)
	}
}

func (n *loadedNode) save(settings string) { n.must(os.WriteFile(n.config, []byte(settings), 0o600)) }

// call makes a request as an admin.
func (n *loadedNode) call(method, path string, body []byte) string {
	answer, err := wire.Call(&http.Client{Timeout: time.Minute}, method, n.target.URL+path, n.token(auth.Token{Admin: true}), body)
	n.must(err)
	return string(answer)
}

// run carries out a plan, and calls any function meanwhile, from the start of the measured part.
func (n *loadedNode) run(ctx context.Context, plan loadtest.Plan, meanwhile func()) (result *loadtest.Report) {
	var err error
	started, ended := make(chan struct{}), make(chan struct{})
	plan.Started = func() { close(started) }
	go func() {
		defer close(ended)
		result, err = loadtest.Run(ctx, plan, n.target, io.Discard)
	}()
	select {
	case <-started:
		if meanwhile != nil {
			meanwhile()
		}
	case <-ended:
	}
	<-ended
	n.must(err)
	return result
}

// holding keeps a plan's readers connected for as long as a function takes.
func (n *loadedNode) holding(plan loadtest.Plan, meanwhile func()) *loadtest.Report {
	ctx, cancel := context.WithCancel(n.b.Context())
	defer cancel()
	plan.Duration = time.Hour
	return n.run(ctx, plan, func() { meanwhile(); cancel() })
}

// measure runs a plan with bystanders, and reports its figures. Only the excused checks may fail.
func (n *loadedNode) measure(plan loadtest.Plan, meanwhile func(), excused ...string) *loadtest.Report {
	result := n.run(n.b.Context(), plan, meanwhile)
	p99, peak := result.Bystanders.Latency.P99, float64(n.peak.Load())/1e6
	n.b.ReportMetric(p99, "p99-ms")
	n.b.ReportMetric(peak, "peak-MB")
	n.b.ReportMetric(result.Generator.LateP99, "generator-late-ms")
	for _, check := range result.Checks {
		if !check.Passed && !slices.Contains(excused, check.Name) {
			n.b.Errorf("%s: %s (p99 %.1f ms, peak %.0f MB)", check.Name, check.Detail, p99, peak) // a failed benchmark shows no metrics
		}
	}
	return result
}
