//go:build unix

package redistest

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

// patient is milliseconds that no pause of a busy machine reaches.
const patient = "60000"

// A Group is a primary, its replica, and one Sentinel that promotes the replica in Failover and Outage.
type Group struct {
	Primary, Replica, Sentinel *Server
	URL                        string // of the Sentinel, with the group's name

	login []string // redis-cli's arguments for the Sentinel
}

// StartGroup returns once the Sentinel is able to fail over. The passwords, which are
// the data servers' and the Sentinel's own, may be empty; URL has the first.
func StartGroup(t testing.TB, password, sentinelPassword string) *Group {
	t.Helper()
	g := &Group{Primary: Start(t, "--requirepass", password, "--masterauth", password)}
	host, port, _ := net.SplitHostPort(g.Primary.Addr)
	g.Replica = Start(t, "--requirepass", password, "--masterauth", password, "--replicaof", host, port)
	waitFor(t, g.Replica, "Finished with success")

	config := fmt.Sprintf("sentinel monitor main %s %s 1\nsentinel down-after-milliseconds main %s\nsentinel failover-timeout main 10000\n", host, port, patient)
	user := ""
	if password != "" {
		config += fmt.Sprintf("sentinel auth-pass main %q\n", password)
		user = ":" + password + "@"
	}
	if sentinelPassword != "" {
		config += fmt.Sprintf("requirepass %q\n", sentinelPassword)
		g.login = []string{"-a", sentinelPassword}
	}
	g.Sentinel = start(t, config, []string{"--sentinel"})
	g.tell("DEBUG", "tilt-trigger", patient) // or else a pause of two seconds keeps it from acting for thirty
	g.URL = "redis://" + user + g.Sentinel.Addr + "?master_set=main"
	until(t, g.Sentinel, func() bool {
		return strings.Contains(g.ask("REPLICAS", "main"), "master-link-status\nok")
	})
	return g
}

// StartSentinel runs a Sentinel that names a primary as that of the group "main", and knows no password.
// The extra arguments are its own.
func StartSentinel(t testing.TB, primary string, extraArgs ...string) *Server {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary)
	return start(t, fmt.Sprintf("sentinel monitor main %s %s 2\n", host, port), append([]string{"--sentinel"}, extraArgs...))
}

// Failover has the Sentinel promote the replica while the primary still runs, and returns once it has.
func (g *Group) Failover() {
	g.Sentinel.t.Helper()
	until(g.Sentinel.t, g.Sentinel, func() bool { return g.ask("FAILOVER", "main") == "OK" })
	waitFor(g.Sentinel.t, g.Sentinel, "+switch-master")
}

// Outage does something to the primary, such as (*Server).Kill, and returns once the Sentinel has replaced it.
// Only meanwhile is the Sentinel quick to take a server for failed.
func (g *Group) Outage(fail func(primary *Server)) {
	g.Sentinel.t.Helper()
	fail(g.Primary)
	g.tell("SET", "main", "down-after-milliseconds", "2000")
	waitFor(g.Sentinel.t, g.Sentinel, "+switch-master")
	g.tell("SET", "main", "down-after-milliseconds", patient)
}

func (g *Group) tell(args ...string) {
	g.Sentinel.t.Helper()
	g.Sentinel.must(slices.Concat(g.login, []string{"SENTINEL"}, args)...)
}

func (g *Group) ask(args ...string) string {
	return g.Sentinel.CLI(slices.Concat(g.login, []string{"SENTINEL"}, args)...)
}

func waitFor(t testing.TB, s *Server, logged string) {
	t.Helper()
	until(t, s, func() bool { return strings.Contains(string(s.log()), logged) })
}

func until(t testing.TB, s *Server, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s:\n%s", s.Addr, s.log())
		}
	}
}
