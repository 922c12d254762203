package rooms

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
)

func TestAnswersThatExpireTogetherLeaveRoomForNewRequests(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, wait := range []time.Duration{answerLife - time.Second, 0} {
			for i := range 1000 {
				_, err := w.rooms.Authorize(session.Question{Identity: &auth.Identity{User: fmt.Sprint("user", i)},
					Action: session.MaySubscribe, Name: engine.Name{Text: "room"}, Asker: oneCommand{}})
				want(t, "a question", err, nil)
			}
			time.Sleep(wait)
		}
		w.rooms.backend.Set(hooks.Functions{Authorize: func(ctx context.Context, user string, channels []string) (auth.Grants, error) {
			time.Sleep(time.Second / 2)
			return w.authorize(ctx, user, channels)
		}})
		time.Sleep(time.Second + time.Millisecond)
		want(t, "a new request", w.subscribe("new"), nil)
		want(t, "questions in the end", w.after(time.Minute, "room", nil), 2000)
	})
}
