//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"

	"github.com/sluice/sluice/auth"
	gt "github.com/sluice/sluice/internal/gatewaytest"
)

const (
	dashboardSeries  = 2000
	dashboardViewers = 500
	dashboardTicks   = 4
	dashboardRule    = `channels: [{match: "metrics.*", keep: 1, compress: true}]`
)

// A feed returns the function that publishes one value of every series.
type feed func(n *loadedNode) (tick func())

// BenchmarkCompressedDashboard is the gateway's CPU time, and the bytes that one viewer gets, for a second of 2,000 series.
// The viewers first decline compression, and then take it.
func BenchmarkCompressedDashboard(b *testing.B) {
	for _, source := range []struct {
		name      string
		clustered bool
		feed      feed
	}{
		{"http", false, postArrays}, {"websocket", false, publishOneByOne(0)}, {"trickle", false, publishOneByOne(time.Second)},
		{"redis", true, publishInRedis}, {"other-node", true, postToAnotherNode},
	} {
		for _, option := range [][2]string{{"plain", ""}, {"latest", `,"latest":true`}, {"interval", `,"interval":500`}} {
			b.Run(source.name+"/"+option[0], onNode(source.clustered, dashboardRule, func(n *loadedNode) {
				tick := source.feed(n)
				plainBytes, plainCPU := n.watchDashboard(tick, option[1], gt.Batch)
				bytes, cpu := n.watchDashboard(tick, option[1], gt.Batch, gt.Deflate)
				n.b.ReportMetric(plainBytes/1000, "plain-KB/s")
				n.b.ReportMetric(bytes/1000, "KB/s")
				n.b.ReportMetric(plainCPU*1000, "plain-cpu-ms/s")
				n.b.ReportMetric(cpu*1000, "cpu-ms/s")
			}))
		}
	}
}

func (n *loadedNode) server() *gt.Server {
	return gt.Attach(n.b, strings.TrimPrefix(n.target.URL, "http://"))
}

func (n *loadedNode) token(token auth.Token) string {
	token.Issuer, token.Audience = n.target.Issuer, n.target.Audience
	signed, err := auth.Sign([]byte(n.target.Secret), token)
	n.must(err)
	return signed
}

// watchDashboard returns figures for one tick. One viewer reads the events, and the others only answer pings.
func (n *loadedNode) watchDashboard(tick func(), option string, headers ...string) (bytes, cpuSeconds float64) {
	var events, received atomic.Int64
	for i := range dashboardViewers {
		c := n.server().Login(n.token(auth.Token{User: fmt.Sprint(i), Grants: auth.Grants{Subscribe: []string{"*"}}}), headers...)
		defer c.Close()
		if c.OK(`"type":"psubscribe","pattern":"metrics.*"` + option); i > 0 {
			go c.Skim()
			continue
		}
		go func() {
			for _, err := c.Read(); err == nil; _, err = c.Read() {
				received.Store(int64(c.Received))
				events.Add(1)
			}
		}()
	}
	second := func() {
		end := time.Now().Add(time.Second)
		tick()
		time.Sleep(time.Until(end))
	}
	settle := func() {
		for last := int64(-1); last != events.Load(); time.Sleep(600 * time.Millisecond) {
			last = events.Load()
		}
	}
	second()
	settle()
	eventsBefore, bytesBefore, cpuBefore := events.Load(), received.Load(), n.cpuSeconds()
	for range dashboardTicks {
		second()
	}
	settle()
	share := float64(events.Load()-eventsBefore) / dashboardSeries
	if option == "" && share != dashboardTicks { // the others may skip
		n.b.Errorf("the viewer got %.1f of %d ticks", share, dashboardTicks)
	}
	return float64(received.Load()-bytesBefore) / share, (n.cpuSeconds() - cpuBefore) / dashboardTicks
}

func (n *loadedNode) cpuSeconds() float64 {
	times, err := (&psutil.Process{Pid: int32(n.target.PID)}).Times()
	n.must(err)
	return times.User + times.System
}

// updates returns a value of every series, in a format that takes the channel and the value.
func updates(format string) (all []string) {
	for i := range dashboardSeries {
		all = append(all, fmt.Sprintf(format, fmt.Sprintf("metrics.host%03d.%s", i/4, []string{"cpu", "memory", "disk", "network"}[i%4]), 100*rand.Float64()))
	}
	return all
}

func postArrays(n *loadedNode) func() {
	server, token := n.server(), n.token(auth.Token{Admin: true})
	return func() {
		body := "[" + strings.Join(updates(`{"channel":%q,"data":%.1f}`), ",") + "]"
		if response := server.Do(http.MethodPost, "/api/publish", token, body); response.Status != http.StatusOK {
			n.b.Fatal(response.Body)
		}
	}
}

func postToAnotherNode(n *loadedNode) func() {
	other := &loadedNode{b: n.b}
	other.launch([]string{"--config", n.config, "--redis-url", n.redis.URL, "--redis-prefix", "bench:"})
	return postArrays(other)
}

// publishOneByOne spreads a tick's frames over some time, or over none.
func publishOneByOne(over time.Duration) feed {
	return func(n *loadedNode) func() {
		publisher := n.server().Login(n.token(auth.Token{Admin: true}))
		go publisher.Skim()
		return func() {
			start := time.Now()
			for i, command := range updates(`{"type":"publish","channel":%q,"data":%.1f}`) {
				time.Sleep(time.Until(start.Add(over * time.Duration(i) / dashboardSeries)))
				publisher.Send("%s", command)
			}
		}
	}
}

func publishInRedis(n *loadedNode) func() {
	conn, err := net.Dial("tcp", n.redis.Addr)
	n.must(err)
	n.b.Cleanup(func() { _ = conn.Close() })
	return func() {
		_, err := fmt.Fprint(conn, "CLIENT REPLY OFF\r\n", strings.Join(updates("PUBLISH bench:%s %.1f\r\n"), ""))
		n.must(err)
	}
}
