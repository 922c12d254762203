package loadtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/loadtest/internal/report"
)

var sluice string // the real executable

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "loadtest")
	if err != nil {
		panic(err)
	}
	sluice = filepath.Join(dir, "sluice")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", sluice, "../cmd/sluice").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	code := m.Run()
	os.RemoveAll(dir)
	if err := goleak.Find(); err != nil && code == 0 {
		panic(err)
	}
	os.Exit(code)
}

func launch(t *testing.T, flags ...string) Target {
	t.Helper()
	return launchWith(t, "", flags...)
}

func launchWith(t *testing.T, settings string, flags ...string) Target {
	t.Helper()
	target, stop, err := Launch(t.Context(), sluice, settings, flags)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return target
}

// small returns a scenario's plan for 12 readers and 40 messages.
func small(t *testing.T, scenario string) Plan {
	plan, err := Defaults(scenario)
	if err != nil {
		t.Fatal(err)
	}
	plan.Readers, plan.Channels, plan.Duration, plan.Rate = 12, min(plan.Channels, 4), 200*time.Millisecond, 200
	plan.Grace = 20 * time.Second
	return plan
}

func mustRun(t *testing.T, plan Plan, target Target) *report.Report {
	t.Helper()
	result, err := Run(t.Context(), plan, target, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			_ = result.WriteText(t.Output())
		}
	})
	return result
}

// runUntil is for a plan with a time that must be short, since a run waits it out. A slow machine may end that run before
// what it is to show has happened. So while inTime says no, the run is repeated a few times with that time doubled.
func runUntil(t *testing.T, plan *Plan, short *time.Duration, target Target, inTime func(*report.Report) bool) *report.Report {
	t.Helper()
	for range 3 {
		if result := mustRun(t, *plan, target); inTime(result) {
			return result
		}
		t.Logf("%v was too short", *short)
		*short *= 2
	}
	return mustRun(t, *plan, target)
}

func wantFailed(t *testing.T, result *report.Report, names ...string) {
	t.Helper()
	var failed []string
	for _, check := range result.Checks {
		if !check.Passed {
			failed = append(failed, check.Name)
		}
	}
	if !slices.Equal(failed, names) || result.Passed != (len(names) == 0) {
		t.Errorf("the failed checks are %v, want %v", failed, names)
	}
}

func wantNote(t *testing.T, result *report.Report, part string) {
	t.Helper()
	if !strings.Contains(strings.Join(result.Notes, "\n"), part) {
		t.Errorf("no note has %q: %q", part, result.Notes)
	}
}

// A fault is given the frames with messages that have come on one connection, and returns what to send for the newest.
// An empty frame ends the connection.
type fault func(frames [][]byte) [][]byte

func newest(frames [][]byte) [][]byte { return frames[len(frames)-1:] }

// at applies a fault to the frame with one number, counted from 1.
func at(number int, f fault) fault {
	return func(frames [][]byte) [][]byte {
		if len(frames) == number {
			return f(frames)
		}
		return newest(frames)
	}
}

func dropIt([][]byte) [][]byte { return nil }

// proxy stands before a gateway, and applies one fault to what is published and one to what is delivered.
// It offers no subprotocol, so a delivery is a frame.
func proxy(t *testing.T, target Target, published, delivered fault) Target {
	upstream, _ := url.Parse(target.URL)
	forward := httputil.NewSingleHostReverseProxy(upstream)
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	routes := http.NewServeMux()
	routes.Handle("/", forward)
	routes.HandleFunc("/ws", func(w http.ResponseWriter, r *http.Request) {
		far, _, err := websocket.Dial(r.Context(), upstream.String()+"/ws", nil) //nolint:bodyclose // the library does
		if err != nil {
			return
		}
		near, err := websocket.Accept(w, r, nil)
		if err != nil {
			_ = far.CloseNow()
			return
		}
		go relay(near, far, published)
		relay(far, near, delivered)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	target.URL, target.PID = server.URL, 0
	return target
}

func relay(from, to *websocket.Conn, f fault) {
	defer func() { _, _ = from.CloseNow(), to.CloseNow() }()
	from.SetReadLimit(-1)
	var frames [][]byte
	for {
		_, frame, err := from.Read(context.Background())
		if err != nil {
			return
		}
		out := [][]byte{frame}
		if bytes.Contains(frame, []byte(`"data"`)) {
			frames = append(frames, frame)
			out = f(frames)
		}
		for _, frame := range out {
			if frame == nil || to.Write(context.Background(), websocket.MessageText, frame) != nil {
				return
			}
		}
	}
}
