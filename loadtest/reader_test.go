package loadtest

import (
	"math"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/loadtest/internal/report"
	"github.com/sluice/sluice/loadtest/internal/stamp"
)

func TestTheCheckerCountsExactlyWhatWasDropped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plan := Plan{Readers: rapid.IntRange(1, 9).Draw(t, "readers"), Channels: rapid.IntRange(1, 30).Draw(t, "channels")}
		reader, drops := rapid.IntRange(0, plan.Readers-1).Draw(t, "reader"), rapid.SliceOfN(rapid.Bool(), 0, 200).Draw(t, "drops")
		c := newChecker(&plan, reader)
		var lost, strays int64
		for number, dropped := range drops {
			channel := number % plan.Channels
			ours := channel == reader%plan.Channels || channel%plan.Readers == reader
			if !dropped {
				c.check([]stamp.Stamp{{Channel: uint32(channel), Sequence: uint32(number / plan.Channels)}})
			}
			if ours && dropped {
				lost++
			} else if !ours && !dropped {
				strays++
			}
		}
		if got := c.skipped + plan.expected(reader, int64(len(drops))) - c.passed; got != lost || c.outOfOrder != strays {
			t.Fatalf("%d lost and %d out of order, want %d and %d", got, c.outOfOrder, lost, strays)
		}
	})
}

func TestStampsMayWrapAround(t *testing.T) {
	c, r := checker{stride: 1, next: []uint32{math.MaxUint32}}, recorder{latencies: newHistogram()}
	arrived := []stamp.Stamp{{Sequence: math.MaxUint32, Due: math.MaxUint32 - 99}, {Sequence: 0, Due: 50}}
	c.check(arrived)
	r.record(arrived, 0, (1<<32+100)*time.Microsecond)
	if c.passed != 2 || c.skipped+c.outOfOrder != 0 || r.latencies.Min() != 50 || r.latencies.Max() != 200 {
		t.Errorf("got %+v and %+v", c, r.latencies.summary())
	}
}

// readPath returns a function that does all of a reader's work on so many messages, but for the system call.
func readPath(messages int) func() {
	var text []byte
	for i := range uint32(messages) {
		text = stamp.Stamp{Sequence: i, Due: i / 100}.Append(append(text, `{"type":"message","channel":"loadtest.abcdef.0","data":"`...))
		text = append(text, strings.Repeat("x", 101)+`"},`...)
	}
	c, r := newChecker(&Plan{Readers: 1, Channels: 1}, 0), recorder{latencies: newHistogram()}
	var scanner stamp.Scanner
	var arrived []stamp.Stamp
	return func() {
		arrived, c.next[0] = scanner.Scan(arrived[:0], text), 0
		c.check(arrived)
		r.record(arrived, len(text), time.Second)
	}
}

func TestReadingAllocatesNothing(t *testing.T) {
	if allocations := testing.AllocsPerRun(10, readPath(500)); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkRead500Messages(b *testing.B) {
	read := readPath(500)
	b.ReportAllocs()
	for b.Loop() {
		read()
	}
}

func TestLimitAdvice(t *testing.T) {
	dialing := func(errno syscall.Errno) error {
		return &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)}
	}
	for errno, want := range map[syscall.Errno]string{syscall.EADDRNOTAVAIL: "ip_local_port_range", syscall.EMFILE: "ulimit -n 54000", syscall.ENFILE: "file-max"} {
		if got := limitAdvice(dialing(errno), 50_000); !strings.Contains(got, want) {
			t.Errorf("%v: got %q", errno, got)
		}
	}
	if got := limitAdvice(dialing(syscall.ECONNREFUSED), 1); got != "" {
		t.Errorf("a refusal is no limit, but got %q", got)
	}
}

func TestFindBottleneck(t *testing.T) {
	for name, c := range map[string]struct {
		generator, gateway, lateMs float64
		rate                       int
		own, want                  bool
	}{
		"both have CPU to spare":     {0.3, 0.2, 0, 100, true, false},
		"the generator is full":      {1.9, 0.2, 0, 100, false, true},
		"it takes most of a machine": {1.1, 0.7, 0, 100, true, true},
		"it takes more, flat out":    {0.8, 0.5, 0, 0, true, true},
		"the gateway takes most":     {0.7, 1.2, 0, 0, true, false},
		"a gateway elsewhere":        {1.1, 0.7, 0, 0, false, false},
		"it wakes late":              {0.1, 0.1, 15, 100, false, true},
		"late, but not by much":      {0.1, 0.1, 3, 100, false, false},
	} {
		r := &report.Report{OwnGateway: c.own, Work: report.Work{Rate: c.rate}, Latency: report.Latency{P99: 20},
			Gateway: &report.Gateway{CPU: c.gateway}, Generator: report.Generator{CPU: c.generator, Cores: 2, LateP99: c.lateMs}}
		if got, advice := findBottleneck(r, 2); got != c.want || got != strings.Contains(advice, "generator is the bottleneck") {
			t.Errorf("%s: got %v, %q", name, got, advice)
		}
	}
}
