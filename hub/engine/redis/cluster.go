package redis

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// seedTimeout is what a node of the Cluster gets to say where the slot is, before the next is asked.
const seedTimeout = 2 * time.Second

// errCluster ends the attempt to connect that finds the server to be part of one.
var errCluster = errors.New("this is a Redis Cluster")

// A cluster finds the primary that owns the slot of Sluice's keys. It is used by one goroutine at a time.
//
// Every node attaches to that one server, as it would to a single Redis, since Redis orders messages and counts
// subscribers only within a server. The library's own Cluster client would spread the subscriptions, and follow ASK.
type cluster struct {
	target *target
	key    string            // any in the slot
	known  map[string]string // the id of each server in the last answer, by its address
}

// useCluster changes the names of Sluice's keys and channels, so it must come before the first connection that works.
func (n *node) useCluster() error {
	switch {
	case n.current.Load() != nil:
		return permanentError("Redis has become a Cluster, where Sluice's keys have other names: restart this node")
	case n.sentinels != nil:
		return permanentError("the Sentinels name a node of a Redis Cluster: name that node instead, without master_set")
	case n.target.network != "tcp":
		return permanentError("this is a Redis Cluster, whose other nodes a Unix socket cannot reach: use redis:// or rediss://")
	}
	if err := n.addHashTag(); err != nil {
		return err
	}
	n.cluster = &cluster{target: &n.target, key: n.absentKey()}
	return nil
}

// owner asks the servers in the URL and then those that it has heard of, until one answers that sees the Cluster as working.
// One that is cut off from the others soon does not.
func (cl *cluster) owner(ctx context.Context) (string, error) {
	seeds := cl.target.client.InitAddress
	others := slices.DeleteFunc(slices.Collect(maps.Keys(cl.known)), func(address string) bool { return slices.Contains(seeds, address) })
	var failures error
	for i, address := range slices.Concat(seeds, others) {
		owner, servers, err := cl.ask(ctx, address)
		if err == nil && i >= len(seeds) && !cl.knowsAnyOf(servers) {
			err = errors.New("it now belongs to another Cluster")
		}
		if err == nil {
			cl.known = servers
			return owner, nil
		}
		failures = errors.Join(failures, fmt.Errorf("%s: %w", address, err))
	}
	return "", failures
}

func (cl *cluster) knowsAnyOf(servers map[string]string) bool {
	ids := slices.Collect(maps.Values(servers))
	return slices.ContainsFunc(slices.Collect(maps.Values(cl.known)), func(id string) bool { return slices.Contains(ids, id) })
}

// ask returns the slot's owner as one server sees it, and the ids of the servers that it knows, by their addresses.
func (cl *cluster) ask(ctx context.Context, address string) (owner string, servers map[string]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, seedTimeout)
	defer cancel()
	option := cl.target.client
	option.SelectDB, option.Dialer.Timeout, option.ReadBufferEachConn, option.WriteBufferEachConn = 0, seedTimeout, 4<<10, 4<<10
	client, err := newClient(option, address, func(context.Context) (net.Conn, error) { return cl.dial(ctx, address) })
	if err != nil {
		return "", nil, err
	}
	defer client.Close()
	replies := client.DoMulti(ctx, client.B().ClusterInfo().Build(), client.B().ClusterKeyslot().Key(cl.key).Build(), client.B().ClusterSlots().Build())
	state, stateErr := replies[0].ToString()
	slot, slotErr := replies[1].AsInt64()
	ranges, rangesErr := replies[2].ToArray()
	switch err := cmp.Or(stateErr, slotErr, rangesErr); {
	case err != nil && strings.Contains(err.Error(), "cluster support disabled"):
		return "", nil, permanentError("this is no Redis Cluster, and addr names further nodes of one or, with master_set, further Sentinels")
	case err != nil:
		return "", nil, err
	case !strings.Contains(state, "cluster_state:ok"):
		return "", nil, errors.New(conditions[codeClusterDown])
	}
	servers = map[string]string{}
	for _, entry := range ranges {
		fields, _ := entry.ToArray() // the first slot, the last, the primary, and its replicas
		for i := 2; i < len(fields); i++ {
			first, _ := fields[0].AsInt64()
			last, _ := fields[1].AsInt64()
			server, id := cl.readServer(&fields[i], address)
			if servers[server] = id; i == 2 && first <= slot && slot <= last {
				owner = server
			}
		}
	}
	if owner == "" {
		return "", nil, fmt.Errorf("no primary has slot %d, which holds Sluice's keys", slot)
	}
	return owner, servers, nil
}

// readServer reads an endpoint, a port, an id and, from Redis 7 on, further names.
func (cl *cluster) readServer(server *rueidis.RedisMessage, asked string) (address, id string) {
	var fields [4]rueidis.RedisMessage
	given, _ := server.ToArray()
	copy(fields[:], given)
	host, _ := fields[0].ToString()
	port, _ := fields[1].AsInt64()
	id, _ = fields[2].ToString()
	names, _ := fields[3].AsStrMap()
	switch {
	case host == "": // it is reached as the server that was asked is
		host, _, _ = net.SplitHostPort(asked)
	case host == "?": // it should announce a host name, and has none
		host = names["ip"]
	case cl.target.client.TLSConfig != nil: // certificates seldom cover addresses
		host = cmp.Or(names["hostname"], host)
	}
	return net.JoinHostPort(host, decimal(port)), id
}

// dial also accepts a certificate for the host in the URL, which is all that some hosted Clusters have for their nodes.
func (cl *cluster) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := cl.target.dial(ctx, address)
	if !errors.As(err, new(x509.HostnameError)) {
		return conn, err
	}
	named := *cl.target
	named.client.TLSConfig = named.client.TLSConfig.Clone()
	named.client.TLSConfig.ServerName, _, _ = net.SplitHostPort(named.client.InitAddress[0])
	return named.dial(ctx, address)
}

// checkOwner fails unless the server has the whole slot. It writes, since a Cluster that is down may still serve reads.
func (c *connection) checkOwner() error {
	if err := c.do("UNLINK", c.absentKey()).Error(); lostSlot(err) {
		return explainSlot(err)
	}
	return nil // any other error is for those who need to write
}

// explainSlot puts the meaning before one of the errors of lostSlot.
func explainSlot(err error) error { return fmt.Errorf("%s: %w", conditions[codeOf(err)], err) }
