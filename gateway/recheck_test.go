package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/auth"
	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// A fullRoom is a node with more members in one room than its backend can be asked about in two seconds.
type fullRoom struct {
	*node
	members []*gt.Client
	delay   atomic.Int64
	kicked  sync.Map
}

func newFullRoom(t *testing.T, redisURL string) *fullRoom {
	r := &fullRoom{}
	r.node = startNode(t, gt.Polled, func(o *options) {
		if redisURL != "" {
			o.RedisURL, o.RedisPrefix = redisURL, "app:"
		}
		o.Authorize = func(ctx context.Context, user string, channels []string) (auth.Grants, error) {
			select {
			case <-time.After(time.Duration(r.delay.Load())):
			case <-ctx.Done():
				return auth.Grants{}, ctx.Err()
			}
			if _, kicked := r.kicked.Load(user); kicked {
				return auth.Grants{}, nil
			}
			return auth.Grants{Subscribe: channels}, nil
		}
	})
	r.AwaitMetric("sluice_engine_up", 1)
	t.Cleanup(func() { r.reload(func(o *options) { o.Authorize = nil }) })
	for i := range 400 {
		r.members = append(r.members, r.join(gt.User(fmt.Sprint("user", i)), "room"))
	}
	r.delay.Store(int64(500 * time.Millisecond))
	for i := 0; i < len(r.members); i += 10 {
		r.kicked.Store(fmt.Sprint("user", i), true)
	}
	return r
}

// settle publishes at once, and again when all have been asked about. A member who misses the first must hear of a gap.
func (r *fullRoom) settle() {
	r.publish("room", `"early"`)
	r.AwaitMetric("sluice_subscriptions", 360)
	gt.Await(r.t, "all members to be back", func() bool { return r.publish("room", `"probe"`) == 360 })
	for i, c := range r.members {
		event := c.Next()
		if i%10 == 0 {
			for event.Get("type").String() == "gap" {
				event = c.Next()
			}
			if event.Get("type").String() != "unsubscribed" || event.Get("code").String() != "forbidden" {
				r.t.Fatalf("user%d, who has lost the room, got %v", i, event)
			}
			c.Quiet()
		} else if event.Get("type").String() != "gap" && event.Get("data").String() != "early" {
			r.t.Fatalf("user%d, a member, got %v", i, event)
		}
	}
}

func TestARecheckOfAFullRoomDropsNoMember(t *testing.T) {
	t.Parallel()
	r := newFullRoom(t, "")
	r.call("POST /api/recheck", gt.Backend(), `{"channel":"room"}`, http.StatusOK, "")
	r.settle()
}

func TestALossOfRedisDropsNoMemberAndHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newFullRoom(t, server.URL)
	bystander := r.join(gt.User("bystander", "news"), "news")
	server.CLI("CLIENT", "KILL", "TYPE", "pubsub")
	bystander.Expect(`{"type":"gap"}`)
	if asked := r.Metric(`sluice_hook_seconds_count{hook="authorize",result="ok"}`) - 400; asked >= 400 {
		t.Errorf("the node waited for %v answers before it served those who need none", asked)
	}
	bystander.Close()
	r.settle()
}

func TestARecheckOfAFullRoomEndsSoonWhenTheBackendHangs(t *testing.T) {
	t.Parallel()
	r := newFullRoom(t, "")
	r.delay.Store(int64(time.Hour))
	r.call("POST /api/recheck", gt.Backend(), `{"channel":"room"}`, http.StatusOK, "")
	r.publish("room", "1")
	for _, c := range r.members {
		c.Expect(`{"type":"unsubscribed","code":"unavailable"}`)
	}
	if asked := r.Metric(`sluice_hook_seconds_count{hook="authorize",result="error"}`); asked > 200 {
		t.Errorf("it was asked %v times", asked)
	}
}

// The first recheck has voided alice's answers, and waits behind others to ask about her.
func TestAKickFindsAUserWhomAnotherRecheckHasVoided(t *testing.T) {
	t.Parallel()
	r := newFullRoom(t, "")
	alice := r.join(gt.User("alice"), "private")
	r.kicked.Store("alice", true)
	var rechecks sync.WaitGroup
	defer rechecks.Wait()
	for _, scope := range [][2]string{{"", "room"}, {"alice", ""}} {
		rechecks.Go(func() { _ = r.Recheck(scope[0], scope[1]) })
		time.Sleep(100 * time.Millisecond)
	}
	r.recheck(`{"channel":"private"}`)
	r.publish("private", "1")
	alice.Expect(`{"type":"unsubscribed","code":"forbidden"}`)
	rechecks.Wait()
	r.settle()
}

func TestAKickGoesAheadOfAStormOfNewRequests(t *testing.T) {
	t.Parallel()
	r := newFullRoom(t, "")
	for _, c := range r.members[2:] {
		c.Send(`{"id":1,"type":"subscribe","channel":"other"}`)
	}
	time.Sleep(100 * time.Millisecond)
	r.recheck(`{"sub":"user1"}`)
	r.publish("room", "1")
	r.members[1].Expect(`{"data":1}`)
	for _, c := range r.members[2:] {
		for c.Next().Get("id").Int() != 1 {
		}
	}
}

func TestAKickBindsAPresenceRequestThatIsUnderWay(t *testing.T) {
	t.Parallel()
	b, server := newRoomsBackend(t), redistest.Start(t)
	var holding atomic.Bool
	reading, proceed := make(chan struct{}), make(chan struct{})
	n := b.start(t, server.Proxy(func(data []byte) string {
		if bytes.Contains(data, []byte("open.list")) && holding.CompareAndSwap(true, false) {
			close(reading)
			<-proceed
		}
		return ""
	}).URL)
	holding.Store(true)
	status := make(chan int)
	go func() { status <- n.Do("GET", "/api/presence?channel=open.list", gt.User("alice"), "").Status }()
	<-reading
	b.set("alice", "open.list", "")
	server.CLI("PUBLISH", "app:__sluice__:1:rechecks", `recheck gone 1 {"sub":"alice"}`)
	gt.Await(t, "the recheck", func() bool {
		return n.Do("POST", "/api/publish", gt.User("alice"), `[{"channel":"open.list","data":1},{}]`).Status == http.StatusForbidden
	})
	close(proceed)
	if got := <-status; got != http.StatusForbidden {
		t.Errorf("the list has status %d", got)
	}
}
