package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/sluice/sluice/gateway"
)

const defaultListen = "127.0.0.1:8080"

// Settings are the gateway's options, and those of the process around it.
type Settings struct {
	ConfigFile      `embed:""`
	Listen          string     `help:"The address for WebSockets and HTTP."`
	TLSCert         string     `name:"tls-cert" placeholder:"PATH" help:"A PEM certificate chain, which turns on TLS for listen and resp-listen."`
	TLSKey          string     `name:"tls-key" placeholder:"PATH" help:"The certificate's PEM key."`
	RespListen      string     `placeholder:"ADDRESS" help:"The address for the Redis-protocol port."`
	MetricsListen   string     `placeholder:"ADDRESS" help:"The address for /metrics without a token, and for /debug/pprof. Keep it private."`
	LogLevel        slog.Level `default:"info" help:"debug, info, warn or error."`
	LogFormat       string     `default:"text" enum:"text,json" help:"text or json."`
	gateway.Options `embed:""`
}

var logLevel slog.LevelVar

func (s *Settings) logger() *slog.Logger {
	logLevel.Set(s.LogLevel)
	options := &slog.HandlerOptions{Level: &logLevel}
	if s.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func (s *Settings) options(log *slog.Logger) gateway.Options {
	options := s.Options
	options.Grants, options.Channels, options.Logger = s.file.Grants, s.file.Channels, log
	options.DemoMetrics = new(machineMeter).read
	return options
}

// addresses are by setting. One that is off is "".
func (s *Settings) addresses() map[string]string {
	return map[string]string{"listen": s.Listen, "resp-listen": s.RespListen, "metrics-listen": s.MetricsListen}
}

// load checks the process's own settings, and returns its certificate, or nil without TLS.
func (s *Settings) load(files files) (*tls.Certificate, error) {
	for setting, address := range s.addresses() {
		if address == "" && setting != "listen" {
			continue
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("%s: %q is not a host and a port, as in 127.0.0.1:8080 or :8080", setting, address)
		}
		resolved, err := net.ResolveTCPAddr("tcp", address)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", setting, err)
		}
		if s.Dev && !resolved.IP.IsLoopback() {
			return nil, fmt.Errorf("%s: --dev lets anyone do anything, so it listens on loopback only, and %q is not", setting, address)
		}
	}
	for _, key := range s.JWTPublicKeys {
		_, _ = files.read(key) // if it is a path, so that a reload checks that file too; the gateway reports any error
	}
	if s.TLSCert == "" && s.TLSKey == "" {
		return nil, nil
	}
	if s.TLSCert == "" || s.TLSKey == "" {
		return nil, errors.New("tls-cert and tls-key go together")
	}
	chain, chainErr := files.read(s.TLSCert)
	key, keyErr := files.read(s.TLSKey)
	certificate, err := tls.X509KeyPair(chain, key)
	if err := cmp.Or(chainErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("tls-cert and tls-key: %w", err)
	}
	// X509KeyPair passes over what it cannot read, and clients would then get an incomplete chain.
	if len(certificate.Certificate) < bytes.Count(chain, []byte("-----BEGIN CERTIFICATE")) {
		return nil, errors.New("tls-cert: a certificate of the chain is damaged or cut short")
	}
	return &certificate, nil
}
