//go:build unix

package redis

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/hub/engine"
	. "github.com/sluice/sluice/hub/internal/enginetest"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

// A clusterScenario is a scenario whose only seed is the owner of the slot.
type clusterScenario struct {
	*scenario
	options               Options
	owner, replica, other *redistest.Server
}

// newClusterScenario takes its prefix from the test, so that tests can follow each other on one Cluster.
func newClusterScenario(t *testing.T, cluster *redistest.Cluster) *clusterScenario {
	cluster.Settle()
	s := &clusterScenario{}
	s.owner, s.replica, s.other = cluster.Roles(ownInCluster)
	s.options = Options{URL: s.owner.URL, Prefix: t.Name() + ":"}
	s.scenario = newScenario(t, s.options)
	Eventually(t, "replicated", func() bool { return s.replica.CLI("KEYS", s.options.Prefix+"*stream:log.quiet") != "" }, true)
	return s
}

// recoverOn checks that both nodes have moved to a server, and that everything works there.
func (s *clusterScenario) recoverOn(server *redistest.Server) {
	for _, n := range s.nodes {
		Eventually(s, "the server", func() string { return connectionOf(n).address }, server.Addr)
	}
	s.options.URL = server.URL // the others may still name the old one
	s.recover(s.options)
	Equal(s, "a cursor from the old server", s.nodes[1].Replay("log.quiet", s.cursor), Lost)
	viewer := s.nodes[1].Follow("log.quiet", Latest)
	Eventually(s, "the value", func() string { return viewer.Values()["log.quiet"] }, "0")
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)

	t.Run("by hand", func(t *testing.T) {
		s := newClusterScenario(t, cluster)
		Equal(t, "failing over", s.replica.CLI("CLUSTER", "FAILOVER"), "OK")
		s.recoverOn(s.replica)
	})

	t.Run("the primary freezes", func(t *testing.T) {
		s := newClusterScenario(t, cluster)
		cluster.SetNodeTimeout(2 * time.Second)
		s.owner.Freeze()
		s.recoverOn(s.replica)

		// It now publishes what it was last sent, too late.
		gaps := len(s.readers[0].Events("gap"))
		s.owner.Thaw()
		Eventually(t, "another gap", func() bool { return len(s.readers[0].Events("gap")) > gaps }, true)
		Equal(t, "the log names the cause", s.log.Count("may have been lost") > 0, true)
		cluster.SetNodeTimeout(time.Minute)
	})

	t.Run("the primary is killed", func(t *testing.T) {
		s := newClusterScenario(t, cluster)
		cluster.SetNodeTimeout(2 * time.Second)
		s.owner.Kill()
		s.recoverOn(s.replica)
	})
}

func TestClusterMigration(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)

	t.Run("finished", func(t *testing.T) {
		s := newClusterScenario(t, cluster)
		leaver := track(t, s.nodes[0], "9")
		migration := cluster.Migrate(ownInCluster, s.owner, s.other)
		migration.Move("stream:")
		waitReady(t, false, s.nodes...)
		leaver.Close()
		meanwhile := engine.Revocation{User: "eve", At: 5}
		Equal(t, "revoking", s.nodes[0].Revoke(meanwhile), errDown)
		late := Start(t, engineFor(t, s.options), Rules)
		Equal(t, "a node that starts meanwhile", late.Ready(), errDown)
		migration.Finish()
		s.recoverOn(s.other)
		waitReady(t, true, late)
		Eventually(t, "the revocation", func() bool { return s.nodes[1].Knows(meanwhile) && late.Knows(meanwhile) }, true)
		Equal(t, "the log names the cause", s.log.Count("is migrating") > 0, true)
	})

	t.Run("webhook", func(t *testing.T) {
		owner, _, other := cluster.Roles(ownInCluster)
		start := engineFor(t, Options{URL: owner.URL, Prefix: "webhook:"})
		n := Start(t, func(r engine.Receiver) (engine.Engine, error) { return start(stuckBackend{r}) },
			engine.Retention{Rules: []engine.Rule{{Match: "online.*", Webhook: true}}})
		current, p := &n.Engine.Bus.(bus).current, n.Engine.Presence
		awaitOldest(t, &webhook{conn: current.Load()}, "gap")
		Equal(t, "tracking", p.Track("online.a", engine.Entry{ID: "1", User: "ann", State: []byte("1")})(), nil)
		migration := cluster.Migrate(ownInCluster, owner, other)
		migration.Move("webhook:members")
		waitReady(t, false, n)
		migration.Finish()
		waitReady(t, true, n)
		awaitOldest(t, &webhook{conn: current.Load()}, "gap", "joined", "gap")
		p.Untrack("online.a", "1")
		awaitOldest(t, &webhook{conn: current.Load()}, "gap", "joined", "gap", "left")
	})

	t.Run("abandoned", func(t *testing.T) {
		s := newClusterScenario(t, cluster)
		migration := cluster.Migrate(ownInCluster, s.owner, s.other)
		for _, kind := range []string{"stream:", "presence:", "revoked", "nodes"} {
			migration.Move(kind)
		}
		waitReady(t, false, s.nodes...)
		migration.Abandon()
		s.recover(s.options)
		Equal(t, "a cursor whose messages have moved away", s.nodes[1].Replay("log.quiet", s.cursor), Lost)
	})
}

func TestClusterFaultsElsewhere(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)

	t.Run("a link loses a PUBLISH", func(t *testing.T) {
		owner, _, other := cluster.Roles(ownInCluster)
		var log logtest.Buffer
		n := Start(t, engineFor(t, Options{URL: owner.URL, Prefix: prefix, Logger: log.Logger()}), Rules)
		reader := n.Connect()
		cursor := reader.Follow("log.a", Plain).Cursor
		n.Say("log.a", "kept")
		Equal(t, "at first", n.Replay("log.a", cursor), "kept")

		// Redis drops a link, with all that waits in it, once that exceeds the limit.
		Equal(t, "limiting", other.CLI("CONFIG", "SET", "cluster-link-sendbuf-limit", "1mb"), "OK")
		owner.Freeze()
		other.CLI("EVAL", "redis.call('PUBLISH', 'ballast', string.rep('x', 16e6)) redis.call('PUBLISH', ARGV[1], 'lost')", "0", prefix+"log.a")
		Eventually(t, "dropped", func() bool { return strings.Contains(other.CLI("CLUSTER", "INFO"), "buffer_limit_exceeded:0") }, false)
		owner.Thaw()
		Eventually(t, "a gap", func() bool { return len(reader.Events("gap")) > 0 }, true)
		reader.Expect("kept")
		Equal(t, "the replay", n.Replay("log.a", cursor), Lost)
		Equal(t, "the value is in doubt", strings.HasPrefix(opening(t, n, "log.a"), "kept, with a gap"), true)
		// On a busy machine, the freeze may outlast the connection.
		Equal(t, "the log names the cause", log.Count("may have been lost")+log.Count("no answer for") > 0, true)
	})

	t.Run("the Cluster is down", func(t *testing.T) {
		cluster.All("CONFIG", "SET", "cluster-allow-reads-when-down", "yes")
		s := newClusterScenario(t, cluster)
		slot := s.owner.CLI("CLUSTER", "KEYSLOT", ownInCluster)
		another := decimal(number(slot) + 1)
		Equal(t, "uncovering another slot", s.owner.CLI("CLUSTER", "DELSLOTS", another), "OK")
		waitReady(t, false, s.nodes...)
		Equal(t, "covering it", s.owner.CLI("CLUSTER", "ADDSLOTS", another), "OK")
		s.recover(s.options)
	})
}
