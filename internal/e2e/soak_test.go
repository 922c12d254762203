//go:build soak && unix

package e2e

import (
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

var soakTime = flag.Duration("soak", 10*time.Minute, "for how long TestSoak churns, once its sessions are open")

const (
	soakSessions = 15_000
	// At any time some clients are between two sessions.
	soakClients = soakSessions + 300
	// The gateway sets a sixteenth aside.
	soakDescriptors = 17_000
	soakChannels    = 300
	soakSamples     = 12
)

const soakSettings = `
client-output-buffer-limit: 2mb 256kb 2
hook-secret: whsec_YSBrZXkgZm9yIHRoZSB0ZXN0cyBvZiB3ZWJob29rcw==
webhook-grace: 1s
channels:
  - {match: "room.*.here", webhook: true}
  - {match: "room.1*", keep: 10, compress: true}
`

// A soak is what the publisher, the clients and the test share.
type soak struct {
	t       *testing.T
	address string
	trust   *tls.Config
	dialing chan struct{} // bounds the handshakes under way

	churning atomic.Bool
	over     chan struct{}
	round    atomic.Int64 // the latest that the publisher has begun

	sessions, messages, gaps, faults      atomic.Int64
	stored, streamed, questions, webhooks atomic.Int64 // which show that the features were used
}

func TestSoak(t *testing.T) {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	if limit.Cur < soakDescriptors {
		t.Fatalf("the soak needs %d descriptors, and a process may have %d: raise the limit with `ulimit -n %[1]d`; if that is refused, "+
			"with `sudo prlimit --pid $$ --nofile=%[1]d`, or in a container with `--ulimit nofile=%[1]d`", soakDescriptors, limit.Cur)
	}
	redis := redistest.Start(t)
	certificate, key := file(t, ""), file(t, "")
	s := &soak{t: t, trust: saveCertificate(t, certificate, key), dialing: make(chan struct{}, 64), over: make(chan struct{})}
	s.trust.ServerName, s.trust.CurvePreferences = "127.0.0.1", []tls.CurveID{tls.X25519} // the cheapest, since the clients share the cores
	backend := s.startBackend()
	n := serve(t, "--redis-url", redis.URL, "--redis-prefix", "soak:", "--metrics-listen", anyPort, "--tls-cert", certificate, "--tls-key", key,
		"--authorize-url", backend.URL+"/authorize", "--webhook-url", backend.URL+"/webhook", "--config", file(t, soakSettings))
	s.address, n.Server = n.Addr, gatewaytest.AttachTLS(t, n.Addr, s.trust)
	gatewaytest.Await(t, "Redis", func() bool { return n.metrics()["sluice_engine_up"] == 1 })
	private := gatewaytest.Attach(t, n.address("metrics-listen"))
	measure := func() map[string]float64 {
		for range 2 { // a pooled buffer survives one collection
			wantStatus(t, private.Do(http.MethodGet, "/debug/pprof/heap?gc=1", "", ""), http.StatusOK)
		}
		return n.metrics()
	}
	s.publishRound(n.Server)
	before := measure()

	end := s.begin()
	defer end()
	for began := time.Now(); n.metrics()["sluice_sessions"] < soakSessions; time.Sleep(250 * time.Millisecond) {
		if t.Failed() || time.Since(began) > 4*gatewaytest.Patience {
			t.Fatalf("only %v sessions are open", n.metrics()["sluice_sessions"])
		}
	}
	s.churning.Store(true)

	var heaps []float64
	for i := 0; i < soakSamples && !t.Failed(); i++ {
		if i%4 == 2 {
			redis.Kill()
			time.Sleep(time.Duration(i/4) * time.Second)
			redis.Restart()
		}
		time.Sleep(*soakTime / soakSamples)
		now := measure()
		heaps = append(heaps, now[liveHeap])
		t.Logf("%5.0f sessions, %4.0f MB live, %4.0f MB resident, %4.0f goroutines; %d sessions, %d messages, %d gaps", now["sluice_sessions"],
			now[liveHeap]/1e6, now["process_resident_memory_bytes"]/1e6, now["go_goroutines"], s.sessions.Load(), s.messages.Load(), s.gaps.Load())
	}
	if end(); t.Failed() {
		return
	}

	// The least of several samples leaves out the backlogs of the moment.
	if early, late := slices.Min(heaps[:soakSamples/3]), slices.Min(heaps[2*soakSamples/3:]); late > 1.2*early {
		t.Errorf("the live heap grew from %.0f to %.0f bytes", early, late)
	}
	// The backend's answers would otherwise be held for five minutes, and its connections for one.
	for channel := range soakChannels {
		s.recheck(n.Server, channel)
	}
	backend.Close()
	after := awaitBaseline(t, before, measure)
	for _, reason := range []string{"client", "lost", "protocol", "slow_soft"} {
		if after[closes(reason)] == 0 {
			t.Errorf("no session ended for the reason %q", reason)
		}
	}
	for what, count := range map[string]*atomic.Int64{"gap": &s.gaps, "stored message": &s.stored, "message over SSE": &s.streamed,
		"question about a private room": &s.questions, "webhook": &s.webhooks} {
		if count.Load() == 0 {
			t.Errorf("there was no %s", what)
		}
	}
	n.signal(syscall.SIGTERM)
	n.wantExit(0)
}

// startBackend starts one that lets everyone in.
func (s *soak) startBackend() *httptest.Server {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // one that is cut short gets a garbled answer
		if r.URL.Path == "/webhook" {
			s.webhooks.Add(1)
			return
		}
		s.questions.Add(1)
		fmt.Fprintf(w, `{"subscribe":%s,"presence":%[1]s}`, gjson.GetBytes(body, "channels").Raw)
	}))
	s.t.Cleanup(backend.Close)
	return backend
}

func (s *soak) recheck(server *gatewaytest.Server, channel int) {
	answer := server.Do(http.MethodPost, "/api/recheck", gatewaytest.Backend(), fmt.Sprintf(`{"channel":"room.%d.news"}`, channel))
	if answer.Status != http.StatusOK && answer.Status != http.StatusServiceUnavailable {
		s.t.Errorf("a recheck got %d %s", answer.Status, answer.Body)
	}
}

const liveHeap = "go_memstats_heap_alloc_bytes"

// awaitBaseline returns the metrics, once they are back where they were.
func awaitBaseline(t *testing.T, before map[string]float64, measure func() map[string]float64) map[string]float64 {
	// The heap keeps the kept messages, and the runtime's records of the most goroutines that it has run at once.
	slack := map[string]float64{"sluice_sessions": 0, "sluice_subscriptions": 0, "sluice_held_bytes": 0,
		"go_goroutines": 0, "process_open_fds": 0, liveHeap: 16 << 20}
	for began := time.Now(); ; time.Sleep(time.Second) {
		now := measure()
		var changes []string
		recovered := true
		for name, allowed := range slack {
			changes = append(changes, fmt.Sprintf("%s went from %.0f to %.0f", name, before[name], now[name]))
			recovered = recovered && now[name] <= before[name]+allowed
		}
		slices.Sort(changes)
		if recovered {
			t.Logf("back at the baseline:\n%s", strings.Join(changes, "\n"))
			return now
		} else if time.Since(began) > gatewaytest.Patience {
			t.Fatalf("the gateway does not return to its baseline:\n%s", strings.Join(changes, "\n"))
		}
	}
}

// begin starts the traffic. The publisher goes on until the last client has left, since readers leave only on a message.
func (s *soak) begin() (end func()) {
	var clients, publisher sync.WaitGroup
	var clientsDone atomic.Bool
	for id := range soakClients {
		clients.Go(newSoakClient(s, id).run)
	}
	server := gatewaytest.AttachTLS(s.t, s.address, s.trust)
	publisher.Go(func() {
		defer server.CloseIdle()
		for tick := time.Tick(time.Second); !clientsDone.Load(); <-tick {
			s.publishRound(server)
			s.recheck(server, int(s.round.Load())%soakChannels)
		}
	})
	return sync.OnceFunc(func() {
		close(s.over)
		clients.Wait()
		clientsDone.Store(true)
		publisher.Wait()
	})
}

// publishRound sends the next number to every channel, and bulk to those who stall.
// A refused request may have been delivered in part, so its repeat is marked as one.
func (s *soak) publishRound(server *gatewaytest.Server) {
	round, began := s.round.Add(1), time.Now()
	for again := false; ; again = true {
		items := slices.Repeat([]string{`{"channel":"bulk","data":"` + strings.Repeat("x", 32<<10) + `"}`}, 8)
		for channel := range soakChannels {
			items = append(items, fmt.Sprintf(`{"channel":"room.%d.news","data":{"round":%d,"again":%t}}`, channel, round, again))
		}
		answer := server.Do(http.MethodPost, "/api/publish", gatewaytest.Backend(), "["+strings.Join(items, ",")+"]")
		if answer.Status == http.StatusOK {
			return
		} else if answer.Status != http.StatusServiceUnavailable || time.Since(began) > gatewaytest.Patience {
			s.t.Errorf("a publish got %d %s", answer.Status, answer.Body)
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}
