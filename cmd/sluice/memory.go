package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is added to the heap, so that a small one is not collected hundreds of times a second.
	// It is never touched, and so takes no memory.
	headroom = 8 << 20
	// The process is at rest while it allocates less than this in a second.
	restingBelow = 256 << 10
	// worthReturning is the least growth that is worth two collections.
	worthReturning = 4 << 20
)

// tendMemory gives back what a burst of work leaves behind, once the burst is over. Left alone, Go collects
// only when the heap has doubled, so a node would keep twice what it needs after a storm of connections.
func tendMemory() {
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
	before, settled := read()
	for range time.Tick(time.Second) {
		allocated, resident := read()
		if allocated-before < restingBelow && resident > settled+max(worthReturning, settled/8) {
			runtime.GC() // a pooled buffer survives one collection
			debug.FreeOSMemory()
			allocated, settled = read()
		}
		before = allocated
	}
}
