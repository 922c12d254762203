package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxJWKSSize  = 1 << 20
	maxRedirects = 5
)

var errNoUsableKey = errors.New("the key set has no RSA, ECDSA or Ed25519 key for signatures")

// Fetches are rare, so no connection is kept between them.
var jwksClient = &http.Client{
	Timeout:       10 * time.Second,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: checkRedirect,
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case via[0].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("it redirects from https to plain http")
	case len(via) > maxRedirects:
		return errors.New("it redirects too often")
	}
	return nil
}

func checkJWKSOptions(address, audience string, logger *slog.Logger) error {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("jwks-url: expected a URL such as https://login.example.com/.well-known/jwks.json")
	}
	if audience == "" {
		return errors.New("jwt-audience is required with jwks-url, because an issuer signs tokens for other applications too")
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "http" && u.Hostname() != "localhost" && !ip.IsLoopback() {
		logger.Warn("jwks-url is plain http: whoever can alter that traffic can forge tokens")
	}
	return nil
}

func fetchJWKS(ctx context.Context, address string) (keySet, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := jwksClient.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // The wrapper quotes the URL, which may hold a credential.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer has status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxJWKSSize+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxJWKSSize {
		return nil, fmt.Errorf("the answer is longer than %d bytes", maxJWKSSize)
	}
	return parseJWKS(body)
}

// parseJWKS passes over keys that it cannot use, so that one odd key does not spoil the others.
func parseJWKS(body []byte) (keySet, error) {
	var document struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(bytes.TrimPrefix(body, byteOrderMark), &document) != nil || document.Keys == nil {
		return nil, errors.New(`the answer is not a JSON object with "keys"; an OpenID issuer gives the right URL as jwks_uri in /.well-known/openid-configuration`)
	}
	var set keySet
	whyNone := errNoUsableKey
	for _, text := range document.Keys {
		if k, err := parseJWK(text); err == nil {
			set = append(set, k)
		} else {
			whyNone = fmt.Errorf("%w: %w", errNoUsableKey, err)
		}
	}
	if len(set) == 0 {
		return nil, whyNone
	}
	return set, nil
}

func parseJWK(text jsontext.Value) (key, error) {
	var fields jwkset.JWKMarshal
	if err := json.Unmarshal(text, &fields); err != nil {
		return key{}, err
	}
	if fields.USE != "" && fields.USE != jwkset.UseSig ||
		len(fields.KEYOPS) > 0 && !slices.Contains(fields.KEYOPS, jwkset.KeyOpsVerify) {
		return key{}, errors.New("a key is for another use")
	}
	// The key is trusted because of its URL, so its certificates add nothing but ways to fail.
	fields.X5C, fields.X5U, fields.X5T, fields.X5TS256 = nil, "", "", ""
	jwk, err := jwkset.NewJWKFromMarshal(fields, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipKeyOps: true})
	if err != nil {
		return key{}, err
	}
	k, err := publicKey(jwk.Key())
	if err != nil {
		return key{}, err
	}
	k.id, k.fromJWKS = fields.KID, true
	if algorithm := canonicalAlgorithm(string(fields.ALG)); algorithm != "" {
		if !slices.Contains(k.algorithms, algorithm) {
			return key{}, fmt.Errorf("a key's algorithm, %q, is not one for signatures of its type", algorithm)
		}
		k.algorithms = []string{algorithm}
	}
	return k, nil
}
