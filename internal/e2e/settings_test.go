//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/gatewaytest"
)

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	config := file(t, "max-connections: 11\nmaxmemory-clients: 11mb\nclient-output-buffer-limit: 11mb 1mb 11\n")
	n := launch(t, withEnv(serveCommand(t, "--max-connections", "33"),
		"SLUICE_CONFIG="+config, "SLUICE_JWT_SECRET="+secret, "SLUICE_MAX_CONNECTIONS=22", "SLUICE_MAXMEMORY_CLIENTS=22mb"))

	metrics := n.metrics()
	want(t, "the setting that all three give", metrics["sluice_max_sessions"], 33)
	want(t, "the setting that a variable and the file give", metrics["sluice_max_held_bytes"], 22<<20)
	wantText(t, n.get(http.StatusOK, "/api/limits", gatewaytest.Admin()), "11mb 1mb 11")
}

func TestLists(t *testing.T) {
	const a, b, c = "https://a.example", "https://b.example", "https://c.example"
	lower := "allowed-origins: [" + c + "]"
	for name, given := range map[string]struct {
		flags, variables []string
		config           string
	}{
		"a repeated flag":      {[]string{"--allowed-origins", a, "--allowed-origins", b}, []string{"SLUICE_ALLOWED_ORIGINS=" + c}, lower},
		"commas in a variable": {nil, []string{"SLUICE_ALLOWED_ORIGINS=" + a + ", " + b}, lower},
		"a YAML list":          {nil, nil, "allowed-origins:\n  - " + a + "\n  - " + b},
	} {
		t.Run(name, func(t *testing.T) {
			command := serveCommand(t, append(given.flags, "--jwt-secret", secret, "--config", file(t, given.config))...)
			n := launch(t, withEnv(command, given.variables...))
			n.get(http.StatusOK, "/healthz", "", "Origin: "+a)
			n.get(http.StatusOK, "/healthz", "", "Origin: "+b)
			n.get(http.StatusForbidden, "/healthz", "", "Origin: "+c)
		})
	}
}

func TestSecretFiles(t *testing.T) {
	right, wrong := file(t, secret+"\n"), file(t, otherSecret)
	for name, given := range map[string]struct {
		flags, variables []string
		config           string
	}{
		"a flag, over a variable":       {[]string{"--jwt-secret-file", right}, []string{"SLUICE_JWT_SECRET=" + otherSecret}, ""},
		"a variable, over the file":     {nil, []string{"SLUICE_JWT_SECRET_FILE=" + right}, "jwt-secret: " + otherSecret},
		"a key of the file":             {nil, nil, "jwt-secret-file: " + right},
		"outranked by the secret":       {[]string{"--jwt-secret", secret}, []string{"SLUICE_JWT_SECRET_FILE=" + wrong}, ""},
		"as a Windows editor saves one": {[]string{"--jwt-secret-file", file(t, "\ufeff"+secret+"\r\n")}, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := launch(t, withEnv(serveCommand(t, append(given.flags, "--config", file(t, given.config))...), given.variables...))
			n.get(http.StatusOK, "/api/limits", adminSignedBy(secret))
			n.get(http.StatusUnauthorized, "/api/limits", adminSignedBy(otherSecret))
		})
	}
}

func TestWhatIsWrongStopsTheStartInOneLine(t *testing.T) {
	config := func(text string) []string { return []string{"--config", file(t, text)} }
	for name, bad := range map[string]struct{ flags, words []string }{
		"an unknown flag":         {[]string{"--hartbeat", "5s"}, []string{"--hartbeat"}},
		"an unknown key":          {config("drain: 1s\nhartbeat: 5s"), []string{"line 2", `"hartbeat"`}},
		"a key in capitals":       {config("Heartbeat: 5s"), []string{`"Heartbeat"`, "lower case"}},
		"an unknown inner key":    {config("grants:\n  users: {subscribes: [a]}"), []string{"line 2", `"subscribes"`}},
		"a key given twice":       {config("drain: 1s\ndrain: 2s"), []string{"line 2", `"drain"`}},
		"broken YAML":             {config("grants:\n\tusers: {}"), []string{"line 2"}},
		"a missing file":          {[]string{"--config", "absent.yaml"}, []string{"absent.yaml"}},
		"a bad time":              {config("heartbeat: soon"), []string{"heartbeat", "soon"}},
		"a time with no unit":     {config("drain: 20"), []string{"drain", "20"}},
		"a negative number":       {config("max-subscriptions: -1"), []string{"max-subscriptions", "negative"}},
		"a list for one value":    {config("drain: [1s, 2s]"), []string{"drain", "line 1"}},
		"a bare unit":             {[]string{"--maxmemory-clients", "mb"}, []string{"maxmemory-clients", `"mb"`}},
		"half a buffer limit":     {[]string{"--client-output-buffer-limit", "32mb"}, []string{"client-output-buffer-limit"}},
		"a port with no colon":    {[]string{"--metrics-listen", "9090"}, []string{"metrics-listen", "9090"}},
		"an origin with a path":   {[]string{"--allowed-origins", "https://a.example/app"}, []string{"allowed-origins", "/app"}},
		"a rule with no match":    {config("channels: [{keep: 1}]"), []string{"channels", "match"}},
		"a ttl in days":           {config("channels: [{match: a, keep: 1, ttl: 1d}]"), []string{"line 1", "ttl", "24h"}},
		"one value for a list":    {config("grants: {users: {subscribe: a}}"), []string{"line 1", "a list"}},
		"an unsafe placeholder":   {config(`grants: {users: {subscribe: ["user:{sub}*"]}}`), []string{"user:{sub}*", "wildcard"}},
		"a short secret":          {[]string{"--jwt-secret", "hunter2"}, []string{"jwt-secret", "32"}},
		"an empty secret file":    {[]string{"--jwt-secret-file", file(t, "\n")}, []string{"jwt-secret-file", "empty"}},
		"a UTF-16 secret file":    {[]string{"--jwt-secret-file", file(t, "\xff\xfek\x00e\x00y\x00")}, []string{"jwt-secret-file", "UTF-16"}},
		"a secret and its file":   {[]string{"--jwt-secret", secret, "--jwt-secret-file", file(t, secret)}, []string{"jwt-secret-file", "both"}},
		"a certificate alone":     {[]string{"--tls-cert", file(t, "")}, []string{"tls-key"}},
		"Redis with no namespace": {[]string{"--redis-url", "unix://:hunter2@" + t.TempDir() + "/redis"}, []string{"redis-prefix"}},
	} {
		t.Run(name, func(t *testing.T) {
			line := fails(t, withEnv(serveCommand(t, bad.flags...), "SLUICE_JWT_SECRET="+secret), bad.words...)
			check := withEnv(sluice(t, append([]string{"check"}, bad.flags...)...), "SLUICE_JWT_SECRET="+secret)
			want(t, "what check says", fails(t, check), line)
			if strings.Contains(line, "hunter2") || strings.Contains(line, secret) {
				t.Errorf("the error shows a secret: %s", line)
			}
		})
	}
	t.Run("a bad variable", func(t *testing.T) {
		fails(t, withEnv(serveCommand(t, "--dev"), "SLUICE_HEARTBEAT=soon"), "SLUICE_HEARTBEAT", "soon")
	})
	t.Run("no key", func(t *testing.T) {
		fails(t, serveCommand(t), "jwt-secret", "openssl rand", "--dev")
	})
	t.Run("a port that is taken", func(t *testing.T) {
		taken := serve(t).Addr
		fails(t, sluice(t, "serve", "--dev", "--listen", taken), "listen", taken, "in use")
	})
}

func TestDevIsForThisMachineOnly(t *testing.T) {
	for _, setting := range []string{"listen", "resp-listen", "metrics-listen"} {
		fails(t, sluice(t, "check", "--dev", "--"+setting, "0.0.0.0:0"), setting+":", "loopback")
	}
	fails(t, sluice(t, "serve", "--dev", "--listen", ":0"), "listen:", "loopback")

	n := launch(t, serveCommand(t, "--dev"))
	gatewaytest.Await(t, "the URLs to open", func() bool { return strings.Contains(n.stdout.String(), n.URL+"/console") })
	n.get(http.StatusOK, "/healthz", "", "Origin: http://localhost:5173")
	n.get(http.StatusForbidden, "/healthz", "", "Origin: https://a.example")
	n.get(http.StatusForbidden, "/dev/token?sub=alice", "", "Host: a.example")

	client := n.Dial()
	client.OK(`"type":"subscribe","channel":"news"`)
	n.publish(http.StatusOK, n.get(http.StatusOK, "/dev/token?sub=alice", ""), "news", "1")
	client.Expect(`{"type":"message","from":"alice","data":1}`)

	serve(t).get(http.StatusNotFound, "/dev/token?sub=alice", "")
}
