//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/gatewaytest"
)

// remote prepares a command that talks to the node.
func (n *node) remote(token string, args ...string) *exec.Cmd {
	return withEnv(sluice(n.t, args...), "SLUICE_URL="+n.URL, "SLUICE_TOKEN="+token)
}

func TestEveryCommandHasAnExample(t *testing.T) {
	_, list, _ := strings.Cut(succeeds(t, sluice(t)), "Commands:")
	wantText(t, list, "serve", "token", "pub", "sub", "check", "health", "version")
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+) `).FindAllStringSubmatch(list, -1) {
		_, example, _ := strings.Cut(succeeds(t, sluice(t, command[1], "--help")), "Example")
		wantText(t, example, "sluice "+command[1])
	}
}

func TestVersion(t *testing.T) {
	version := strings.TrimSpace(strings.TrimPrefix(succeeds(t, sluice(t, "version")), "sluice "))
	want(t, "the metric of version "+version, serve(t).metrics()[fmt.Sprintf("sluice_build_info{version=%q}", version)], 1)
}

func TestToken(t *testing.T) {
	config := file(t, "jwt-secret: "+secret+"\njwt-issuer: shop\njwt-audience: live\nheartbeat: 5s\n")
	n := launch(t, serveCommand(t, "--config", config))
	token := func(flags ...string) string {
		printed := succeeds(t, sluice(t, append([]string{"token", "--config", config}, flags...)...))
		return strings.TrimSuffix(printed, "\n")
	}

	alice := n.Dial()
	ok := alice.OK(`"type":"auth","token":%q`, token("--sub", "alice", "--ttl", "5m", "--subscribe", "room.*", "--subscribe", "a,b", "--publish", "room.1"))
	if left := ok.Get("expiresIn").Int(); ok.Get("user").Str != "alice" || left > 300 || left < 200 {
		t.Fatalf("got %s, want alice for five minutes", ok.Raw)
	}
	alice.OK(`"type":"subscribe","channel":"room.2"`)
	alice.OK(`"type":"subscribe","channel":"a,b"`)
	alice.OK(`"type":"publish","channel":"room.1","data":1`)
	alice.Refused("forbidden", `"type":"publish","channel":"room.2","data":1`)

	backend := token("--backend", "--publish", "*")
	n.publish(http.StatusOK, backend, "room.1", "1")
	n.get(http.StatusForbidden, "/api/sessions", backend)
	n.get(http.StatusOK, "/api/sessions", token("--admin"))
	wantText(t, n.get(http.StatusUnauthorized, "/api/sessions", gatewaytest.Admin()), "issuer")

	fails(t, sluice(t, "token", "--sub", "alice"), "SLUICE_JWT_SECRET")
	fails(t, sluice(t, "token", "--config", config), "--sub")
}

func TestPub(t *testing.T) {
	n := serve(t)
	reader, token := n.subscriber("room.1"), gatewaytest.User("alice", "room.*")
	wantData := func(values ...string) {
		t.Helper()
		for _, value := range values {
			want(t, "the data", reader.Expect(`{"type":"message","from":"alice"}`).Get("data").Raw, value)
		}
		reader.Quiet()
	}
	piped := func(input string) *exec.Cmd {
		command := n.remote(token, "pub", "room.1")
		command.Stdin = strings.NewReader(input)
		return command
	}

	for given, data := range map[string]string{`{"a": 1.0}`: `{"a": 1.0}`, "42": "42", `say "é"`: `"say \"é\""`, "": `""`} {
		want(t, "the output", succeeds(t, n.remote(token, "pub", "room.1", given)), `{"receivers":1}`+"\n")
		wantData(data)
	}

	want(t, "the output", succeeds(t, piped("\ufeffone\r\n\r\n[2]\r\nthree")), strings.Repeat(`{"receivers":1}`+"\n", 3))
	wantData(`"one"`, "[2]", `"three"`)

	latin1 := start(t, piped("one\ncaf\xe9\nthree\n"))
	latin1.wantExit(1)
	wantText(t, latin1.stderr.String(), "line 2", "UTF-8")
	wantData(`"one"`)

	fails(t, n.remote(token, "pub", "secret.1", "x"), "forbidden", "secret.1")
	fails(t, n.remote("", "pub", "room.1", "x"), "unauthorized")
	fails(t, n.remote(token, "pub", "--url", n.Addr, "room.1", "x"), "--url")
}

func TestPubSendsEachLineAsItComes(t *testing.T) {
	n := serve(t)
	reader, command := n.subscriber("logs"), n.remote(gatewaytest.Backend(), "pub", "logs")
	input, err := command.StdinPipe()
	must(t, err)
	pub := start(t, command)
	for i := range 3 {
		fmt.Fprintln(input, i)
		reader.Expect(fmt.Sprintf(`{"data":%d}`, i))
	}
	input.Close()
	pub.wantExit(0)
}

func TestPubSlowsToTheRateLimitAndLosesNothing(t *testing.T) {
	n := serve(t, "--max-subscriptions", "1", "--client-rate-limit", "40")
	reader, command := n.subscriber("logs"), n.remote(gatewaytest.User("alice", "logs"), "pub", "logs")
	var lines []string
	for i := range 60 {
		lines = append(lines, fmt.Sprint(i))
	}
	command.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	succeeds(t, command)
	for _, line := range lines {
		reader.Expect(`{"data":` + line + `}`)
	}
	reader.Quiet()
}

func TestSub(t *testing.T) {
	n := serve(t)
	token := gatewaytest.User("alice", "room.*")
	channels := start(t, n.remote(token, "sub", "room.1", "room.2"))
	patterns := start(t, n.remote("", "sub", "--token-file", file(t, token+"\n"), "--pattern", "room.*"))
	channels.awaitLog("Subscribed")
	patterns.awaitLog("Subscribed")

	n.publish(http.StatusOK, token, "room.2", "{\n\"a\": 1\n}")
	for sub, event := range map[*process]string{
		channels: `{"type":"message","channel":"room.2","from":"alice","data":{"a":1}}`,
		patterns: `{"type":"pmessage","pattern":"room.*","channel":"room.2","from":"alice","data":{"a":1}}`,
	} {
		gatewaytest.Await(t, "a line", func() bool { return sub.stdout.String() != "" })
		if line := sub.stdout.String(); !gatewaytest.Matches(line, event) || strings.Count(line, "\n") != 1 {
			t.Errorf("got %q, want the line %s", line, event)
		}
	}
	fails(t, n.remote(token, "sub", "secret.1"), "forbidden", "secret.1")
	fails(t, n.remote("junk", "sub", "room.1"), "unauthorized", "malformed")

	channels.signal(os.Interrupt)
	channels.wantExit(0)
	n.signal(syscall.SIGTERM)
	patterns.wantExit(1)
	wantText(t, patterns.stderr.String(), "1012")
}

func TestCheckAndHealthBesideARunningGateway(t *testing.T) {
	n := serve(t)
	config := file(t, "listen: "+n.Addr+"\njwt-secret: "+secret)
	wantText(t, succeeds(t, sluice(t, "check", "--config", config)), "valid")
	want(t, "the output", succeeds(t, sluice(t, "health", "--config", config)), "ok\n")

	n.signal(syscall.SIGTERM)
	n.wantExit(0)
	fails(t, sluice(t, "health", "--config", config), "refused")
}
