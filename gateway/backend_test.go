package gateway_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

const roomsSecret = "whsec_YSBzZWNyZXQgZm9yIHRoZSB0ZXN0cycgaG9va3MhISE="

// A roomsBackend is an application's authorize-url. Everyone is in the rooms whose names begin with "open".
type roomsBackend struct {
	url string

	mu        sync.Mutex
	rights    map[string]string // by user and channel: any of subscribe, publish and presence
	questions [][]string
	before    func(http.ResponseWriter, *http.Request) (answered bool) // runs once the answer is known
}

func newRoomsBackend(t testing.TB) *roomsBackend {
	b := &roomsBackend{rights: map[string]string{}}
	verifier, _ := standardwebhooks.NewWebhook(roomsSecret)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var question struct {
			User     string
			Channels []string
		}
		body, err := io.ReadAll(r.Body)
		if err == nil && (verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &question) != nil || len(body) > 100_000) {
			t.Errorf("the question %.200q is not signed, not JSON or too long", body)
		}
		answer, before := b.answer(question.User, question.Channels)
		if before == nil || !before(w, r) {
			_ = json.NewEncoder(w).Encode(answer)
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *roomsBackend) answer(user string, channels []string) (map[string][]string, func(http.ResponseWriter, *http.Request) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.questions = append(b.questions, channels)
	answer := map[string][]string{}
	for _, channel := range channels {
		rights, known := b.rights[user+" "+channel]
		if !known && strings.HasPrefix(channel, "open") {
			rights = "subscribe publish"
		}
		for right := range strings.FieldsSeq(rights) {
			answer[right] = append(answer[right], channel)
		}
	}
	return answer, b.before
}

func (b *roomsBackend) set(user, channel, rights string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rights[user+" "+channel] = rights
}

func (b *roomsBackend) interfere(before func(http.ResponseWriter, *http.Request) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.before = before
}

// holdNext keeps the next answer on its way until release.
func (b *roomsBackend) holdNext() (asked <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	b.interfere(func(_ http.ResponseWriter, r *http.Request) bool {
		b.interfere(nil)
		close(arrived)
		select {
		case <-released:
		case <-r.Context().Done():
		}
		return false
	})
	return arrived, func() { close(released) }
}

func (b *roomsBackend) asked() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.questions)
}

func (b *roomsBackend) configure(o *options) { o.AuthorizeURL, o.HookSecret = b.url, roomsSecret }

// start runs a node that asks the backend, alone or on a Redis.
func (b *roomsBackend) start(t *testing.T, redisURL string) *node {
	n := startNode(t, gt.Polled, func(o *options) {
		if b.configure(o); redisURL != "" {
			o.RedisURL, o.RedisPrefix = redisURL, "app:"
		}
	})
	n.AwaitMetric("sluice_engine_up", 1)
	t.Cleanup(func() { n.reload(func(o *options) { o.AuthorizeURL = "" }) }) // the answers would outlast the test
	return n
}

// withRooms runs a test on one node, which is then both near and far, and on two.
func withRooms(t *testing.T, test func(t *testing.T, b *roomsBackend, near, far *node)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		b := newRoomsBackend(t)
		n := b.start(t, "")
		test(t, b, n, n)
	})
	t.Run("cluster", func(t *testing.T) {
		b, redis := newRoomsBackend(t), redistest.Start(t)
		test(t, b, b.start(t, redis.URL), b.start(t, redis.URL))
	})
}

func (n *node) recheck(body string) {
	n.t.Helper()
	n.call("POST /api/recheck", gt.Backend(), body, http.StatusOK, body)
}
