package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway/internal/hooks"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
	"github.com/sluice/sluice/hub/engine/redis"
	"github.com/sluice/sluice/hub/engine/statedir"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/descriptors"
)

// settings are Options that have been checked, in the forms that the gateway's parts take.
type settings struct {
	Options
	auth      auth.Options
	limits    queue.Limits
	retention engine.Retention
	session   session.Limits
	origins   origins
	clientIP  echo.IPExtractor // nil where no proxy is trusted
	proxies   []*net.IPNet
	engine    engine.Start
	hooks     hooks.Functions
}

// Check reports the first thing that is wrong with the settings. Of the network it asks only jwks-url, and does not wait for it.
func (o Options) Check() error {
	s, err := o.resolve(newDevSecret(), nil)
	if err != nil {
		return err
	}
	s.auth.Logger = slog.New(slog.DiscardHandler)
	verifier, err := auth.NewVerifier(s.auth)
	if err == nil {
		verifier.Close()
	}
	return err
}

func (o Options) resolve(devSecret string, hookClient *http.Client) (*settings, error) {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Dev {
		o.JWTSecret = cmp.Or(o.JWTSecret, devSecret)
		o.Channels = append(slices.Clip(o.Channels), demoRule)
	}
	if o.Dev || o.RedisURL != "" {
		o.StateDir = ""
	}
	if o.RedisURL != "" && o.MaxKeptMemory == Defaults().MaxKeptMemory { // it is Redis's memory, and not this process's
		o.MaxKeptMemory = usualKeptMemory
	}
	s := &settings{Options: o}
	s.limits = queue.Limits{Buffer: o.ClientOutputBufferLimit, MaxMemory: o.MaxmemoryClients, MaxPayload: o.MaxMessageSize}
	s.session = session.Limits{
		MaxConnections: min(cmp.Or(o.MaxConnections, maxConnections()), maxConnections()), MaxSubscriptions: o.MaxSubscriptions,
		MaxUserConnections: o.MaxUserConnections, MaxUserPatterns: o.MaxUserPatterns,
		CommandRate: o.ClientRateLimit, ByteRate: int(o.ClientByteLimit), Heartbeat: o.Heartbeat, AuthTimeout: o.AuthTimeout,
	}
	var originsErr error
	s.origins, originsErr = parseOrigins(o.AllowedOrigins, o.Dev)
	return s, cmp.Or(s.checkNumbers(), s.resolveKeys(), s.resolveHooks(hookClient), s.resolveRules(), originsErr, s.resolveProxies(), s.resolveEngine())
}

// maxConnections leaves descriptors for HTTP requests, for Redis, and for telling further clients that the node is full.
func maxConnections() int {
	limit := descriptors.Limit()
	return limit - min(max(limit/16, 64), limit/2)
}

func (s *settings) checkNumbers() error {
	for _, setting := range []struct {
		name  string
		value int64
	}{
		{"flush-delay", int64(s.FlushDelay)}, {"max-subscriptions", int64(s.MaxSubscriptions)},
		{"max-connections", int64(s.MaxConnections)}, {"max-user-connections", int64(s.MaxUserConnections)},
		{"max-user-patterns", int64(s.MaxUserPatterns)}, {"client-rate-limit", int64(s.ClientRateLimit)},
		{"max-kept-channels", int64(s.MaxKeptChannels)}, {"heartbeat", int64(s.Heartbeat)},
		{"auth-timeout", int64(s.AuthTimeout)}, {"drain", int64(s.Drain)}, {"webhook-grace", int64(s.WebhookGrace)},
	} {
		if setting.value < 0 {
			return fmt.Errorf("%s: must not be negative", setting.name)
		}
	}
	if s.MaxMessageSize < 1 || s.MaxMessageSize > 64<<20 {
		return fmt.Errorf("max-message-size: %v is not from 1 byte to 64mb", s.MaxMessageSize)
	}
	return nil
}

func (s *settings) resolveKeys() error {
	s.auth = auth.Options{JWKSURL: s.JWKSURL, Issuer: s.JWTIssuer, Audience: s.JWTAudience,
		Anonymous: s.Grants.Anonymous, Users: s.Grants.Users, Logger: s.Logger}
	if s.JWTSecret == "" && len(s.JWTPublicKeys) == 0 && s.JWKSURL == "" {
		return errors.New("there is no key to check tokens with: set jwt-secret (make one with `openssl rand -hex 32`), " +
			"jwt-public-key or jwks-url, or try Sluice out with --dev (in Go: Options.JWTSecret, JWTPublicKeys, JWKSURL or Dev)")
	}
	if s.JWTSecret == "" && s.JWTOldSecret != "" {
		return errors.New("jwt-old-secret means nothing without jwt-secret")
	}
	for _, secret := range []string{s.JWTSecret, s.JWTOldSecret} {
		if secret != "" {
			s.auth.Secrets = append(s.auth.Secrets, []byte(secret))
		}
	}
	for _, key := range s.JWTPublicKeys {
		pem := []byte(key)
		if !bytes.Contains(pem, []byte("-----BEGIN")) {
			var err error
			if pem, err = os.ReadFile(key); err != nil {
				return fmt.Errorf("jwt-public-key: it is neither PEM text nor a file that can be read: %w", errors.Unwrap(err))
			}
		}
		s.auth.PublicKeys = append(s.auth.PublicKeys, pem)
	}
	return nil
}

func (s *settings) resolveHooks(client *http.Client) (err error) {
	if s.Authorize != nil && s.AuthorizeURL != "" || s.Webhook != nil && s.WebhookURL != "" {
		return errors.New("give a hook as a function or as a URL, not as both")
	}
	if s.hooks, err = hooks.OverHTTP(client, s.AuthorizeURL, s.WebhookURL, s.HookSecret); s.Authorize != nil {
		s.hooks.Authorize = s.Authorize
	}
	if s.Webhook != nil {
		s.hooks.Webhook = s.Webhook
	}
	s.session.AsksBackend = s.hooks.Authorize != nil
	if i := slices.IndexFunc(s.Channels, func(rule Rule) bool { return rule.Webhook }); err == nil && i >= 0 && s.hooks.Webhook == nil {
		return fmt.Errorf("channels: the rule for %q has webhook, but there is no webhook-url to tell", s.Channels[i].Match)
	}
	return err
}

func (s *settings) resolveRules() error {
	s.retention = engine.Retention{MaxMemory: int64(s.MaxKeptMemory), MaxChannels: s.MaxKeptChannels, Grace: s.WebhookGrace}
	for i, rule := range s.Channels {
		switch {
		case strings.TrimSpace(rule.Match) == "":
			return fmt.Errorf("channels: rule %d has no match", i+1)
		case rule.Keep < 0 || rule.TTL < 0:
			return fmt.Errorf("channels: keep and ttl must not be negative, in the rule for %q", rule.Match)
		case rule.Keep == 0 && rule.TTL > 0:
			return fmt.Errorf("channels: the rule for %q has a ttl, but no keep to say how many messages", rule.Match)
		}
		rule.TTL = cmp.Or(rule.TTL, defaultTTL)
		s.retention.Rules = append(s.retention.Rules, rule)
	}
	return nil
}

func (s *settings) resolveEngine() (err error) {
	switch {
	case s.RedisURL != "":
		s.engine, err = redis.New(s.clusterOptions())
	case s.RedisPrefix != "" || len(s.RedisChannels) > 0:
		err = errors.New("redis-prefix and redis-channels mean nothing without redis-url")
	case s.StateDir != "":
		s.engine = statedir.New(s.StateDir, s.Logger)
	default:
		s.engine = local.Start
	}
	return err
}

func (s *settings) clusterOptions() redis.Options {
	return redis.Options{URL: s.RedisURL, Prefix: s.RedisPrefix, Channels: s.RedisChannels,
		SentinelPassword: s.RedisSentinelPassword, CAFile: s.RedisCAFile, CertFile: s.RedisCertFile, KeyFile: s.RedisKeyFile, Logger: s.Logger}
}
