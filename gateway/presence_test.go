package gateway_test

import (
	"maps"
	"net/http"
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

func TestPresenceViews(t *testing.T) {
	onPathsAndFormats(t, nil, func(t *testing.T, n *node) {
		enter := func(user string) *gt.Client {
			c := n.join(gt.User(user, "room"))
			c.OK(`"type":"track","channel":"room","state":1`)
			return c
		}
		watch := func(view, list string) *gt.Client {
			c := n.join(gt.Backend())
			c.OK(`"type":"subscribe","channel":"room","presence":%s`, view)
			c.Expect(`{"type":"presence","reset":true,"total":2,"set":` + list + `}`)
			return c
		}
		ann, _ := enter("ann"), enter("bob")
		all, first := watch(`true`, `[{"user":"ann"},{"user":"bob"}]`), watch(`{"limit":1}`, `[{"user":"ann"}]`)
		count, named := watch(`{"limit":0}`, `[]`), watch(`{"users":["cy","bob"]}`, `[{"user":"bob"}]`)

		enter("cy")
		for _, c := range []*gt.Client{all, named} {
			c.Expect(`{"total":3,"set":[{"user":"cy"}]}`)
		}
		for _, c := range []*gt.Client{first, count} {
			c.Expect(`{"type":"presence","total":3,"set":null,"gone":null}`)
		}
		ann.Close()
		first.Expect(`{"total":2,"set":[{"user":"bob"}],"gone":["` + ann.Session + `:"]}`)
		named.Expect(`{"total":2,"set":null,"gone":null}`)
	})
}

func TestPresenceLookup(t *testing.T) {
	n := overHTTP(t, nil)
	for _, user := range []string{"ann", "ann", "bob", "cy"} {
		n.join(gt.User(user, "room")).OK(`"type":"track","channel":"room","state":1`)
	}
	const route = "GET /api/presence?channel=room"
	for range 2 { // unwatched, and then watched
		n.call(route+"&user=bob&user=di&user=bob", gt.Backend(), "", http.StatusOK, `{"total":3,"items":[{"user":"bob"}]}`)
		n.call(route+"&user=", gt.Backend(), "", http.StatusOK, `{"total":3,"items":[]}`)
		for _, query := range []string{"&limit=1", "&limit=1&user=ann"} {
			next := n.call(route+query, gt.Backend(), "", http.StatusOK, `{"total":3,"items":[{}]}`).Get("next").Str
			n.call(route+query+"&after="+next, gt.Backend(), "", http.StatusOK, `{"total":3,"items":[{}]}`)
		}
		n.call(route+"&user=ann", gt.User("bob", "other"), "", http.StatusForbidden, coded("forbidden"))
		n.roster(gt.Backend())
	}
	n.call(route+strings.Repeat("&user=x", 1000), gt.Backend(), "", http.StatusOK, `{"total":3}`)
	if got := n.Do(http.MethodGet, "/api/presence?channel=room"+strings.Repeat("&user=x", 1001), gt.Backend(), ""); !gt.Matches(got.Body, coded("too_many")) {
		t.Errorf("1,001 users got %d %s", got.Status, got.Body)
	}
}

func TestAViewWithAnUnknownFieldIsRefused(t *testing.T) {
	c := overHTTP(t, nil).join(gt.User("ann", "room"))
	refusal := c.Refused("bad_request", `"type":"subscribe","channel":"room","presence":{"limt":5}`)
	if got := refusal.Get("message").Str; !strings.Contains(got, `"limt"`) {
		t.Errorf("the refusal does not name the field: %s", got)
	}
}
