package redis

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

// Each socket is pinged all the time, so one that brings no byte for a while is dead. Going by
// bytes, and not by how long a reply takes, tells a silent Redis from a busy one or from a backlog on this node.
const (
	pingEvery   = 500 * time.Millisecond
	readTimeout = 4 * time.Second
)

// newClient connects a client that has one ordered pipeline, and neither retries, pings nor caches by itself.
func newClient(option rueidis.ClientOption, address string, dial func(context.Context) (net.Conn, error)) (rueidis.Client, error) {
	option.InitAddress, option.Sentinel = []string{address}, rueidis.SentinelOption{}
	option.DialCtxFn = func(ctx context.Context, _ string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) { return dial(ctx) }
	option.ForceSingleClient, option.AlwaysPipelining, option.DisableRetry, option.DisableCache = true, true, true, true
	option.PipelineMultiplex, option.BlockingPipeline = -1, -1
	option.Dialer = net.Dialer{Timeout: cmp.Or(option.Dialer.Timeout, readTimeout), KeepAlive: -1}
	option.ClientSetInfo = rueidis.DisableClientSetInfo
	return rueidis.NewClient(option)
}

func (t *target) dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: readTimeout}
	if t.client.TLSConfig != nil {
		return t.dialTLS(ctx, dialer, address)
	}
	return dialer.DialContext(ctx, t.network, address)
}

// locate finds out which server to use.
func (c *connection) locate() (err error) {
	switch addresses := c.target.client.InitAddress; {
	case c.sentinels != nil:
		c.address, c.configEpoch, err = c.sentinels.primary(c.alive)
	case c.cluster != nil:
		c.address, err = c.cluster.owner(c.alive)
	case len(addresses) > 1:
		err = errCluster
	default:
		c.address = addresses[0]
	}
	return err
}

// explainLogin names the setting behind a refused handshake.
func explainLogin(err error) error {
	switch {
	case codeOf(err) == "NOAUTH":
		return permanentError("Redis needs a password: write it as in redis://:PASSWORD@HOST")
	case codeOf(err) != "" && strings.Contains(err.Error(), "SELECT is not allowed in cluster mode"):
		return permanentError("this is a Redis Cluster, which has only database 0: leave the number out")
	}
	return err
}

// dial opens the sockets, and checks that the server is a primary.
func (c *connection) dial() (err error) {
	if err := c.locate(); err != nil {
		return explainLogin(err)
	}
	dial := c.target.dial
	if c.cluster != nil {
		dial = c.cluster.dial
	}
	var dialed atomic.Int32
	c.commands, err = newClient(c.target.client, c.address, func(context.Context) (net.Conn, error) {
		// The library would replace a broken socket quietly, perhaps with one to another server.
		ordinal := dialed.Add(1)
		if ordinal > 3 {
			return nil, c.fail(errors.New("a connection broke"))
		}
		conn, err := dial(c.alive, c.address)
		if err != nil {
			return nil, err
		}
		c.peer = conn.RemoteAddr().String()
		context.AfterFunc(c.alive, func() { conn.Close() })
		if ordinal == 2 {
			return &subscriberConn{Conn: conn, reader: bufio.NewReaderSize(&monitoredConn{conn, c}, 64<<10)}, nil
		}
		return &monitoredConn{conn, c}, nil
	})
	if err == nil {
		err = c.checkRole()
	}
	if err != nil {
		return explainLogin(err)
	}
	c.subscriber, _ = c.commands.Dedicate() // these are closed with the client, never given back
	c.subscriber.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: c.onMessage, OnSubscription: c.onSubscription})
	c.leases, _ = c.commands.Dedicate()

	c.every(pingEvery, c.checkRole)
	c.every(pingEvery, c.ping)
	c.every(heartbeatEvery, c.extendLease)
	if c.sentinels != nil {
		c.every(pingEvery, c.checkPrimary)
	}
	return nil
}

// checkRole matters after the start too: a demoted primary still takes PUBLISH, and tells no one else.
func (c *connection) checkRole() error {
	hello, err := c.do("HELLO", "3").AsMap()
	if err != nil {
		return err
	}
	mode, role := hello["mode"], hello["role"]
	switch mode, _ := mode.ToString(); mode {
	case "cluster":
		if c.cluster == nil {
			return errCluster
		}
	case "sentinel":
		return permanentError("this is a Sentinel: add ?master_set=NAME")
	}
	if role, _ := role.ToString(); role != "master" {
		return errDemoted
	}
	if c.cluster != nil {
		return c.checkOwner()
	}
	return nil
}

var errDemoted = errors.New("the server is a replica")

// info returns the fields of a section of INFO.
func (c *connection) info(section string) (map[string]string, error) {
	text, err := c.leases.Do(context.Background(), c.command("INFO", section)).ToString()
	if err != nil {
		return nil, fmt.Errorf("INFO: %w", err)
	}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		field, value, _ := strings.Cut(line, ":")
		fields[field] = strings.TrimSpace(value)
	}
	return fields, nil
}

// A monitoredConn ends the connection when it breaks or goes silent.
type monitoredConn struct {
	net.Conn
	owner *connection
}

func (c *monitoredConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(readTimeout)) // on a closed connection, Read fails too
	n, err := c.Conn.Read(p)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		_ = c.owner.fail(fmt.Errorf("no answer for %v", readTimeout))
	case err != nil:
		_ = c.owner.fail(fmt.Errorf("the connection ended: %w", err))
	}
	return n, err
}
