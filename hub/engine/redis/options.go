package redis

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// Options say which Redis to use, and how much of it. Prefix or Channels must be set.
type Options struct {
	// URL is redis://, rediss:// or unix://. With ?master_set=NAME it names a Sentinel, and &addr=HOST:PORT further ones.
	// Without master_set it may name any node of a Redis Cluster, and addr further ones.
	URL string

	// Prefix is put before every channel and key in Redis.
	Prefix string

	// Channels, if any, are globs of the only channels that may be used. They are written without Prefix.
	Channels []string

	// SentinelPassword is the Sentinels' own. The one in URL is the primary's.
	SentinelPassword string

	// CAFile holds the PEM certificates that rediss:// trusts instead of the system's.
	CAFile string

	// CertFile and KeyFile hold, in PEM, the client certificate that rediss:// presents.
	CertFile, KeyFile string

	// Logger gets a line for each loss and recovery. Nil means slog.Default.
	Logger *slog.Logger
}

// urlParameters leaves out those of the client library that would undo the engine's promises.
var urlParameters = []string{"addr", "client_name", "db", "master_set", "skip_verify"}

// New checks the options, without using the network, and returns what hub.Options.Engine takes.
//
// Starting the engine fails if Redis answers and cannot be used, as with a wrong password.
// If Redis does not answer, the engine starts, is not Ready, and keeps trying.
func New(options Options) (engine.Start, error) {
	target, err := parseTarget(options)
	if err != nil {
		return nil, err
	}
	names, err := newNamespace(options.Prefix, options.Channels)
	if err != nil {
		return nil, err
	}
	return func(receiver engine.Receiver) (engine.Engine, error) {
		return start(target, names, cmp.Or(options.Logger, slog.Default()), receiver)
	}, nil
}

// A target is where Redis is, and how to log in.
type target struct {
	network           string
	client            rueidis.ClientOption
	certFile, keyFile string
}

// parseTarget quotes no part of the URL, since a password that lacks its escapes may end up in any.
func parseTarget(options Options) (target, error) {
	text := strings.TrimSpace(options.URL)
	client, err := rueidis.ParseURL(text)
	parsed, _ := url.Parse(text)
	if err != nil || parsed.Opaque != "" || strings.Contains(text, "#") {
		return target{}, errors.New("redis-url: write redis://[USER:PASSWORD@]HOST[:PORT][/DB], the same with rediss://, or unix:///PATH, " +
			"and percent-encode any of / ? # % in the password")
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	known := err == nil
	for key := range query {
		known = known && slices.Contains(urlParameters, key)
	}
	t := target{network: "tcp", client: client, certFile: options.CertFile, keyFile: options.KeyFile}
	if parsed.Scheme == "unix" {
		t.network = "unix"
	}
	t.client.ClientName = cmp.Or(client.ClientName, "sluice")
	t.client.Sentinel.Password = options.SentinelPassword
	switch sentinel := client.Sentinel.MasterSet != ""; {
	case !known:
		return target{}, fmt.Errorf("redis-url: the only parameters are %s", strings.Join(urlParameters, ", "))
	case !sentinel && options.SentinelPassword != "":
		return target{}, errors.New("redis-sentinel-password: redis-url names no Sentinel; add ?master_set=NAME to it")
	case client.TLSConfig == nil && options.CAFile != "":
		return target{}, errors.New("redis-ca-file: redis-url does not use TLS; begin it with rediss://")
	case (t.certFile == "") != (t.keyFile == ""):
		return target{}, errors.New("redis-cert-file and redis-key-file: set both, or neither")
	case client.TLSConfig == nil && t.certFile != "":
		return target{}, errors.New("redis-cert-file: redis-url does not use TLS; begin it with rediss://")
	case client.TLSConfig != nil:
		client.TLSConfig.ServerName = "" // each server is checked against the address that was dialed
		if client.TLSConfig.RootCAs, err = readCertificates(options.CAFile); err == nil {
			_, err = t.clientCertificate()
		}
	}
	return t, err
}
