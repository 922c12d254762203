// Package report holds the result of a load test, and writes it as text, JSON or a page.
package report

import (
	"encoding/json"
	"io"
	"slices"
	"time"
)

// A Report is the result of one run. Latencies are in milliseconds, memory in bytes, and CPU in cores.
// Deliveries to stalled readers are checked, but are in neither the counts nor the latencies.
type Report struct {
	Scenario   string    `json:"scenario"`
	URL        string    `json:"url"`
	OwnGateway bool      `json:"ownGateway"`
	StartedAt  time.Time `json:"startedAt"`
	Work       Work      `json:"work"`

	Passed      bool     `json:"passed"`
	Interrupted bool     `json:"interrupted"`
	Checks      []Check  `json:"checks"`
	Notes       []string `json:"notes,omitempty"`

	Connect Logins  `json:"connect"`
	Storm   *Logins `json:"storm,omitempty"`

	Seconds            float64 `json:"seconds"`
	Published          int64   `json:"published"`
	Delivered          int64   `json:"delivered"`
	PublishedPerSecond float64 `json:"publishedPerSecond"`
	DeliveredPerSecond float64 `json:"deliveredPerSecond"`
	BytesPerSecond     float64 `json:"bytesPerSecond"`
	Lost               int64   `json:"lost"`
	OutOfOrder         int64   `json:"outOfOrder"`
	Disconnected       int     `json:"disconnected"`
	Latency            Latency `json:"latency"`
	Slow               Slow    `json:"slow"`

	Bystanders *Bystanders `json:"bystanders,omitempty"`
	Greed      []Greed     `json:"greed,omitempty"`
	Crowd      *Crowd      `json:"crowd,omitempty"`

	Gateway   *Gateway  `json:"gateway"` // nil if its metrics could not be read
	Generator Generator `json:"generator"`
	Timeline  []Sample  `json:"timeline,omitempty"`
}

// Work is what the run was asked to do.
type Work struct {
	Readers       int     `json:"readers"`
	ReadersWanted int     `json:"readersWanted"` // more than Readers if a limit was hit
	Channels      int     `json:"channels"`
	Patterns      bool    `json:"patterns"`
	Publishers    int     `json:"publishers"`
	Size          int     `json:"size"`
	Rate          int     `json:"rate"`
	Seconds       float64 `json:"seconds"`
	Batch         bool    `json:"batch"`
	Idle          bool    `json:"idle"`
}

// A Check is one condition for passing.
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail"`
}

// LatencyCheck names the one check that is about speed, and not about correctness.
const LatencyCheck = "max-p99"

// Logins describes readers connecting, logging in and subscribing.
type Logins struct {
	Seconds           float64 `json:"seconds"`
	Retries           int64   `json:"retries"`
	RetryCause        string  `json:"retryCause,omitempty"` // of the first
	GatewayCPUSeconds float64 `json:"gatewayCpuSeconds,omitempty"`
	Latency           Latency `json:"latency"`
}

// Latency sums up a histogram.
type Latency struct {
	Count int64      `json:"count"`
	P50   float64    `json:"p50Ms"`
	P90   float64    `json:"p90Ms"`
	P99   float64    `json:"p99Ms"`
	P999  float64    `json:"p999Ms"`
	Max   float64    `json:"maxMs"`
	Curve []Quantile `json:"curve,omitempty"`
}

// A Quantile is one point of a distribution.
type Quantile struct {
	Percentile float64 `json:"percentile"`
	Ms         float64 `json:"ms"`
}

// Slow describes the readers that stalled, and those that the gateway dropped for being slow.
type Slow struct {
	Stalled int            `json:"stalled"`
	Dropped int            `json:"dropped"` // of those, as they found it
	ByLimit map[string]int `json:"byLimit"` // as the gateway counted, over all its clients; nil if unknown
	Drops   []Drop         `json:"drops,omitempty"`
}

// A Drop is a reader that a slow-socket rule closed.
type Drop struct {
	Seconds     float64 `json:"seconds"` // since the load began
	Session     string  `json:"session"`
	User        string  `json:"user"`
	Limit       string  `json:"limit"`
	QueuedBytes int64   `json:"queuedBytes"`
}

// Bystanders describes the readers and the publisher, where other clients make the load.
type Bystanders struct {
	Latency Latency `json:"latency"`
	Gaps    int64   `json:"gaps"`
	Errors  int64   `json:"errors"`
}

// Greed is what the clients of one kind got done.
type Greed struct {
	Kind        string `json:"kind"`
	Clients     int    `json:"clients"`
	Connections int64  `json:"connections"`
	Done        int64  `json:"done"`
	Unit        string `json:"unit"`     // of Done
	Received    int64  `json:"received"` // messages
	Refused     int64  `json:"refused"`  // commands, requests and connections
	Closed      int64  `json:"closed"`
}

// Crowd describes the viewers. Its times leave out those that were closed, and are absent unless all others were current at the end.
type Crowd struct {
	Viewers    int   `json:"viewers"`
	Channels   int   `json:"channels"`
	IntervalMs int64 `json:"intervalMs"`
	Updates    int64 `json:"updates"`
	Current    int   `json:"current"` // at the end
	Closed     int   `json:"closed"`  // or refused
	Gaps       int64 `json:"gaps"`    // over all viewers

	JoinSeconds     float64   `json:"joinSeconds,omitempty"`     // until each had been current once
	AfterGapSeconds float64   `json:"afterGapSeconds,omitempty"` // from the last gap until all were current again
	CurrentAt       time.Time `json:"currentAt,omitzero"`        // from when all stayed current
}

// Gateway is what the gateway's process used.
type Gateway struct {
	CPU             float64         `json:"cpu"`
	MemoryBefore    float64         `json:"memoryBefore"` // the readers came
	MemoryPeak      float64         `json:"memoryPeak"`
	MemoryEnd       float64         `json:"memoryEnd"`
	MemoryPerReader float64         `json:"memoryPerReader"`
	Timeline        []GatewaySample `json:"timeline"`
}

// A GatewaySample covers the time since the one before it.
type GatewaySample struct {
	Seconds      float64 `json:"seconds"`
	CPU          float64 `json:"cpu"`
	GeneratorCPU float64 `json:"generatorCpu"`
	Memory       float64 `json:"memory"`
}

// Generator is what the load test itself used.
type Generator struct {
	CPU        float64 `json:"cpu"`
	Cores      int     `json:"cores"`
	LateP99    float64 `json:"lateP99Ms"` // in waking up to publish
	Bottleneck bool    `json:"bottleneck"`
}

// A Sample covers the deliveries since the one before it.
type Sample struct {
	Seconds            float64 `json:"seconds"`
	DeliveredPerSecond float64 `json:"deliveredPerSecond"`
	P50                float64 `json:"p50Ms"`
	P99                float64 `json:"p99Ms"`
}

// ExitCode is that of `sluice loadtest`.
func (r *Report) ExitCode() int {
	switch {
	case slices.ContainsFunc(r.Checks, func(check Check) bool { return !check.Passed && check.Name != LatencyCheck }):
		return 2
	case !r.Passed:
		return 3
	case r.Interrupted:
		return 130
	}
	return 0
}

// WriteJSON writes the report as one object.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
