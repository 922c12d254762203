package gateway

import (
	"net/http"

	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/gateway/internal/session"
)

func newLatencyHistogram() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "sluice_delivery_seconds",
		Help:    "Time from a publish being queued to the kernel taking it, for a sample of deliveries.",
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .015, .025, .05, .1, .25, 1, 5, 30},
	})
}

func (g *Gateway) newMetrics(latency prometheus.Histogram) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(g.collect), latency, g.backend,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collect reads the counts that the gateway's parts keep anyway. No label ever holds a name that a client chose.
func (g *Gateway) collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sluice_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value int64) { emit(prometheus.GaugeValue, name, help, float64(value), nil) }
	counter := func(name, help string, value uint64) { emit(prometheus.CounterValue, name, help, float64(value), nil) }
	working := func(err error) int64 {
		if err != nil {
			return 0
		}
		return 1
	}

	sessions := g.sessions
	stats := sessions.Hub.Stats()
	writes, written := g.pool.Written()
	gauge("sessions", "Open sessions.", int64(sessions.Count()))
	gauge("max_sessions", "The max-connections in force.", int64(sessions.Limits().MaxConnections))
	gauge("subscriptions", "Subscriptions to channels and patterns.", int64(stats.Subscriptions))
	gauge("queued_bytes", "Bytes queued, summed over the sessions that are behind.", int64(stats.QueuedBytes))
	gauge("held_bytes", "Memory that counts against maxmemory-clients.", stats.HeldBytes)
	gauge("max_held_bytes", "The maxmemory-clients in force, or 0 if it is off.", int64(sessions.Hub.Limits().MaxMemory))
	gauge("engine_up", "Whether the engine works: 0 while a cluster's Redis is away.", working(sessions.Hub.Ready()))
	gauge("keys_loaded", "Whether tokens can be checked: 0 until jwks-url has answered.", working(g.verifier.Ready()))
	counter("published_total", "Messages published through this node.", stats.Published)
	counter("published_bytes_total", "Bytes in the payloads published through this node.", stats.PublishedBytes)
	counter("delivered_total", "Copies of messages queued for sessions.", stats.Delivered)
	counter("writes_total", "Writes to sessions' sockets.", writes)
	counter("written_bytes_total", "Bytes written to sessions' sockets.", written)
	emit(prometheus.GaugeValue, "build_info", "The version of Sluice.", 1, prometheus.Labels{"version": Version()})
	for code, count := range sessions.Refusals() {
		emit(prometheus.CounterValue, "refusals_total", "Commands and requests that were refused, by code.", float64(count), prometheus.Labels{"code": string(code)})
	}
	for why, count := range sessions.Closes() {
		emit(prometheus.CounterValue, "closes_total", "Sessions that ended, by reason.", float64(count), prometheus.Labels{"reason": why.Name})
		if limit := why.Limit(); limit != "" {
			emit(prometheus.CounterValue, "slow_disconnects_total", "Sessions dropped for being slow, by limit.", float64(count), prometheus.Labels{"limit": string(limit)})
		}
	}
}

func (g *Gateway) showMetrics(c echo.Context, _ *session.Request) error {
	return echo.WrapHandler(g.metrics)(c)
}
