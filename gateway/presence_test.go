package gateway_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	gt "github.com/sluice/sluice/internal/gatewaytest"
)

// A roster is a room's entries as one subscriber knows them.
type roster struct {
	*gt.Client
	t       *testing.T
	entries map[string]string // by id, as in user/key=state
}

func (n *node) roster(token string) *roster {
	r := &roster{Client: n.join(token), t: n.t, entries: map[string]string{}}
	r.OK(`"type":"subscribe","channel":"room","presence":true`)
	r.apply(r.Expect(`{"type":"presence","channel":"room","reset":true}`))
	return r
}

func (r *roster) apply(event gt.Event) {
	if event.Get("reset").Bool() {
		clear(r.entries)
	}
	for _, entry := range event.Get("set").Array() {
		r.entries[entry.Get("id").Str] = entry.Get("user").Str + "/" + entry.Get("key").Str + "=" + entry.Get("state").Raw
	}
	for _, id := range event.Get("gone").Array() {
		delete(r.entries, id.Str)
	}
}

// await follows changes until the entries, in order and with spaces between them, are those wanted.
func (r *roster) await(want string) {
	r.t.Helper()
	for strings.Join(slices.Sorted(maps.Values(r.entries)), " ") != want {
		r.apply(r.Expect(`{"type":"presence","channel":"room"}`))
	}
}

func TestPresence(t *testing.T) {
	onPathsAndFormats(t, nil, func(t *testing.T, n *node) {
		const track = `"type":"track","channel":"room",`
		plain, early := n.join(gt.Backend(), "room"), n.roster(gt.Backend())
		alice, bob := n.join(gt.User("alice", "room")), n.join(gt.User("bob", "room"))
		alice.OK(track + `"state":1,"user":"mallory"`)
		early.apply(early.Expect(`{"reset":null,"set":[{"session":"` + alice.Session + `","user":"alice","key":"","state":1}]}`))
		alice.OK(track + `"state":"\ud83d"`)
		early.apply(early.Expect(`{"reset":null,"set":[{"user":"alice"}],"gone":null}`))
		bob.OK(track + `"state":2`)
		bob.OK(track + `"state":3,"key":"a"`)
		early.await(`alice/="\ud83d" bob/=2 bob/a=3`)

		late := n.roster(gt.Backend())
		if !maps.Equal(late.entries, early.entries) {
			t.Fatalf("a newcomer's list is %v, want %v", late.entries, early.entries)
		}
		bob.OK(`"type":"untrack","channel":"room"`)
		bob.OK(`"type":"untrack","channel":"room","key":"none"`)
		late.await(`alice/="\ud83d" bob/a=3`)
		alice.Reset()
		late.await(`bob/a=3`)
		early.await(`bob/a=3`)

		late.OK(`"type":"subscribe","channel":"room"`) // the later options stand
		bob.OK(`"type":"untrack","channel":"room","key":"a"`)
		early.await(``)
		n.publish("room", "1")
		for _, c := range []*gt.Client{plain, early.Client, late.Client} {
			c.Expect(`{"type":"message"}`)
		}
	})
}

func TestPresenceTTL(t *testing.T) {
	onPaths(t, nil, func(t *testing.T, n *node) {
		const track, ttl = `{"type":"track","channel":"room","state":1,"key":%q,"ttl":%d}`, 400
		alice, start := n.join(gt.User("alice", "room")), time.Now()
		alice.Send("["+track+","+track+","+track+"]", "here", ttl/2, "here", 0, "typing", ttl)
		alice.Quiet()
		r := n.roster(gt.Backend())
		r.await(`alice/here=1`)
		if after := time.Since(start); after < ttl*time.Millisecond {
			t.Errorf("the entry was gone after %v", after)
		}
	})
}

func TestPresenceEndsWithItsGrant(t *testing.T) {
	onPathsAndFormats(t, nil, func(t *testing.T, n *node) {
		alice := n.roster(gt.User("alice", "room"))
		alice.Send(`{"type":"track","channel":"room","state":1}`)
		alice.await(`alice/=1`)
		bob := n.roster(gt.User("bob", "room"))
		alice.Send(`{"id":1,"type":"auth","token":%q}`, gt.User("alice", "other"))
		alice.Expect(`{"type":"unsubscribed","channel":"room"}`, `{"type":"ok"}`)
		bob.Send(`{"type":"track","channel":"room","state":2}`)
		bob.await(`bob/=2`)
		alice.Refused("forbidden", `"type":"subscribe","channel":"room","presence":true`)
	})
}
