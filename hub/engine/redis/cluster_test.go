//go:build unix

package redis

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

// ownInCluster follows the prefix, as docs/cluster.md has it.
const ownInCluster = "__sluice__:1:{cluster}:"

// These tests share one Cluster, under the documented ACL.
func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	cluster.All(documentedACL(t)...)
	cluster.All("ACL", "SETUSER", "sluice", "~app:*:__sluice__:*")
	urlOf := func(s *redistest.Server) string { return "redis://sluice:PASSWORD@" + s.Addr }
	start := func(t *testing.T, seed *redistest.Server, prefix string, retention engine.Retention) *Node {
		return Start(t, engineFor(t, Options{URL: urlOf(seed), Prefix: prefix}), retention)
	}
	owner, _, other := cluster.Roles(ownInCluster)

	t.Run("a PUBLISH to any node is delivered and kept", func(t *testing.T) {
		n := start(t, other, "app:", Rules)
		byName, byPattern := n.Follow("log.a", Plain), n.Follow("log.*", Plain)
		for i, s := range cluster.Servers {
			s.CLI("PUBLISH", "app:log.a", decimal(i))
			byName.Expect(numbers(i + 1)...)
			byPattern.Expect(numbers(i + 1)...)
		}
		Equal(t, "the newest", opening(t, n, "log.a"), "5")
		Equal(t, "the stream", owner.CLI("XLEN", "app:"+ownInCluster+"stream:log.a"), "6")
	})

	t.Run("a PUBLISH to another node counts while there is no keeper", func(t *testing.T) {
		n := start(t, other, "app:count:", Rules)
		cursor := n.Cursor("log.a")
		n.Say("log.a", "1")
		n.Close()
		n = start(t, other, "app:count:", Rules)
		Equal(t, "after a quiet time", n.Replay("log.a", cursor), "1")
		n.Close()
		arrived := listen(t, owner, "app:count:log.a")
		other.CLI("PUBLISH", "app:count:log.a", "2")
		<-arrived
		n = start(t, other, "app:count:", Rules)
		Equal(t, "the replay", n.Replay("log.a", cursor), Lost)
		Equal(t, "the value", opening(t, n, "log.a"), "1, with a gap")
	})

	t.Run("a mark from another node is ignored", func(t *testing.T) {
		n := start(t, other, "app:mark:", Rules)
		reader := n.Follow("value.a", Plain)
		other.CLI("EVAL", "redis.call('PUBLISH', ARGV[1], 'mark 1 other:0') redis.call('PUBLISH', ARGV[2], 'after it')", "0",
			"app:mark:"+ownInCluster+everyNode, "app:mark:value.a")
		reader.Expect("after it")
		Equal(t, "the value", opening(t, n, "value.a"), "after it")
	})

	t.Run("braces in names", func(t *testing.T) {
		for _, prefix := range []string{"app:{a}:", "app:{b}{}:", "app:{:", "app:}:"} {
			n := start(t, other, prefix, Rules)
			for _, channel := range []string{"log.{x}", "log.{}", "log.}"} {
				cursor := n.Cursor(channel)
				n.Say(channel, "1")
				Equal(t, prefix+channel, n.Replay(channel, cursor), "1")
			}
		}
		refusedStart(t, Options{URL: urlOf(other), Prefix: "app:{}:"}, "the {} in redis-prefix")
	})

	t.Run("seeds", func(t *testing.T) {
		away := "redis://sluice:PASSWORD@127.0.0.1:" + redistest.FreePort(t) + "?addr=" + other.Addr
		Equal(t, "ready", Start(t, engineFor(t, Options{URL: away, Prefix: "app:"}), Rules).Ready(), nil)
		refusedStart(t, Options{URL: strings.Replace(away, "PASSWORD", "hunter2", 1)}, "WRONGPASS")
	})

	var deployments atomic.Int32
	t.Run("suite", func(t *testing.T) {
		Run(t, func(t *testing.T, retention engine.Retention) (a, b *Node) {
			i := int(deployments.Add(1))
			prefix := fmt.Sprintf("app:{%d}:", i) // spread over the primaries
			return start(t, cluster.Servers[i%6], prefix, retention), start(t, cluster.Servers[(i+1)%6], prefix, retention)
		})
	})
	for _, s := range cluster.Servers {
		if log := s.CLI("ACL", "LOG"); strings.Count(log, "reason\n") != strings.Count(log, "reason\nauth") {
			t.Errorf("the ACL refused:\n%s", log)
		}
	}
}

// formAlone makes a Cluster of one node.
func formAlone(t *testing.T, redis *redistest.Server) {
	redis.CLI("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	Eventually(t, "the Cluster works", func() bool { return strings.Contains(redis.CLI("CLUSTER", "INFO"), "cluster_state:ok") }, true)
}

func TestClusterOfOne(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "s")
	redis := redistest.StartClusterNode(t, "--unixsocket", socket)
	refusedStart(t, Options{URL: "unix://" + socket}, "a Unix socket cannot reach")
	want := "which has only database 0"
	if strings.Contains(redis.CLI("SELECT", "1"), "out of range") { // Valkey 9 can be given more
		want = "DB index is out of range"
	}
	refusedStart(t, Options{URL: redis.URL + "/1"}, want)

	var log logtest.Buffer
	redis.CLI("ACL", "SETUSER", "default", "-cluster|links")
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix, Logger: log.Logger()}), Rules)
	Equal(t, "before it has slots", n.Ready(), errDown)
	formAlone(t, redis)
	waitReady(t, true, n)
	n.Say("value.a", "1")
	Equal(t, "the value", opening(t, n, "value.a"), "1")
	Equal(t, "warnings", []int{log.Count("Cluster is down"), log.Count("refuses CLUSTER LINKS")}, []int{1, 1})
}

func TestClusterOverTLS(t *testing.T) {
	t.Parallel()
	certificate, key := selfSigned(t, "localhost")
	port := redistest.FreePort(t)
	redis := redistest.StartClusterNode(t, "--tls-port", port, "--tls-cluster", "yes", "--tls-auth-clients", "no",
		"--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate, "--cluster-announce-ip", "127.0.0.1")
	formAlone(t, redis)
	refusedStart(t, Options{URL: "rediss://127.0.0.1:" + port, CAFile: certificate}, "failed to verify certificate")
	for _, c := range []struct{ hostname, preferred, dialed string }{
		{"", "ip", "127.0.0.1"},
		{"", "hostname", "127.0.0.1"},
		{"", "unknown-endpoint", "localhost"},
		{"localhost", "ip", "localhost"},
		{"localhost", "hostname", "localhost"},
	} {
		Equal(t, "announcing", redis.CLI("CONFIG", "SET", "cluster-announce-hostname", c.hostname, "cluster-preferred-endpoint-type", c.preferred), "OK")
		n := Start(t, engineFor(t, Options{URL: "rediss://localhost:" + port, Prefix: prefix, CAFile: certificate}), Rules)
		Equal(t, fmt.Sprint(c, " is ready"), n.Ready(), nil)
		Equal(t, fmt.Sprint(c), connectionOf(n).address, c.dialed+":"+port)
		n.Close()
	}
}

func TestRedisWithoutPSUBSCRIBE(t *testing.T) {
	t.Parallel()
	var log logtest.Buffer
	redis := redistest.Start(t, "--rename-command", "PSUBSCRIBE", "", "--rename-command", "PUNSUBSCRIBE", "")
	n := Start(t, engineFor(t, Options{URL: redis.URL, Prefix: prefix, Logger: log.Logger()}), Rules)
	Equal(t, "warnings at the start", log.Count(`msg="Redis lacks PSUBSCRIBE, as ElastiCache Serverless does`), 1)
	_, err := n.Connect().Try(Name("chat.*"), Plain)
	checkRefusal(t, err, "unavailable: Redis lacks PSUBSCRIBE")
}
