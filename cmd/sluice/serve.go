package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/gateway"
)

type serveCommand struct {
	Settings `embed:""`
}

func (serveCommand) Help() string {
	return `Each flag is also an environment variable, and a key in the file given by --config, in that order of precedence.
A limit of 0 is off. SIGHUP reloads the settings. SIGTERM closes the sessions over the drain time.

Examples:

    sluice serve --dev
    SLUICE_JWT_SECRET=$(openssl rand -hex 32) sluice serve --listen :8080 --allowed-origins https://example.com`
}

// A node is a gateway that is being served.
type node struct {
	// These are as at the last reload, and owned by the goroutine that reloads.
	settings *Settings
	files    files

	gateway     *gateway.Gateway
	log         *slog.Logger
	certificate atomic.Pointer[tls.Certificate]
	draining    atomic.Bool
	servers     []*http.Server
	ended       chan error // gets a listener's failure, or nil after the drain
}

func (c *serveCommand) Run(ctx *kong.Context, files files) error {
	// A full channel drops signals, so each kind has its own.
	stops, hangUps := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	signal.Notify(hangUps, syscall.SIGHUP)

	n := &node{settings: &c.Settings, files: files, log: c.logger(), ended: make(chan error, 4)}
	if err := n.settings.checkVariables(ctx.Model, n.log); err != nil {
		return err
	}
	certificate, err := c.load(files)
	if err != nil {
		return err
	}
	n.certificate.Store(certificate)
	if n.gateway, err = gateway.New(c.options(n.log)); err != nil {
		return err
	}
	if err := n.listen(); err != nil {
		return err
	}
	go releaseIdleMemory()
	paceCollector()
	go n.reloadOn(hangUps)

	for {
		select {
		case err := <-n.ended:
			return err
		case <-stops:
		}
		if n.draining.Swap(true) {
			n.log.Warn("stopping at once, at a second signal")
			return nil
		}
		go n.drain()
	}
}

func (n *node) listen() error {
	s := n.settings
	listeners := map[string]net.Listener{}
	fields := []any{"version", gateway.Version()}
	for _, setting := range slices.Sorted(maps.Keys(s.addresses())) {
		address := s.addresses()[setting]
		if address == "" {
			continue
		}
		var config net.ListenConfig
		config.SetMultipathTCP(false)
		if setting == "listen" {
			config.KeepAlive = -1 // the heartbeat does that, and it costs each connection four system calls
		}
		listener, err := config.Listen(context.Background(), "tcp", address)
		if err != nil {
			return fmt.Errorf("%s: %w", setting, err)
		}
		fields, listeners[setting] = append(fields, setting, listener.Addr().String()), listener
	}

	var secure *tls.Config
	if s.TLSCert != "" {
		secure = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return n.certificate.Load(), nil }}
	}
	for setting, listener := range listeners {
		serve := n.gateway.ServeRESP
		switch {
		case setting == "listen":
			serve = n.addServer(n.gateway, secure)
		case setting == "metrics-listen":
			serve = n.addServer(diagnostics(n.gateway), nil)
		case secure != nil:
			listener = gateway.TLSListener(listener, secure)
		}
		go func() {
			if err := serve(listener); err != nil && !errors.Is(err, http.ErrServerClosed) {
				n.ended <- fmt.Errorf("%s: %w", setting, err)
			}
		}()
	}
	n.log.Info("listening", fields...)
	if s.Dev {
		printDevBanner(listeners["listen"].Addr(), s.TLSCert != "")
	}
	return nil
}

func (n *node) addServer(handler http.Handler, secure *tls.Config) (serve func(net.Listener) error) {
	server := newServer(handler, n.settings.AuthTimeout, n.log)
	server.TLSConfig, n.servers = secure, append(n.servers, server)
	return func(listener net.Listener) error { return n.gateway.Serve(server, listener) }
}

func printDevBanner(address net.Addr, secure bool) {
	base := "://" + address.String()
	if secure {
		base = "s" + base
	}
	fmt.Printf(`
Sluice is running in development mode: clients on this machine need no token.

  Console     http%[1]s/console
  Chat        http%[1]s/demos/chat
  Dashboard   http%[1]s/demos/dashboard
  WebSocket   ws%[1]s/ws
  Publish     curl http%[1]s/api/publish -d '{"channel":"news","data":"hello"}'

`, base)
}

func (n *node) drain() {
	n.log.Info("draining", "connections", n.gateway.Connections())
	n.gateway.Shutdown(context.Background())

	// Requests that are under way get a moment to be answered.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, server := range n.servers {
		_ = server.Shutdown(ctx)
	}
	n.log.Info("stopped")
	n.ended <- nil
}
