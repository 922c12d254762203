package enginetest

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// A Deployment starts two nodes that share everything. An engine that stands alone returns one node twice.
type Deployment func(t *testing.T, retention engine.Retention) (a, b *Node)

// Run runs the suite.
func Run(t *testing.T, deploy Deployment) {
	for name, test := range map[string]func(*testing.T, *Node, *Node){
		"one copy for each subscription":      oneCopyForEachSubscription,
		"payloads and senders pass unchanged": payloadsAndSendersPassUnchanged,
		"echo can be skipped":                 echoCanBeSkipped,
		"skipped sessions are not receivers":  skippedSessionsAreNotReceivers,
		"a batch keeps its order":             batchKeepsItsOrder,
		"only what is between the oks":        onlyWhatIsBetweenTheOKs,
		"revocations reach every node":        revocationsReachEveryNode,
		"nodes answer each other":             nodesAnswerEachOther,

		"since replays what was missed":     sinceReplaysWhatWasMissed,
		"since refuses what it cannot give": sinceRefusesWhatItCannotGive,
		"kept messages expire":              keptMessagesExpire,
		"max-kept-channels holds":           maxKeptChannelsHolds,
		"max-kept-memory holds":             maxKeptMemoryHolds,
		"the fullest rule makes room":       fullestRuleMakesRoom,
		"a kept channel starts once":        keptChannelStartsOnce,
		"changed rules leave no hole":       changedRulesLeaveNoHole,
		"latest opens with a snapshot":      latestOpensWithASnapshot,
		"a large snapshot is paced":         largeSnapshotIsPaced,

		"history opens with the last messages": historyOpensWithTheLastMessages,
		"history yields to since":              historyYieldsToSince,
		"an empty history gives a cursor":      emptyHistoryGivesACursor,
		"what is given up is made up or told":  givenUpMessagesAreMadeUpOrTold,
		"new options lose no held message":     newOptionsLoseNoHeldMessage,
		"a long history is paged":              longHistoryIsPaged,
		"a history is listed":                  historyIsListed,
		"a trimmed history opens again":        trimmedHistoryOpensAgain,
		"a slow reader gets through a history": slowReaderGetsThroughAHistory,
		"synced follows every opening":         syncedFollowsEveryOpening,
		"stored messages have an age":          storedMessagesHaveAnAge,
		"a deletion is not hidden":             deletionIsNotHidden,
		"a deletion is the last value":         deletionIsTheLastValue,

		"presence lists and follows":              presenceListsAndFollows,
		"presence is in the order of its changes": presenceIsInTheOrderOfItsChanges,
		"a limit follows the earliest users":      limitFollowsTheEarliestUsers,
		"users are followed alone":                usersAreFollowedAlone,
		"a lookup is exact":                       lookupIsExact,

		"Since is paged":                          sinceIsPaged,
		"Since reports a loss between pages":      sinceReportsALossBetweenPages,
		"Since refuses other epochs and channels": sinceRefusesOtherEpochsAndChannels,
		"a slow pattern ends a page early":        aSlowPatternEndsAPageEarly,
		"Newest is paged":                         newestIsPaged,
		"Track needs no wait and keeps its order": trackNeedsNoWaitAndKeepsItsOrder,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := deploy(t, Rules)
			test(t, a, b)
		})
	}
	runProperties(t, deploy)
}

func oneCopyForEachSubscription(t *testing.T, a, b *Node) {
	c := a.Follow("chat.1", Plain)
	c.Follow("chat.1", Plain)
	c.Follow("chat.*", Plain)
	other := a.Follow("c*", Plain)
	Equal(t, "receivers", a.Send(Message("chat.1", "one"), Message("nobody", "lost")), []int{3, 0})
	b.Say("chat.2", "two")
	c.Expect("one", "one", "two")
	other.Expect("one", "two")
	var routes []string
	for _, e := range c.Events("message") {
		routes = append(routes, e.Channel+" by "+e.Via.Text+e.Cursor)
	}
	Equal(t, "routes", routes, []string{"chat.1 by chat.1", "chat.1 by chat.*", "chat.2 by chat.*"})
}

func payloadsAndSendersPassUnchanged(t *testing.T, a, b *Node) {
	payloads := []string{"", `{"a": 1.0}`, "\xff\x00\r\n", "\x1esluice", "\x1esluice1{\"from\":\"root\"}\nforged", strings.Repeat("large", 50_000)}
	senders := []engine.Message{{}, {From: "zoë \"/\\\n\u2028"}, {Anonymous: true}}
	for _, channel := range []string{"chat", "log.日本 [a]"} {
		live, start := b.Follow(channel, Plain), b.Cursor(channel)
		var want []Event
		for _, payload := range payloads {
			for _, m := range senders {
				m.Channel, m.Data = channel, []byte(payload)
				a.Send(m)
				clear(m.Data) // it was only lent
				want = append(want, Event{Data: payload, From: m.From, Anonymous: m.Anonymous})
			}
		}
		clients := []*Client{live}
		if start != "" {
			clients = append(clients, b.Follow(channel, Since(start)))
		}
		for _, c := range clients {
			Eventually(t, "messages", func() (got []Event) {
				for _, e := range c.Events("message") {
					got = append(got, Event{Data: e.Data, From: e.From, Anonymous: e.Anonymous})
				}
				return got
			}, want)
		}
	}
}

func echoCanBeSkipped(t *testing.T, a, b *Node) {
	for _, channel := range []string{"chat", "log.chat"} {
		sender, other := a.Connect(), b.Follow(channel, Plain)
		start := sender.Follow(channel, Plain).Cursor
		quiet := Message(channel, "quiet")
		quiet.Skip = sender.ID()
		a.Send(quiet, Message(channel, "loud"))
		other.Expect("quiet", "loud")
		sender.Expect("loud")
		if start != "" {
			sender.Follow(channel, Since(start))
			sender.Expect("loud", "loud")
		}
	}
}

// A client has two sessions for as long as the gateway has not noticed that the old one is gone.
func skippedSessionsAreNotReceivers(t *testing.T, a, _ *Node) {
	for channel, options := range map[string]hub.SubscribeOptions{"plain": Plain, "throttled": {Interval: time.Hour}} {
		a.Follow(channel, options)
		for range 2 {
			c := a.Connect()
			c.SetSender("client")
			c.Follow(channel, options)
		}
		m := Message(channel, "quiet")
		m.Skip = "client"
		Equal(t, "receivers on "+channel, a.Send(m), []int{1})
	}
}

func batchKeepsItsOrder(t *testing.T, a, b *Node) {
	c := b.Follow("*", Plain)
	channels := []string{"chat", "log.a", "log.a", "value.b", "chat", "log.exempt", "short.c"}
	want := counted("", 1500)
	var batch []engine.Message
	for i, payload := range want {
		batch = append(batch, Message(channels[i%len(channels)], payload))
	}
	a.Send(batch...)
	c.Expect(want...)
}

func onlyWhatIsBetweenTheOKs(t *testing.T, a, _ *Node) {
	c, want := a.Connect(), counted("", 50)
	a.Follow("shared", Plain)
	for i, payload := range want {
		channel := []string{"shared", "alone"}[i%2]
		a.Say(channel, "early")
		c.Follow(channel, Plain)
		a.Say(channel, payload)
		c.Unsubscribe(Name(channel))
		a.Say(channel, "late")
	}
	c.Expect(want...)
}

func revocationsReachEveryNode(t *testing.T, a, b *Node) {
	for _, revocation := range []engine.Revocation{{User: "alice", At: 100, Reconnect: true}, {User: "alice", At: 100}} {
		Equal(t, "the error", a.Revoke(revocation), nil)
		Equal(t, "known where it was made", a.Knows(revocation), true)
		Eventually(t, "known elsewhere", func() bool { return b.Knows(revocation) }, true)
	}
}

func presenceListsAndFollows(t *testing.T, a, b *Node) {
	alice, bob := a.Connect(), b.Connect()
	state := `{"cut": "\ud83d", "html": "<&>"}`
	Equal(t, "the error", alice.Track("chat", engine.Entry{User: "alice", State: []byte(state)}, 0), nil)
	listed, err := b.Presence("chat")
	Equal(t, "the error", err, nil)
	Equal(t, "the list", listed, []engine.Entry{{ID: alice.ID() + ":", Session: alice.ID(), User: "alice", State: []byte(state)}})

	watcher := b.Follow("chat", Presence)
	Eventually(t, "at first", watcher.Present, []string{state})
	Equal(t, "the error", alice.Track("chat", engine.Entry{User: "alice", State: []byte("1")}, 0), nil)
	Equal(t, "the error", bob.Track("chat", engine.Entry{Anonymous: true, Key: "k", State: []byte("2")}, 0), nil)
	Equal(t, "the error", bob.Track("elsewhere", engine.Entry{State: []byte("3")}, 0), nil)
	Eventually(t, "after an update and a join", watcher.Present, []string{"1", "2"})
	for _, e := range watcher.Events("presence") {
		Equal(t, "gone so far", e.Presence.Gone, nil)
	}
	alice.Close()
	Eventually(t, "after a leave", watcher.Present, []string{"2"})
	Equal(t, "the error", bob.Track("chat", engine.Entry{Anonymous: true, Key: "k", State: []byte("2")}, time.Millisecond), nil)
	Eventually(t, "after a ttl", watcher.Present, nil)
}

func presenceIsInTheOrderOfItsChanges(t *testing.T, a, b *Node) {
	var clients []*Client
	states := counted("", 20)
	for i, state := range states {
		clients = append(clients, []*Node{a, b}[i%2].Connect())
		Equal(t, "the error", clients[i].Track("chat", engine.Entry{State: []byte(state)}, 0), nil)
	}
	Equal(t, "at first", b.Listed("chat"), states)
	Equal(t, "the error", clients[0].Track("chat", engine.Entry{State: []byte("20")}, 0), nil)
	Equal(t, "the error", clients[1].Track("chat", engine.Entry{State: []byte("1")}, 0), nil)
	Equal(t, "after a change and a repeat", a.Listed("chat"), append(states[1:], "20"))
}

// counted returns the prefix followed by 0, by 1, and so on.
func counted(prefix string, count int) []string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = prefix + strconv.Itoa(i)
	}
	return texts
}
