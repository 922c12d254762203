package gateway

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/queue"
)

// Options are a gateway's settings. Start from Defaults: a zero turns a limit off.
//
// The tags declare each setting for the command line, the environment and the settings file as well.
type Options struct {
	Dev bool `help:"No set-up, for this machine only: a client without a token may do everything."`

	Signing       `embed:""`
	JWTOldSecret  string   `name:"jwt-old-secret" secret:"" group:"Tokens" placeholder:"KEY" help:"A second HMAC key that is still accepted, while keys are rotated."`
	JWTPublicKeys []string `name:"jwt-public-key" secret:"" group:"Tokens" placeholder:"PEM" help:"An RSA, ECDSA or Ed25519 public key: PEM text, or the path of a PEM file."`
	JWKSURL       string   `name:"jwks-url" group:"Tokens" placeholder:"URL" help:"Where an issuer publishes its keys. Needs jwt-audience."`

	StateDir string `group:"Tokens" help:"Where a node without Redis keeps revocations. It is made at the first one, and never under --dev."`

	AllowedOrigins []string `placeholder:"ORIGIN" help:"Origins besides the gateway's own whose pages may use it, such as https://*.example.com."`
	TrustedProxies []string `placeholder:"RANGE" help:"Addresses or ranges, such as 10.0.0.0/8, whose X-Forwarded-For is believed."`

	ClientOutputBufferLimit BufferLimit   `group:"Slow sockets" help:"Hard limit, soft limit and soft seconds for one session's backlog, as in Redis."`
	MaxmemoryClients        Size          `group:"Slow sockets" help:"Memory held for all clients together."`
	FlushDelay              time.Duration `group:"Slow sockets" help:"The longest that a busy gateway holds a message back to share a write."`

	MaxMessageSize     Size          `group:"Limits" help:"One frame or payload. An HTTP body may be 16 times this."`
	MaxSubscriptions   int           `group:"Limits" help:"Channels plus patterns in one session."`
	MaxConnections     int           `group:"Limits" placeholder:"N" help:"Sessions on this node. By default, and at most, a little below the descriptor limit."`
	MaxUserConnections int           `group:"Limits" help:"Sessions of one user on this node."`
	MaxUserPatterns    int           `group:"Limits" help:"Different patterns of one user on this node."`
	ClientRateLimit    int           `group:"Limits" help:"Commands a second, in one session or from one user over HTTP. 0 also turns off client-byte-limit."`
	ClientByteLimit    Size          `group:"Limits" help:"Bytes a second that one user, or one address without a token, may publish."`
	MaxKeptMemory      Size          `group:"Limits" help:"Memory for kept messages. The rule that holds most loses its oldest."`
	MaxKeptChannels    int           `group:"Limits" help:"Channels that have kept messages. The rule that has most loses its oldest."`
	Heartbeat          time.Duration `group:"Limits" help:"Time between pings. A peer that is silent for two is dropped."`
	AuthTimeout        time.Duration `group:"Limits" help:"Time that a new connection has to present a token."`
	Drain              time.Duration `group:"Limits" help:"Time over which sessions are closed at shutdown."`

	AuthorizeURL string        `name:"authorize-url" secret:"" group:"Your backend" placeholder:"URL" help:"Is asked about the channels that no grant covers."`
	WebhookURL   string        `name:"webhook-url" secret:"" group:"Your backend" placeholder:"URL" help:"Is told who joins and leaves the channels whose rule has webhook: true."`
	WebhookGrace time.Duration `group:"Your backend" help:"How long a user may be away before that is told."`
	HookSecret   string        `secret:"" group:"Your backend" placeholder:"KEY" help:"whsec_ and base64. It signs the requests to both, as Standard Webhooks."`

	// Authorize stands in for AuthorizeURL. It returns those of the channels that the user may use, as plain names.
	// It is called from many goroutines, has two seconds, and must return when ctx ends.
	Authorize func(ctx context.Context, user string, channels []string) (auth.Grants, error) `kong:"-"`
	// Webhook stands in for WebhookURL. After an error it gets the same events again. It has ten seconds, and must return when ctx ends.
	Webhook func(ctx context.Context, events []PresenceEvent) error `kong:"-"`

	RedisURL              string   `name:"redis-url" secret:"" group:"Cluster" placeholder:"URL" help:"Joins a cluster on this Redis. Needs redis-prefix or redis-channels."`
	RedisPrefix           string   `group:"Cluster" placeholder:"TEXT" help:"What is put before every name in Redis."`
	RedisChannels         []string `group:"Cluster" placeholder:"GLOB" help:"The only names that Sluice may touch in Redis."`
	RedisSentinelPassword string   `secret:"" group:"Cluster" placeholder:"TEXT" help:"The password of the Sentinels."`
	RedisCAFile           string   `name:"redis-ca-file" group:"Cluster" placeholder:"PATH" help:"PEM certificates to trust for rediss://, in place of the system's."`
	RedisCertFile         string   `group:"Cluster" placeholder:"PATH" help:"A PEM client certificate for rediss://."`
	RedisKeyFile          string   `group:"Cluster" placeholder:"PATH" help:"That certificate's PEM key."`

	Grants   Grants `kong:"-"` // added to what a token itself grants
	Channels []Rule `kong:"-"` // which messages are kept or compressed, and whose presence goes to the webhook; the first match wins

	Logger *slog.Logger `kong:"-"` // nil means slog.Default()

	// DemoMetrics, if set, gives the dashboard demo of Dev its figures, by name. It is called once a second, from the start.
	DemoMetrics func() map[string]float64 `kong:"-"`
}

// Signing holds the settings that making a token needs, as well as checking one.
type Signing struct {
	JWTSecret   string `name:"jwt-secret" secret:"" group:"Tokens" placeholder:"KEY" help:"The HMAC key of tokens, at least 32 bytes."`
	JWTIssuer   string `name:"jwt-issuer" group:"Tokens" placeholder:"TEXT" help:"The iss that every token must have."`
	JWTAudience string `name:"jwt-audience" group:"Tokens" placeholder:"TEXT" help:"An aud that every token must have. Without an aud, client_id or azp stands in for it."`
}

// Grants are given by the gateway, whatever a token says.
type Grants struct {
	Anonymous auth.Grants `yaml:"anonymous"` // to everyone, with a token or without
	Users     auth.Grants `yaml:"users"`     // to every token, with {sub} and {claim.NAME} filled in
}

// A Size is a number of bytes.
type Size = queue.Size

// A BufferLimit drops a session whose backlog reaches Hard, or stays at Soft for SoftSeconds.
type BufferLimit = queue.BufferLimit

// A Rule keeps the last Keep messages of each channel that matches, each for TTL at most. A TTL of 0 means a day.
type Rule = engine.Rule

// A PresenceEvent says that a user has joined or left a channel, or that such events may have been lost.
type PresenceEvent = engine.PresenceEvent

const defaultTTL = 24 * time.Hour

const (
	mb = 1 << 20

	usualClientMemory = 512 * mb
	usualKeptMemory   = 256 * mb
)

// withinMemoryLimit returns a budget, or a part of Go's memory limit in whole kilobytes if that is less.
func withinMemoryLimit(usual Size, part int64) Size {
	return min(usual, Size(debug.SetMemoryLimit(-1)/part)&^1023)
}

// Defaults returns the default settings. They need a key, or Dev, to be complete. The two budgets of memory follow Go's limit.
// No file or variable is read.
func Defaults() Options {
	return Options{
		StateDir:     "sluice-state",
		WebhookGrace: 10 * time.Second,

		ClientOutputBufferLimit: BufferLimit{Hard: 32 * mb, Soft: 8 * mb, SoftSeconds: 60},
		MaxmemoryClients:        withinMemoryLimit(usualClientMemory, 3),
		FlushDelay:              10 * time.Millisecond,

		MaxMessageSize:     1 * mb,
		MaxSubscriptions:   1000,
		MaxUserConnections: 100,
		MaxUserPatterns:    256,
		ClientRateLimit:    100,
		ClientByteLimit:    1 * mb,
		MaxKeptMemory:      withinMemoryLimit(usualKeptMemory, 6),
		MaxKeptChannels:    1_000_000,
		Heartbeat:          25 * time.Second,
		AuthTimeout:        10 * time.Second,
		Drain:              20 * time.Second,
	}
}
