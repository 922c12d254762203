package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// headroom is added to the heap, so that a small one is not collected hundreds of times a second.
	// It is never touched, and so takes no memory.
	headroom = 8 << 20
	// The process is idle while it allocates less than this in a second.
	idleBelow = 256 << 10
	// minRelease is the least growth that is worth two collections.
	minRelease = 4 << 20
)

// releaseIdleMemory gives back what a burst of work leaves behind, once the burst is over. Left alone, Go collects
// only when the heap has doubled, so a node would keep twice what it needs after a storm of connections.
func releaseIdleMemory() {
	ballast := make([]byte, headroom)
	defer runtime.KeepAlive(ballast)

	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	read := func() (allocated, resident uint64) {
		metrics.Read(samples)
		return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
	}
	before, baseline := read()
	for range time.Tick(time.Second) {
		allocated, resident := read()
		if allocated-before < idleBelow && resident > baseline+max(minRelease, baseline/8) {
			runtime.GC() // a pooled buffer survives one collection
			debug.FreeOSMemory()
			allocated, baseline = read()
		}
		before = allocated
	}
}

// followContainer sets Go's memory limit to nine tenths of a container's, unless GOMEMLIMIT is set. The default budgets follow that.
func followContainer() {
	_, _ = memlimit.Set() // without a cgroup there is nothing to follow
}

// paceCollector lets the heap grow by all that holds pointers, as Go does, but by little of what does not,
// unless GOGC is set. So full budgets, which are mostly payloads, do not take twice their size.
func paceCollector() {
	const leastGrowth, payloadPart = 48 << 20, 8
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live, scanned := max(samples[0].Value.Uint64(), 1), samples[1].Value.Uint64()
	debug.SetGCPercent(int(min(100*max(leastGrowth, scanned+live/payloadPart)/live, 100)))
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{}) // runs after the next collection
}
