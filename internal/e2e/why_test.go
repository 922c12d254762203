//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	gt "github.com/sluice/sluice/internal/gatewaytest"
	"github.com/sluice/sluice/internal/redistest"
)

// why waits for the exit code, since a busy machine can keep a node from answering in time, and checks the text.
func (n *node) why(user, channel string, code int, parts ...string) string {
	n.t.Helper()
	var text []byte
	defer func() {
		if n.t.Failed() {
			n.t.Logf("sluice why --user %q --channel %q\n%s", user, channel, text)
		}
	}()
	gt.Await(n.t, fmt.Sprint("exit code ", code), func() bool {
		command := n.remote(gt.Admin(), "why", "--user", user, "--channel", channel)
		text, _ = command.CombinedOutput()
		for _, part := range parts {
			if !strings.Contains(string(text), part) {
				return false
			}
		}
		return command.ProcessState.ExitCode() == code
	})
	return string(text)
}

func TestWhyGivesEachAnswerThroughAnotherNode(t *testing.T) {
	redis := redistest.Start(t)
	flags := []string{"--redis-url", redis.URL, "--redis-prefix", "app:", "--heartbeat", "1h", "--client-output-buffer-limit", "8mb 64kb 3600"}
	near, far := serve(t, flags...), serve(t, flags...)

	near.why("alice", "room.1", 2, `Not connected: "alice" has no session on any of the 2 nodes.`)
	alice := far.Login(gt.User("alice", "room.*", "Room.*"))
	near.why("Alice ", "room.1", 2, `nearly that name is connected: "alice"`)
	near.why("alice", "secret", 3, "Not subscribed:", alice.Session, "does not grant the channel")

	alice.OK(`"type":"subscribe","channel":"Room.1 "`)
	alice.OK(`"type":"subscribe","channel":"room.*"`)
	near.why("alice", "room.1", 3, `subscribed to "Room.1 ", which differs only`, `"room.*" as a channel`)

	alice.Refused("forbidden", `"type":"subscribe","channel":"secret"`)
	near.why("alice", "secret", 4, "Refused:", `(forbidden): the token does not grant subscribe on "secret"`)

	alice.OK(`"type":"psubscribe","pattern":"room.*","interval":250`)
	near.why("alice", "room.1", 0, `Receiving: "alice" gets "room.1".`, `through the pattern "room.*", but only the newest message every 250ms`)
	near.Login(gt.User("alice", "room.*")).OK(`"type":"subscribe","channel":"room.1"`)
	near.Login(gt.User("alice", "room.*"))
	near.why("alice", "room.1", 0, "in 2 of 3 sessions", "Receiving by name.", "Not subscribed.")

	bob := far.Login(gt.User("bob", "room.*"))
	bob.OK(`"type":"subscribe","channel":"room.2"`)
	bob.Send(`{"type":"auth","token":%q}`, gt.User("bob", "other"))
	near.why("bob", "room.2", 4, "when its permission was checked again (forbidden)")

	expired := gt.Sign(gt.Secret, gt.Claims{"sub": "carol", "exp": time.Now().Add(-time.Hour).Unix()})
	far.Dial().Refused("unauthorized", `"type":"auth","token":%q`, expired)
	near.why("carol", "room.1", 4, `"carol" is not connected, and their token was refused`, "expired")

	far.get(http.StatusForbidden, "/sse?channel=secret", gt.User("dave", "room.*"))
	near.why("dave", "secret", 4, `could not subscribe to "secret"`, "the request was refused")

	slow := far.Login(gt.User("slow", "feed"))
	slow.OK(`"type":"subscribe","channel":"feed"`)
	slow.Narrow()
	send := func(count int) {
		for range count {
			far.publish(http.StatusOK, gt.Backend(), "feed", `"`+strings.Repeat("x", 128<<10)+`"`)
		}
	}
	send(16)
	near.why("slow", "feed", 5, "Behind:", "over the soft limit")
	send(64)
	near.why("slow", "feed", 2, "Not connected:", "dropped as a slow reader, at the hard limit")
	far.Login(gt.User("slow", "feed")).OK(`"type":"subscribe","channel":"feed"`)
	near.why("slow", "feed", 0, "Receiving:", "dropped as a slow reader")

	// The test decides when the hung node's lease runs out.
	farID := gjson.Get(far.get(http.StatusOK, "/api/stats", gt.Admin()), "id").Str
	endLease := func(at time.Time) {
		const leases = "app:__sluice__:1:nodes"
		for lease := range strings.FieldsSeq(redis.CLI("ZRANGE", leases, "1", "+inf", "BYSCORE")) {
			if strings.HasPrefix(lease, farID) {
				redis.CLI("ZADD", leases, fmt.Sprint(at.UnixMicro()), lease)
			}
		}
	}
	far.signal(syscall.SIGSTOP)
	gt.Await(t, "the hung node to be named", func() bool {
		endLease(time.Now().Add(time.Hour))
		return strings.Contains(near.get(http.StatusOK, "/api/nodes", gt.Admin()), "does not answer")
	})
	if text := near.why("bob", "room.2", 6, "Unknown:", "did not answer"); strings.Contains(text, "Not connected") {
		t.Error(text)
	}
	near.why("alice", "room.1", 0, "Receiving:", "did not answer")
	endLease(time.Now())
	near.why("bob", "room.2", 2, "no session on the one node", "Node "+farID+" was lost")
	redis.Kill()
	near.why("alice", "room.1", 6, "Unknown:", "no connection to Redis")
}

func TestWhySaysWhenNoRuleKeepsTheChannel(t *testing.T) {
	n := serve(t, "--config", file(t, `channels: [{match: "kept.*", keep: 1}]`))
	n.Login(gt.User("alice", "*")).OK(`"type":"psubscribe","pattern":"*","latest":true`)
	n.why("alice", "other", 0, "No rule keeps this channel")
	if text := n.why("alice", "kept.1", 0); strings.Contains(text, "No rule") {
		t.Error(text)
	}
}

func TestWhyKeepsUsersTextFromTheTerminal(t *testing.T) {
	n := serve(t)
	const user, channel = "eve\x1b[2J\u202e", "room\r\n\u009b1"
	eve := n.Login(gt.User(user, "*"))
	eve.OK(`"type":"subscribe","channel":"ROOM\u001b\r\n\u009b1"`)
	eve.Refused("bad_request", `"type":"\u001b]0;title\u0007"`)
	text := n.why(user, channel, 3, `"eve\x1b[2J\u202e"`, `"ROOM\x1b\r\n\u009b1"`, "there is no command")
	if strings.ContainsAny(text, "\x1b\a\r\u009b\u202e") {
		t.Errorf("%q has a control character", text)
	}
}

func TestWhyFailsWithoutAnAnswer(t *testing.T) {
	n := serve(t)
	ask := []string{"why", "--user", "alice", "--channel", "room.1"}
	fails(t, n.remote(gt.User("alice", "*"), ask...), "needs an admin token")
	fails(t, n.remote(gt.Admin(), append(ask, "--url", n.URL+"/elsewhere")...), "check --url")
	fails(t, n.remote(gt.Admin(), "why", "--user", "alice"), "--channel")
	fails(t, n.remote(gt.Admin(), "why", "--user", "", "--channel", "a"), "user")
}
