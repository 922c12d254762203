package auth

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/stray"
)

// maxTokenSize bounds the work that an unauthenticated client can ask for, and the grants that a session holds.
const maxTokenSize = 64 << 10

// ErrUnavailable means that a token cannot be judged yet, so the client should try it again.
var ErrUnavailable = errors.New("the signing keys have not yet loaded from jwks-url")

var errTooLong = fmt.Errorf("the token is longer than %d bytes", maxTokenSize)

// Options configure a Verifier. With no key of any kind, it refuses every token.
type Options struct {
	// Secrets are HMAC keys of at least 32 bytes each. Give the new and then the old one to rotate.
	Secrets [][]byte
	// PublicKeys are the contents of PEM files, each with one or more public keys or certificates:
	// RSA of at least 2048 bits, ECDSA or Ed25519.
	PublicKeys [][]byte
	// JWKSURL is where an issuer publishes its keys. It requires Audience.
	JWKSURL string
	// Issuer and Audience, when set, must be every token's iss, and among its aud.
	// In a token without aud, client_id stands in for it, or else azp.
	Issuer, Audience string
	// Anonymous is granted to everyone, with a token or without.
	Anonymous Grants
	// Users is granted to every token. It may use the placeholders {sub} and {claim.NAME}.
	Users Grants
	// Logger hears of doubtful settings and of failures to fetch keys. Nil means slog.Default().
	Logger *slog.Logger
}

// Verifier checks tokens. It is safe for concurrent use.
type Verifier struct {
	settings    atomic.Pointer[settings]
	keysChanged chan struct{}

	mu     sync.Mutex // serializes Reload and Close
	closed bool
}

// settings is a checked form of Options. Only its cache changes once it is in force.
type settings struct {
	keys             keySet
	remote           *remoteKeys // nil without a JWKS URL
	issuer, audience string
	policy           *policy
	anonymous        *Identity
	cache            tokenCache
}

// NewVerifier checks the options. Keys from JWKSURL load in the background, until Close.
func NewVerifier(options Options) (*Verifier, error) {
	v := &Verifier{keysChanged: make(chan struct{}, 1)}
	v.settings.Store(new(settings))
	if err := v.Reload(options); err != nil {
		return nil, err
	}
	return v, nil
}

// Reload puts new options in force at once, or none of them. Keys that came from an unchanged
// JWKSURL stay. Identities from before keep their grants until they pass through Regrant.
func (v *Verifier) Reload(options Options) error {
	logger := cmp.Or(options.Logger, slog.Default())
	keys, err := configuredKeys(options.Secrets, options.PublicKeys)
	if err != nil {
		return err
	}
	if err := checkStrayCharacters(options.Issuer, options.Audience, options.JWKSURL); err != nil {
		return err
	}
	policy, err := newPolicy(options.Anonymous, options.Users, logger)
	if err != nil {
		return err
	}
	if options.JWKSURL != "" {
		if err := checkJWKSOptions(options.JWKSURL, options.Audience, logger); err != nil {
			return err
		}
	}

	next := &settings{
		keys:      keys,
		issuer:    options.Issuer,
		audience:  options.Audience,
		policy:    policy,
		anonymous: &Identity{Anonymous: true, shared: &policy.anonymous},
	}
	unused, err := v.install(next, options.JWKSURL, logger)
	unused.close()
	return err
}

// install puts settings in force, and returns the fetcher that they replace, if any.
func (v *Verifier) install(next *settings, jwksURL string, logger *slog.Logger) (unused *remoteKeys, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, errors.New("the verifier is closed")
	}
	if unused = v.settings.Load().remote; unused != nil && unused.url == jwksURL {
		next.remote, unused = unused, nil
	} else if jwksURL != "" {
		next.remote = newRemoteKeys(jwksURL, refreshInterval, v.keysChanged, logger)
	}
	v.settings.Store(next)
	return unused, nil
}

// Close ends the fetching of keys. Those at hand still verify tokens.
func (v *Verifier) Close() {
	v.mu.Lock()
	v.closed = true
	v.mu.Unlock()
	v.settings.Load().remote.close()
}

// Ready returns ErrUnavailable until the keys at JWKSURL, if there is one, have loaded once.
func (v *Verifier) Ready() error {
	if remote := v.settings.Load().remote; remote != nil && remote.keys.Load() == nil {
		return ErrUnavailable
	}
	return nil
}

// Anonymous returns the identity of a client without a token.
func (v *Verifier) Anonymous() *Identity {
	return v.settings.Load().anonymous
}

// KeysChanged tells one receiver that a fetch has brought another set of keys,
// so that identities from before should pass through Regrant.
func (v *Verifier) KeysChanged() <-chan struct{} { return v.keysChanged }

// Regrant returns the identity that id's token would get under the options and keys now in force,
// or why its key, issuer or audience would be refused. It does not look at the expiry.
// A claim that no placeholder named when the token was verified is gone, and grants nothing.
func (v *Verifier) Regrant(id *Identity) (*Identity, error) {
	s := v.settings.Load()
	if id.source != (unique.Handle[source]{}) {
		if err := s.checkSource(id.source.Value()); err != nil {
			return nil, err
		}
	}
	switch {
	case id.Admin, id.shared == &s.policy.users:
		return id, nil
	case id.Anonymous:
		return s.anonymous, nil
	}
	renewed := *id
	s.policy.grant(&renewed, cmp.Or(id.personal, &personal{}).claims)
	return &renewed, nil
}

// Verify checks a token. The error says which check failed, and is fit to show to the client.
// An unknown key id can block it for up to three seconds, so call it on the client's own goroutine.
func (v *Verifier) Verify(token string) (*Identity, error) {
	if len(token) > maxTokenSize {
		return nil, errTooLong
	}
	if token = strings.TrimSpace(token); token == "" {
		return nil, errors.New("the token is empty")
	}
	parsed, err := splitToken(token)
	if err != nil {
		return nil, err
	}
	s := v.settings.Load()
	signer, err := s.findSigner(&parsed)
	if err != nil {
		return nil, err
	}
	if v.settings.Load() != s {
		return v.Verify(token) // A reload came while this waited for keys, and binds it too.
	}
	return s.identify(&parsed, signer, time.Now())
}

func (s *settings) findSigner(token *signedToken) (*key, error) {
	signer, tried := s.keys.verify(token)
	if _, symmetric := token.method.(*jwt.SigningMethodHMAC); signer == nil && s.remote != nil && !symmetric {
		published, triedPublished, err := s.remote.verify(token)
		if err != nil {
			return nil, err
		}
		signer, tried = published, tried || triedPublished
	}
	switch {
	case signer != nil:
		return signer, nil
	case tried:
		return nil, errors.New("the token's signature is invalid")
	}
	return nil, fmt.Errorf("the token's signature cannot be checked: there is no key for its algorithm, %s", token.method.Alg())
}

// checkStrayCharacters looks for stray characters in the settings that name the issuer and this application.
func checkStrayCharacters(issuer, audience, jwksURL string) error {
	for _, setting := range [][2]string{{"jwt-issuer", issuer}, {"jwt-audience", audience}, {"jwks-url", jwksURL}} {
		if err := stray.Check(setting[1]); err != nil {
			return fmt.Errorf("%s: %w", setting[0], err)
		}
	}
	return nil
}
