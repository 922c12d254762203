package rooms

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
	"github.com/sluice/sluice/hub/queue"
)

// A world is alice's session, which has no socket, and a backend, on a fake clock.
type world struct {
	session.Session
	session.Protocol
	session.Conn
	rooms *Rooms

	mu      sync.Mutex
	asked   map[string]int
	away    bool
	refuses string
}

func (*world) Wake(bool)                           {}
func (*world) Commands() session.Commands          { return oneCommand{} }
func (*world) NoticeFrame(n session.Notice) []byte { return []byte(n.Type) }

func (w *world) authorize(_ context.Context, _ string, channels []string) (answer auth.Grants, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, channel := range channels {
		if w.asked[channel]++; channel != w.refuses {
			answer.Subscribe = append(answer.Subscribe, channel)
		}
	}
	if w.away {
		return answer, errors.New("away")
	}
	return answer, nil
}

// oneCommand has none that follow it.
type oneCommand struct{ session.Commands }

func (oneCommand) Upcoming(func(session.Action, string) bool) {}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w, log, secret := &world{asked: map[string]int{}}, slog.New(slog.DiscardHandler), []byte("a key for tests, of 32 bytes or more")
		w.rooms = New(hooks.New(hooks.Functions{Authorize: w.authorize}, log))
		verifier, _ := auth.NewVerifier(auth.Options{Secrets: [][]byte{secret}})
		r, _ := session.NewRegistry(session.Options{Verifier: verifier, Authorizer: w.rooms.Authorize, Log: log,
			Hub: hub.Options{Engine: local.Start, Limits: queue.Limits{MaxPayload: 1 << 20}}})
		defer r.Close()
		defer w.rooms.Close()
		w.rooms.Sessions = r
		r.Init(&w.Session, w, &hub.Format{}, w, "")
		w.Open()
		token, _ := auth.Sign(secret, auth.Token{User: "alice", TTL: 24 * time.Hour})
		want(t, "the login", w.Login(token), nil)
		test(t, w)
	})
}

func (w *world) subscribe(channel string) error {
	return w.Subscribe(session.Subscribe{Names: []engine.Name{{Text: channel}}}, func(hub.Confirmation) {})
}

// after returns how often a channel has been asked about by then, and applies a change to the backend.
func (w *world) after(wait time.Duration, channel string, change func()) int {
	time.Sleep(wait)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if change != nil {
		change()
	}
	return w.asked[channel]
}

func (w *world) remembered() int {
	w.rooms.mu.Lock()
	defer w.rooms.mu.Unlock()
	return len(w.rooms.byChannel)
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}

func TestAnAnswerInUseIsAskedAgainAndStandsWhileTheBackendIsAway(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		want(t, "subscribing", w.subscribe("room"), nil)
		want(t, "questions within five minutes", w.after(answerLife-time.Second, "room", nil), 1)
		want(t, "and just after", w.after(2*time.Second, "room", func() { w.away, w.refuses = true, "room" }), 2)
		want(t, "it goes on asking", w.after(time.Hour, "room", nil) > 10, true)
		want(t, "subscriptions meanwhile", w.Subscriptions(), 1)
		want(t, "another tab meanwhile", w.subscribe("room"), nil)
		w.after(0, "", func() { w.away = false })
		w.after(2*reviewPause, "", nil)
		want(t, "subscriptions once it answers", w.Subscriptions(), 0)
	})
}

func TestOtherAnswersLastFiveMinutes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.refuses = "closed"
		for range 2 {
			want(t, "a room", w.subscribe("left"), nil)
			want(t, "a refusal", session.CodeOf(w.subscribe("closed")), session.Forbidden)
			w.Unsubscribe(engine.Name{Text: "left"})
			time.Sleep(time.Minute)
		}
		want(t, "questions so far", w.after(time.Hour, "left", func() { w.refuses = "" })+w.asked["closed"], 2)
		want(t, "remembered, so that a recheck can tell the user", w.remembered(), 1)
		want(t, "the refused room, an hour later", w.subscribe("closed"), nil)
		w.Closed()
		w.after(time.Hour, "", nil)
		want(t, "answers and bytes that are left", w.remembered()+int(w.rooms.Sessions.Hub.Stats().HeldBytes), 0)
	})
}

func TestAUsersAnswersAreBounded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		want(t, "subscribing", w.subscribe("room"), nil)
		for i := range 3 * maxUnused {
			name := engine.Name{Text: fmt.Sprint("passing", i)}
			want(t, "subscribing", w.subscribe(name.Text), nil)
			w.Unsubscribe(name)
		}
		w.after(0, "", func() { w.refuses = "room" })
		want(t, "bounded", w.remembered() <= 2*maxUnused, true)
		w.rooms.Recheck(engine.Recheck{Channel: "room"})
		want(t, "subscriptions after a kick from the oldest", w.Subscriptions(), 0)
	})
}
