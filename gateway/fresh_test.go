package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

// A reader that takes bytes and answers no further ping is what one behind a proxy's buffers looks like.
func TestLatestValuesWaitForTheReadersAnswers(t *testing.T) {
	for _, path := range []gt.Path{gt.Polled, gt.Portable, gt.TLS} {
		t.Run(string(path), func(t *testing.T) {
			s := gt.Start(t, path, gt.Options())
			viewer, publisher := s.Login(gt.Backend()), s.Login(gt.Backend())
			viewer.OK(`"type":"subscribe","channel":"m","latest":true`)
			viewer.OK(`"type":"subscribe","channel":"end"`)

			const count = 1000
			var pongs [][]byte
			values, done := 0, make(chan struct{})
			go func() {
				defer close(done)
				for {
					opcode, payload, err := viewer.ReadFrame()
					if err != nil || bytes.Contains(payload, []byte(`"end"`)) {
						return
					}
					if opcode == gt.Ping {
						pongs = append(pongs, gt.Frame(gt.Final|gt.Pong, string(payload)))
					} else {
						values++
					}
				}
			}()
			for i := range count {
				publisher.OK(`"type":"publish","channel":"m","data":[%d,%q]`, i, strings.Repeat("x", 1000))
			}
			publisher.OK(`"type":"publish","channel":"end","data":0`)
			if <-done; values > 140 {
				t.Fatalf("%d values of 1 KB were sent on trust", values)
			}
			if err := viewer.Write(pongs...); err != nil {
				t.Fatal(err)
			}
			if newest := viewer.Next().Get("data.0").Int(); newest != count-1 {
				t.Errorf("value %d followed the answers", newest)
			}
		})
	}
}

// bufferingProxy takes all that the gateway sends at once, and passes it on at that many bytes a second, and so much later.
func bufferingProxy(b *testing.B, upstream string, rate int, delay time.Duration) *gt.Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { listener.Close() })
	type packet struct {
		bytes []byte
		due   time.Time
	}
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		server, err := net.Dial("tcp", upstream)
		if err != nil {
			return
		}
		defer server.Close()
		buffered := make(chan packet, 1<<16)
		go func() {
			defer close(buffered)
			for free := time.Now(); ; {
				bytes := make([]byte, 1400)
				n, err := server.Read(bytes)
				if err != nil {
					return
				}
				free = free.Add(max(time.Since(free), 0) + time.Duration(n)*time.Second/time.Duration(rate))
				buffered <- packet{bytes[:n], free.Add(delay)}
			}
		}()
		go func() {
			for p := range buffered {
				time.Sleep(time.Until(p.due))
				if _, err := client.Write(p.bytes); err != nil {
					return
				}
			}
		}()
		_, _ = io.Copy(server, client) // until the benchmark ends
	}()
	return gt.Attach(b, listener.Addr().String())
}

// 100 series at 20 Hz, for 15 seconds from the subscription.
func BenchmarkFreshness(b *testing.B) {
	const series, ticks = 100, 300
	for _, link := range []struct {
		rate  int
		delay time.Duration
	}{{50_000, 0}, {50_000, 200 * time.Millisecond}, {5_000_000, 300 * time.Millisecond}} {
		b.Run(fmt.Sprintf("%dKBps/%v", link.rate/1000, link.delay), func(b *testing.B) {
			for b.Loop() {
				s, token := gt.Start(b, gt.Polled, gt.Options()), gt.Backend()
				viewer := bufferingProxy(b, s.Addr, link.rate, link.delay).Login(token, gt.Batch)
				viewer.OK(`"type":"psubscribe","pattern":"metrics.*","latest":true`)
				go func() {
					for tick, clock := 1, time.Tick(50*time.Millisecond); tick <= ticks; tick++ {
						value := fmt.Sprintf(`{"channel":"metrics.host#.cpu","data":{"tick":%d,"at":%d,"value":0.4242}}`, tick, (<-clock).UnixMilli())
						s.Do(http.MethodPost, "/api/publish", token, arrayOf(series, value))
					}
				}()
				var ages []int64
				for finished := 0; finished < series; {
					data := viewer.Next().Get("data")
					if ages = append(ages, time.Now().UnixMilli()-data.Get("at").Int()); data.Get("tick").Int() == ticks {
						finished++
					}
				}
				slices.Sort(ages)
				b.ReportMetric(float64(ages[len(ages)/2]), "median-age-ms")
				b.ReportMetric(100*float64(len(ages))/(series*ticks), "%-delivered")
			}
		})
	}
}
