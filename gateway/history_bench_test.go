//go:build unix

package gateway_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// BenchmarkHistory is the time from asking for 60 points of each series to synced, for a new user under the default limits.
func BenchmarkHistory(b *testing.B) {
	for _, store := range []string{"local", "redis"} {
		for _, series := range []int{2000, 20_000} {
			b.Run(fmt.Sprintf("%s/series=%d", store, series), func(b *testing.B) {
				o := gt.Options()
				keepSeries(&o)
				if o.MaxKeptMemory = 1 << 30; store == "redis" {
					o.RedisURL, o.RedisPrefix = redistest.Start(b).URL, "app:"
				}
				s := gt.Start(b, gt.Polled, o)
				for first := 0; first < series; first += 100 {
					var items []string
					for i := range 100 * 60 {
						items = append(items, fmt.Sprintf(`{"channel":"series.%d","data":0.%d}`, first+i/60, 100+i%60))
					}
					if got := s.Do("POST", "/api/publish", gt.Admin(), "["+strings.Join(items, ",")+"]"); got.Status != http.StatusOK {
						b.Fatal(got.Body)
					}
				}
				before := cpuSpent()
				for user := 0; b.Loop(); user++ {
					if points := readHistory(b, s, fmt.Sprint("user", user)); points != 60*series {
						b.Fatalf("%d points", points)
					}
					b.StopTimer()
					time.Sleep(time.Second) // Redis's read gate is not what is measured
					b.StartTimer()
				}
				b.ReportMetric((cpuSpent()-before).Seconds()/float64(b.N), "cpu-s/op")
			})
		}
	}
}

// cpuSpent is the gateway's and the reader's, without Redis's.
func cpuSpent() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func readHistory(b *testing.B, s *gt.Server, user string) (points int) {
	c := s.Login(gt.User(user, "series.*"), gt.Batch)
	defer c.Close()
	c.Send(`{"type":"psubscribe","pattern":"series.*","history":60,"synced":true}`)
	for {
		_, frame, err := c.ReadFrame()
		if err != nil {
			b.Fatal(err)
		}
		if points += bytes.Count(frame, []byte(`"age":`)); bytes.Contains(frame, []byte(`"type":"synced"`)) {
			return points
		}
	}
}
