package loadtest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/loadtest/internal/report"
)

func TestScenariosDeliverAllThatIsOwed(t *testing.T) {
	target := launch(t)
	for _, c := range []struct {
		name, scenario string
		change         func(*Plan)
		copies         int64
	}{
		{"flat out", "broadcast", func(p *Plan) { p.Rate = 0 }, 12},
		{"bare frames", "broadcast", func(p *Plan) { p.Batch, p.Size = false, minSize }, 12},
		{"large", "broadcast", func(p *Plan) { p.Readers, p.Size = 2, 200_000 }, 2},
		{"several publishers", "typing", func(p *Plan) { p.Publishers = 3 }, 3},
		{"paced", "dashboard", func(*Plan) {}, 12},
		{"many each", "patterns", func(p *Plan) { p.Channels, p.Rate = 100, 0 }, 1},
		{"silent", "idle", func(p *Plan) { p.Rate = 0 }, 3},
		{"back again", "storm", func(*Plan) {}, 3},
	} {
		t.Run(c.scenario+" "+c.name, func(t *testing.T) {
			plan := small(t, c.scenario)
			c.change(&plan)
			result := mustRun(t, plan, target)
			wantFailed(t, result)
			if result.Published == 0 || result.Delivered != result.Published*c.copies || plan.Rate > 0 && result.Published != 40 {
				t.Errorf("%d published and %d delivered", result.Published, result.Delivered)
			}
			if result.Gateway == nil || result.Gateway.MemoryPeak < 1e6 || result.Latency.P50 <= 0 {
				t.Error("figures are missing")
			}
			if back := result.Storm != nil && result.Storm.Latency.Count == 12; back != plan.storm {
				t.Errorf("the storm is %+v", result.Storm)
			}
		})
	}
}

func TestSlowSaysWhenAndWhy(t *testing.T) {
	for limit, setting := range map[string]string{"hard": "6mb 0 0", "soft": "0 2mb 1"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			plan := small(t, "slow")
			plan.Readers, plan.Stall, plan.Size, plan.Rate, plan.Duration = 3, 0.67, 50_000, 60, 3500*time.Millisecond
			result := runUntil(t, &plan, &plan.Duration, launch(t, "--client-output-buffer-limit", setting), func(r *report.Report) bool { return r.Slow.Dropped == 2 })
			wantFailed(t, result)
			slow := result.Slow
			if slow.Stalled != 2 || slow.Dropped != 2 || slow.ByLimit[limit] != 2 || len(slow.Drops) != 2 {
				t.Fatalf("got %+v", slow)
			}
			if d := slow.Drops[0]; d.Limit != limit || d.Seconds <= 0 || !strings.HasPrefix(d.User, "loadtest-") {
				t.Errorf("got %+v", d)
			}
		})
	}
}

func TestAStormTriesAgainAndSaysWhy(t *testing.T) {
	target, plan := launch(t), small(t, "storm")
	upstream, _ := url.Parse(target.URL)
	forward := httputil.NewSingleHostReverseProxy(upstream)
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	var upgrades atomic.Int64
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ws" && upgrades.Add(1) == int64(1+plan.Readers+1) { // the first to come back
			http.Error(w, "busy", http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer flaky.Close()
	target.URL = flaky.URL
	result := mustRun(t, plan, target)
	if wantFailed(t, result); result.Storm.Retries != 1 || result.Work.Readers != plan.Readers {
		t.Errorf("%d retries, and %d readers", result.Storm.Retries, result.Work.Readers)
	}
	wantNote(t, result, "502 Bad Gateway")
}

func TestFaultsFailTheirChecks(t *testing.T) {
	target := launch(t)
	swap := func(frames [][]byte) [][]byte {
		if len(frames) == 6 {
			return [][]byte{frames[5], frames[4]}
		}
		return at(5, dropIt)(frames)
	}
	for _, c := range []struct {
		name             string
		fault            fault
		lost, outOfOrder int64
		failed           []string
	}{
		{"none", newest, 0, 0, nil},
		{"first dropped", at(1, dropIt), 2, 0, []string{"loss"}},
		{"swapped", swap, 0, 2, []string{"order"}},
		{"repeated", at(5, func(frames [][]byte) [][]byte { return [][]byte{frames[4], frames[4]} }), 0, 2, []string{"order"}},
		{"cut off", at(31, func([][]byte) [][]byte { return [][]byte{nil} }), 20, 0, []string{"loss", "connections"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan := small(t, "broadcast")
			plan.Readers = 2
			result := mustRun(t, plan, proxy(t, target, newest, c.fault))
			wantFailed(t, result, c.failed...)
			if result.Lost != c.lost || result.OutOfOrder != c.outOfOrder {
				t.Errorf("%d lost and %d out of order, want %d and %d", result.Lost, result.OutOfOrder, c.lost, c.outOfOrder)
			}
		})
	}
}

func TestALostLastMessageShowsAfterTheGrace(t *testing.T) {
	plan := small(t, "broadcast")
	plan.Readers, plan.Grace = 2, 1500*time.Millisecond
	result := runUntil(t, &plan, &plan.Grace, proxy(t, launch(t), newest, at(40, dropIt)), func(r *report.Report) bool { return r.Delivered >= 78 })
	if wantFailed(t, result, "loss"); result.Lost != 2 || result.OutOfOrder != 0 {
		t.Errorf("%d lost and %d out of order", result.Lost, result.OutOfOrder)
	}
}

func TestStalledReadersAreCheckedToo(t *testing.T) {
	plan := small(t, "slow")
	plan.Readers, plan.Stall, plan.Size = 2, 0.5, 100
	result := mustRun(t, plan, proxy(t, launch(t), newest, at(3, dropIt)))
	if result.Lost != 2 || result.Delivered != 39 || result.Slow.Dropped != 0 {
		t.Error("one message of each reader is lost, and only the one that reads is counted")
	}
	wantNote(t, result, "1 of the stalled readers stayed")
}

func delay(frames [][]byte) [][]byte {
	time.Sleep(time.Second)
	return newest(frames)
}

func TestADelayFailsMaxP99(t *testing.T) {
	plan := small(t, "broadcast")
	plan.MaxP99 = 500 * time.Millisecond
	result := mustRun(t, plan, proxy(t, launch(t), at(1, delay), newest))
	wantFailed(t, result, "max-p99")
	wantNote(t, result, "The rate was not held")
}

func TestInterruptionGivesTheReportSoFar(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	plan := small(t, "broadcast")
	plan.Duration = time.Hour
	target := proxy(t, launch(t), newest, at(5, func(frames [][]byte) [][]byte { interrupt(); return newest(frames) }))
	result, err := Run(ctx, plan, target, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if wantFailed(t, result); !result.Interrupted || result.Delivered < 4 || result.Gateway == nil {
		t.Errorf("got %+v", result)
	}
}

func TestAGatewayThatDiesFailsTheRun(t *testing.T) {
	target, stop, err := Launch(t.Context(), sluice, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	kill := sync.OnceFunc(stop)
	defer kill()
	plan := small(t, "broadcast")
	plan.Duration = time.Hour
	result := mustRun(t, plan, proxy(t, target, newest, at(5, func([][]byte) [][]byte { kill(); return nil })))
	wantFailed(t, result, "loss", "connections")
}

func TestLoggingIn(t *testing.T) {
	target := launch(t, "--max-user-connections=6")
	withToken := func(wanted auth.Token) Target {
		token, err := target.token(wanted, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		return Target{URL: target.URL, Token: token + "\r\n"}
	}
	all := []string{"*"}
	plan := small(t, "broadcast")

	t.Run("an ordinary user", func(t *testing.T) {
		result := mustRun(t, plan, withToken(auth.Token{User: "ann", Grants: auth.Grants{Subscribe: all, Publish: all}}))
		wantFailed(t, result)
		wantNote(t, result, "max-user-connections")
		wantNote(t, result, "CPU, memory and reasons for drops could not be read")
		if result.Gateway != nil || result.Slow.ByLimit != nil {
			t.Error("it has figures that it could not read")
		}
	})
	t.Run("no token under --dev", func(t *testing.T) {
		if result := mustRun(t, plan, Target{URL: launch(t, "--dev").URL}); !result.Passed || result.Gateway == nil {
			t.Error("it needs no token")
		}
	})
	for want, target := range map[string]Target{
		"give the gateway's jwt-secret": {URL: target.URL, Secret: strings.Repeat("wrong", 8)},
		"see --prefix":                  withToken(auth.Token{Backend: true}),
		"refused a message":             withToken(auth.Token{Backend: true, Grants: auth.Grants{Subscribe: all}}),
		"without /ws":                   {URL: target.URL + "/ws"},
		"no password":                   {URL: strings.Replace(target.URL, "//", "//ann:hunter2@", 1)},
	} {
		if _, err := Run(t.Context(), plan, target, io.Discard); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
