//go:build unix

package redistest

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A Cluster is a Redis Cluster of three primaries, each with a replica.
type Cluster struct {
	Servers []*Server

	t   testing.TB
	ids map[*Server]string
}

// StartClusterNode runs a server that is in cluster mode, and has no slots and no peers.
func StartClusterNode(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	return start(t, "save \"\"\nrepl-diskless-sync-delay 0\ncluster-enabled yes\ncluster-port "+anyPort+"\n"+
		"cluster-replica-validity-factor 0\ncluster-allow-replica-migration no\n", extraArgs)
}

// StartCluster returns once every node knows every other's role. None is then taken for failed within a minute; see SetNodeTimeout.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{t: t, ids: map[*Server]string{}}
	for i := range 6 {
		s := StartClusterNode(t, "--cluster-node-timeout", "3000") // news travels within half of it
		c.ids[s] = s.CLI("CLUSTER", "MYID")
		s.must("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		if i < 3 {
			s.must("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*16384/3), strconv.Itoa((i+1)*16384/3-1))
		}
		host, port, _ := net.SplitHostPort(s.Addr)
		busPort := strings.Fields(s.CLI("CONFIG", "GET", "cluster-port"))[1]
		for _, other := range c.Servers {
			other.must("CLUSTER", "MEET", host, port, busPort)
		}
		c.Servers = append(c.Servers, s)
	}
	for i, s := range c.Servers[3:] {
		until(t, s, func() bool { return s.CLI("CLUSTER", "REPLICATE", c.ids[c.Servers[i]]) == "OK" })
	}
	c.Settle()
	c.SetNodeTimeout(time.Minute)
	return c
}

// Settle waits until all six are linked, agree that the Cluster works, and have their replicas in step.
func (c *Cluster) Settle() {
	c.t.Helper()
	for _, s := range c.Servers {
		until(c.t, s, func() bool {
			nodes := s.CLI("CLUSTER", "NODES")
			return strings.Count(nodes, "slave ") == 3 && strings.Count(nodes, "master ") == 3 &&
				strings.Count(s.CLI("CLUSTER", "LINKS"), "direction") == 10 &&
				strings.Contains(s.CLI("CLUSTER", "INFO"), "cluster_state:ok") &&
				!strings.Contains(s.CLI("INFO", "replication"), "master_link_status:down")
		})
	}
}

// SetNodeTimeout says after how long a silent node is taken for failed.
func (c *Cluster) SetNodeTimeout(timeout time.Duration) {
	c.t.Helper()
	c.All("CONFIG", "SET", "cluster-node-timeout", strconv.FormatInt(timeout.Milliseconds(), 10))
}

// All runs a command, which must answer OK, on every server that is running.
func (c *Cluster) All(args ...string) {
	c.t.Helper()
	for _, s := range c.Servers {
		if s.process != nil {
			s.must(args...)
		}
	}
}

// Roles returns the primary that has a key's slot, its replica, and another primary.
func (c *Cluster) Roles(key string) (owner, replica, other *Server) {
	c.t.Helper()
	until(c.t, c.Servers[0], func() bool {
		owner, replica, other = nil, nil, nil
		for _, s := range c.Servers {
			if _, err := strconv.Atoi(s.CLI("EXISTS", key)); err == nil {
				owner = s
			} else if strings.HasPrefix(s.CLI("ROLE"), "master") {
				other = s
			}
		}
		for _, s := range c.Servers {
			if role := strings.Fields(s.CLI("ROLE")); owner != nil && role[0] == "slave" && net.JoinHostPort(role[1], role[2]) == owner.Addr {
				replica = s
			}
		}
		return replica != nil && other != nil
	})
	return owner, replica, other
}

// A Migration moves one slot key by key, as redis-cli --cluster reshard does.
type Migration struct {
	cluster  *Cluster
	slot     string
	from, to *Server
}

// Migrate opens the migration of a key's slot, and moves no key yet.
func (c *Cluster) Migrate(key string, from, to *Server) *Migration {
	c.t.Helper()
	m := &Migration{c, from.CLI("CLUSTER", "KEYSLOT", key), from, to}
	to.must("CLUSTER", "SETSLOT", m.slot, "IMPORTING", c.ids[from])
	from.must("CLUSTER", "SETSLOT", m.slot, "MIGRATING", c.ids[to])
	return m
}

// Move moves those of the slot's keys that have a text in their names.
func (m *Migration) Move(text string) {
	m.cluster.t.Helper()
	keys := strings.Fields(m.from.CLI("CLUSTER", "GETKEYSINSLOT", m.slot, "100000"))
	if keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.Contains(key, text) }); len(keys) == 0 {
		m.cluster.t.Fatalf("no key is left with %q in its name", text)
	}
	host, port, _ := net.SplitHostPort(m.to.Addr)
	m.from.must(append([]string{"MIGRATE", host, port, "", "0", "10000", "REPLACE", "KEYS"}, keys...)...)
}

// Finish moves the remaining keys, and hands the slot over.
func (m *Migration) Finish() {
	m.cluster.t.Helper()
	m.Move("")
	m.to.must("CLUSTER", "SETSLOT", m.slot, "NODE", m.cluster.ids[m.to])
	m.from.must("CLUSTER", "SETSLOT", m.slot, "NODE", m.cluster.ids[m.to])
}

// Abandon leaves the slot where it was, without the keys that have moved.
func (m *Migration) Abandon() {
	m.cluster.t.Helper()
	m.to.must("CLUSTER", "SETSLOT", m.slot, "STABLE")
	m.from.must("CLUSTER", "SETSLOT", m.slot, "STABLE")
}

func (s *Server) must(args ...string) {
	s.t.Helper()
	if answer := s.CLI(args...); answer != "OK" {
		s.t.Fatalf("%q at %s: %s", args, s.Addr, answer)
	}
}
