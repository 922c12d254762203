package enginetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

func limit(users int) hub.SubscribeOptions {
	return hub.SubscribeOptions{Presence: true, View: hub.PresenceView{Limit: &users}}
}

func only(users ...string) hub.SubscribeOptions {
	return hub.SubscribeOptions{Presence: true, View: hub.PresenceView{Users: append([]string{}, users...)}}
}

// total returns that of the last presence event, or -1.
func (c *Client) total() int {
	events := c.Events("presence")
	if len(events) == 0 {
		return -1
	}
	return events[len(events)-1].Presence.Total
}

func (c *Client) expectPresence(total int, states ...string) {
	c.node.t.Helper()
	Eventually(c.node.t, "the total and the list", func() string { return fmt.Sprint(c.total(), c.Present()) }, fmt.Sprintf("%d %q", total, states))
}

// enter connects a session with an entry in "chat".
func (n *Node) enter(user, state string) *Client {
	c := n.Connect()
	Equal(n.t, "the error", c.Track("chat", engine.Entry{User: user, State: []byte(strconv.Quote(state))}, 0), nil)
	return c
}

func limitFollowsTheEarliestUsers(t *testing.T, a, b *Node) {
	ann, _, _ := a.enter("ann", "a1"), a.enter("bob", "b1"), a.enter("cy", "c1")
	two, count, all := b.Follow("chat", limit(2)), b.Follow("chat", limit(0)), b.Follow("chat", Presence)
	two.expectPresence(3, "a1", "b1")
	tab := a.enter("ann", "a2")
	a.enter("cy", "c2")
	two.expectPresence(3, "a1", "a2", "b1")

	guest := a.enter("", "g1")
	Equal(t, "the error", guest.Track("chat", engine.Entry{Key: "k", State: []byte(`"g2"`)}, 0), nil)
	a.enter("", "h1")
	ann.Close()
	two.expectPresence(5, "a2", "b1")
	b.receiver.PresenceDoubted() // by the order of their changes, ann would now be behind bob
	b.Follow("chat", limit(1)).expectPresence(5, "a2")

	tab.Close()
	two.expectPresence(4, "b1", "c1", "c2")
	count.expectPresence(4)
	all.expectPresence(4, "b1", "c1", "c2", "g1", "g2", "h1")
}

func usersAreFollowedAlone(t *testing.T, a, b *Node) {
	ann, _ := a.enter("ann", "a"), a.enter("", "guest")
	some, none := b.Follow("chat", only("bob", "ann", "bob", "")), b.Follow("chat", only())
	some.expectPresence(2, "a")
	a.enter("cy", "c")
	some.expectPresence(3, "a")
	a.enter("bob", "b")
	some.expectPresence(4, "a", "b")
	Equal(t, "the error", ann.Track("chat", engine.Entry{User: "cy", State: []byte(`"a"`)}, 0), nil)
	some.expectPresence(3, "b")
	none.expectPresence(3)
}

func lookupIsExact(t *testing.T, a, b *Node) {
	expect := func(want string) {
		t.Helper()
		entries, total, err := b.PresenceOf(hub.Unmetered{}, "chat", []string{"ann", "absent", ""})
		Equal(t, "entries, total and error", fmt.Sprint(len(entries), total, err), want)
	}
	ann, _ := a.enter("ann", "1"), a.enter("", "1")
	expect("1 2 <nil>")
	b.Follow("chat", limit(0)).expectPresence(2)
	for i := range 20 {
		a.enter("ann", "1")
		a.enter(strconv.Itoa(i), "1")
		expect(fmt.Sprint(2+i, 3+i, nil))
	}
	Equal(t, "the error", ann.Track("chat", engine.Entry{User: "bob", State: []byte("1")}, 0), nil)
	expect("20 23 <nil>")
}

func viewsEndTrue(r *race) {
	random, users := r.seeds, []string{"", "ann", "bob", "cy", "di", "ed", "flo", "gus"}
	views := []hub.SubscribeOptions{Presence, limit(0), limit(1), limit(3), limit(100), only("ann"), only("ann", "bob", "flo")}
	watching, tabs, truth := map[*Client]hub.SubscribeOptions{}, make([]*Client, 12), map[string]engine.Entry{}
	var watchers []*Client
	for i := range 2 * len(views) {
		watchers = append(watchers, r.nodes[i%2].Follow("chat", views[i/2]))
		watching[watchers[i]] = views[i/2]
	}
	for i := range tabs {
		tabs[i] = r.nodes[i%2].Connect()
	}
	for step := range 400 {
		tab, key := tabs[random.IntN(len(tabs))], strconv.Itoa(random.IntN(2))
		switch choice := random.IntN(100); {
		case choice < 45:
			entry := engine.Entry{Session: tab.ID(), User: users[random.IntN(len(users))], Key: key, State: []byte(strconv.Itoa(step))}
			Equal(r, "the error", tab.Track("chat", entry, 0), nil)
			truth[tab.ID()+key] = entry
		case choice < 90:
			tab.Untrack("chat", key)
			delete(truth, tab.ID()+key)
		case choice < 99:
			c := watchers[random.IntN(len(watchers))]
			watching[c] = views[random.IntN(len(views))]
			c.Follow("chat", watching[c])
		default:
			r.nodes[random.IntN(2)].receiver.Gap(engine.Name{})
		}
		if step%20 == 19 {
			for c, options := range watching {
				Eventually(r, "what is wrong", func() string { return c.viewFault(options.View, truth) }, "")
			}
		}
		time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
	}
}

// viewFault says how the client's events differ from the truth. Within a limit, any people will do, each with all their entries.
func (c *Client) viewFault(view hub.PresenceView, truth map[string]engine.Entry) string {
	got, states := c.Present(), map[string][]string{}
	for entry := range maps.Values(truth) {
		person := cmp.Or(entry.User, entry.Session)
		states[person] = append(states[person], string(entry.State))
	}
	var want []string
	shown := 0
	for person, own := range states {
		if view.Limit != nil && slices.Contains(got, own[0]) || view.Limit == nil && (view.Users == nil || slices.Contains(view.Users, person)) {
			want, shown = append(want, own...), shown+1
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) || c.total() != len(states) || view.Limit != nil && shown != min(*view.Limit, len(states)) {
		return fmt.Sprintf("it has %v and a total of %d, of %v", got, c.total(), states)
	}
	return ""
}
