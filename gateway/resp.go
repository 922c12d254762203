package gateway

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/sluice/sluice/gateway/internal/resp"
)

// The pause after a failed accept doubles from the first of these to the second.
const (
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second
)

// ServeRESP serves the Redis protocol on the listener, which may be a TLS one, and closes it in the end.
// It returns nil when Shutdown is called, and otherwise the error that the listener failed with for good.
// Under Dev it refuses other machines, as the routes do.
func (g *Gateway) ServeRESP(listener net.Listener) error {
	defer listener.Close()
	stopWatching := context.AfterFunc(g.running, func() { listener.Close() })
	defer stopWatching()

	port := &resp.Port{Sessions: g.sessions, Pool: g.pool, Version: Version(), Log: g.settings.Load().Logger}
	for pause := time.Duration(0); ; {
		conn, err := listener.Accept()
		if err == nil {
			if pause = 0; g.accept(func() { g.adoptRESP(port, conn) }) != nil {
				conn.Close()
			}
			continue
		}
		if g.running.Err() != nil {
			return nil
		}
		var passing interface{ Temporary() bool }
		if !errors.As(err, &passing) || !passing.Temporary() {
			return err
		}
		pause = min(max(2*pause, minAcceptPause), maxAcceptPause)
		g.settings.Load().Logger.Warn("the Redis-protocol port cannot accept just now", "cause", err.Error())
		time.Sleep(pause)
	}
}

func (g *Gateway) adoptRESP(port *resp.Port, conn net.Conn) {
	if peer := conn.RemoteAddr(); g.settings.Load().Dev && peer.Network() != "unix" && !isLocal(peer.String()) {
		go resp.Deny(conn, "under --dev the gateway answers only this machine")
		return
	}
	port.Accept(conn)
}
