package auth

import (
	"bytes"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
)

// issuer serves a key set on loopback.
type issuer struct {
	*httptest.Server
	answer  atomic.Value // http.HandlerFunc
	fetches atomic.Int64
}

func newIssuer(t *testing.T, answer http.HandlerFunc) *issuer {
	i := new(issuer)
	i.answer.Store(answer)
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.fetches.Add(1)
		i.answer.Load().(http.HandlerFunc)(w, r)
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) options() Options {
	return Options{JWKSURL: i.URL, Audience: "app"}
}

func (i *issuer) wantFetches(t *testing.T, want int64) {
	t.Helper()
	if got := i.fetches.Load(); got != want {
		t.Errorf("%d fetches, want %d", got, want)
	}
}

// readyVerifier returns a verifier that has loaded the issuer's keys.
func (i *issuer) readyVerifier(t *testing.T) *Verifier {
	v := newVerifier(t, i.options())
	eventually(t, "the keys load", func() bool { return v.Ready() == nil })
	return v
}

// jwk returns the public half of a key as JSON, with any further members.
func jwk(id string, private crypto.Signer, more ...string) string {
	key := must(jwkset.NewJWKFromKey(private.Public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}}))
	object := strings.TrimSuffix(string(must(json.Marshal(key.Marshal()))), "}")
	return strings.Join(append([]string{object}, more...), ",") + "}"
}

func serving(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func servingKeys(keys ...string) http.HandlerFunc {
	return serving(`{"keys":[` + strings.Join(keys, ",") + `]}`)
}

var (
	failing http.HandlerFunc = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
	hanging http.HandlerFunc = func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
)

func lastDemand(v *Verifier) time.Time {
	r := v.settings.Load().remote
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastRequested
}

// setLastDemand pretends that a token last caused a fetch that long ago.
func setLastDemand(v *Verifier, ago time.Duration) {
	r := v.settings.Load().remote
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastRequested = time.Now().Add(-ago)
}

func TestKeysFromAnIssuer(t *testing.T) {
	encryption, unnamed := newECKey(ecKey.Curve), newECKey(ecKey.Curve)
	i := newIssuer(t, servingKeys(
		`{"kty":"oct","kid":"shared","k":"`+encode(secret)+`"}`,
		`{"kty":"RSA","kid":"broken","n":"!"}`, `{"kty":"later"}`, `7`,
		jwk("enc", encryption, `"use":"enc"`),
		jwk("wrap", encryption, `"key_ops":["wrapKey"]`),
		jwk("agree", encryption, `"alg":"ECDH-ES"`),
		jwk("rsa", rsaKey, `"alg":"RS256"`, `"use":"sig"`, `"x5c":["unreadable"]`),
		jwk("twin", ecKey), jwk("twin", edKey), jwk("", unnamed),
	))
	v := newVerifier(t, i.options())
	accept(t, v, aliceBy("RS256", rsaKey, "rsa")) // This may have to wait for the first fetch.
	accept(t, v, aliceBy("ES256", ecKey, "twin"))
	accept(t, v, aliceBy("EdDSA", edKey, "twin"))
	accept(t, v, aliceBy("ES256", ecKey, ""))
	accept(t, v, aliceBy("ES256", unnamed, "any"))
	refuse(t, v, aliceBy("PS256", rsaKey, "rsa"), "no key for its algorithm, PS256")
	refuse(t, v, aliceBy("HS256", secret, "shared"), "no key for its algorithm, HS256")
	refuse(t, v, aliceBy("ES256", encryption, "twin"), "signature is invalid")
	refuse(t, v, signRaw("RS256", rsaKey, `{"alg":"RS256"}`, `{"sub":"a","exp":8e9,"aud":"other"}`), "(aud)")
	for _, id := range []string{"enc", "wrap", "agree"} {
		refuse(t, v, aliceBy("ES256", encryption, id), "signature")
	}
}

func TestKeySetsAsIssuersWriteThem(t *testing.T) {
	modulus := rsaKey.N.Bytes()
	for name, answer := range map[string]http.HandlerFunc{
		"byte order mark":   serving("\ufeff" + `{"keys":[` + jwk("1", rsaKey) + "]}\r\n"),
		"further operation": servingKeys(jwk("1", rsaKey, `"key_ops":["verify","audit"]`)),
		"leading zeros":     servingKeys(`{"kty":"RSA","e":"AAEAAQ","n":"` + encode(append([]byte{0}, modulus...)) + `"}`),
		"padding":           servingKeys(`{"kty":"RSA","e":"AQAB","n":"` + encode(modulus) + `=="}`),
	} {
		t.Run(name, func(t *testing.T) {
			accept(t, newIssuer(t, answer).readyVerifier(t), aliceBy("RS256", rsaKey, "1"))
		})
	}
}

func TestAKeyFileBesideAnIssuerCountsAsTried(t *testing.T) {
	options := newIssuer(t, servingKeys(jwk("1", rsaKey))).options()
	options.PublicKeys = [][]byte{publicPEM(ecKey)}
	v := newVerifier(t, options)
	eventually(t, "the keys load", func() bool { return v.Ready() == nil })
	refuse(t, v, aliceBy("ES256", newECKey(ecKey.Curve), ""), "signature is invalid")
	refuse(t, v, aliceBy("EdDSA", edKey, ""), "no key for its algorithm")
}

func TestAnUnknownKeyIDRefetchesAtOnceAndThenRarely(t *testing.T) {
	i := newIssuer(t, servingKeys(jwk("1", ecKey)))
	v := i.readyVerifier(t)
	refuse(t, v, aliceBy("ES256", newECKey(ecKey.Curve), "1"), "signature is invalid")
	i.wantFetches(t, 1)

	i.answer.Store(servingKeys(jwk("2", edKey)))
	began := time.Now()
	var clients sync.WaitGroup
	for range 20 {
		clients.Go(func() {
			if _, err := v.Verify(aliceBy("EdDSA", edKey, "2")); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	i.answer.Store(servingKeys(jwk("3", ecKey)))
	if lastDemand(v).Before(began) {
		t.Error("the fetch did not start the interval")
	}
	setLastDemand(v, -time.Hour) // so that the interval outlasts this loop on any machine
	for n := range 20 {
		refuse(t, v, aliceBy("ES256", ecKey, fmt.Sprint(n%2*2+1)), "(kid)")
	}
	i.wantFetches(t, 2)

	setLastDemand(v, 5*time.Second)
	accept(t, v, aliceBy("ES256", ecKey, "3"))
	i.wantFetches(t, 3)
}

func TestCachedKeysOutliveTheIssuer(t *testing.T) {
	for name, outage := range map[string]http.HandlerFunc{
		"status":    failing,
		"page":      serving("<html>"),
		"no keys":   serving("{}"),
		"too long":  serving(`{"keys":[]}` + strings.Repeat(" ", maxJWKSSize)),
		"redirects": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) },
		"hangs":     hanging,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := newIssuer(t, servingKeys(jwk("1", ecKey)))
			v := i.readyVerifier(t)
			i.answer.Store(outage)
			refuse(t, v, aliceBy("ES256", ecKey, "2"), "(kid)")
			accept(t, v, aliceBy("ES256", ecKey, "1"))
			eventually(t, "the issuer is asked again", func() bool { return i.fetches.Load() >= 2 })
			if err := v.Ready(); err != nil {
				t.Errorf("Ready gives %v", err)
			}
		})
	}
}

func TestUnavailableUntilKeysLoad(t *testing.T) {
	i := newIssuer(t, failing)
	var log bytes.Buffer
	options := i.options()
	options.JWKSURL += "?key=hunter2"
	options.Secrets, options.PublicKeys = [][]byte{secret}, [][]byte{publicPEM(edKey)}
	options.Logger = slog.New(slog.NewTextHandler(&log, nil))
	v := newVerifier(t, options)

	if _, err := v.Verify(aliceBy("ES256", ecKey, "1")); !errors.Is(err, ErrUnavailable) || !errors.Is(v.Ready(), ErrUnavailable) {
		t.Errorf("Verify gives %v, and Ready %v", err, v.Ready())
	}
	accept(t, v, hs256(alice))
	accept(t, v, aliceBy("EdDSA", edKey, "local"))
	refuse(t, v, aliceBy("HS256", otherSecret, ""), "signature is invalid")

	i.answer.Store(servingKeys(jwk("1", ecKey)))
	eventually(t, "a retry loads the keys", func() bool { return v.Ready() == nil })
	accept(t, v, aliceBy("ES256", ecKey, "1"))
	v.Close()
	if text := log.String(); !strings.Contains(text, "status 502") || strings.Contains(text, "hunter2") {
		t.Errorf("logged %q", text)
	}
}

func TestCloseEndsAFetchAndReleasesItsClients(t *testing.T) {
	i := newIssuer(t, hanging)
	v := newVerifier(t, i.options())
	var client sync.WaitGroup
	client.Go(func() {
		if _, err := v.Verify(aliceBy("ES256", ecKey, "1")); !errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	})
	eventually(t, "the fetch starts", func() bool { return i.fetches.Load() == 1 })
	v.Close()
	client.Wait()
}

func TestWithdrawnKeysStopWorkingUnprompted(t *testing.T) {
	i := newIssuer(t, servingKeys(jwk("1", ecKey)))
	var log bytes.Buffer
	r := newRemoteKeys(i.URL, 5*time.Millisecond, nil, slog.New(slog.NewTextHandler(&log, nil)))
	defer r.close()
	eventually(t, "the key loads", func() bool { return r.keys.Load() != nil && r.keys.Load().hasID("1") })
	i.answer.Store(servingKeys())
	eventually(t, "the key is gone", func() bool { return !r.keys.Load().hasID("1") })

	fetches := i.fetches.Load()
	eventually(t, "it tries again", func() bool { return i.fetches.Load() > fetches })
	r.close()
	if !strings.Contains(log.String(), "has_cached_keys=false") {
		t.Errorf("logged %q", &log)
	}
}

func TestReloadKeepsKeysOnlyForTheSameURL(t *testing.T) {
	first, second := newIssuer(t, servingKeys(jwk("1", ecKey))), newIssuer(t, servingKeys(jwk("1", edKey)))
	v := first.readyVerifier(t)
	reload(t, v, first.options())
	accept(t, v, aliceBy("ES256", ecKey, "1"))
	first.wantFetches(t, 1)

	reload(t, v, second.options())
	accept(t, v, aliceBy("EdDSA", edKey, "1"))
	refuse(t, v, aliceBy("ES256", ecKey, "1"), "no key")
	reload(t, v, Options{Secrets: [][]byte{secret}})
	refuse(t, v, aliceBy("EdDSA", edKey, "1"), "no key")
}

func TestAReloadBindsATokenThatIsWaitingForKeys(t *testing.T) {
	i := newIssuer(t, servingKeys(jwk("1", edKey)))
	v := i.readyVerifier(t)
	i.answer.Store(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := v.Reload(Options{JWKSURL: i.URL, Audience: "new"}); err != nil {
			t.Error(err)
		}
		servingKeys(jwk("2", ecKey))(w, r)
	}))
	refuse(t, v, aliceBy("ES256", ecKey, "2"), "(aud)")
}

func TestBadJWKSSettings(t *testing.T) {
	_, err := NewVerifier(Options{JWKSURL: newIssuer(t, failing).URL})
	wantError(t, err, "jwt-audience is required with jwks-url")
	for _, address := range []string{"keys.json", "file:///keys.json", "https://", "http://[", " http://127.0.0.1"} {
		wantError(t, checkJWKSOptions(address, "app", slog.Default()), "jwks-url: ")
	}
}

func TestFetchErrorsNameTheCauseAndNotTheURL(t *testing.T) {
	untrusted := httptest.NewTLSServer(servingKeys(jwk("1", ecKey)))
	defer untrusted.Close()
	for cause, address := range map[string]string{
		"certificate": untrusted.URL,
		"jwks_uri":    newIssuer(t, serving(`{"issuer":"x"}`)).URL,
		"another use": newIssuer(t, servingKeys(jwk("1", ecKey, `"use":"enc"`))).URL,
	} {
		_, err := fetchJWKS(t.Context(), address+"?key=hunter2")
		if wantError(t, err, cause); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error quotes the URL: %v", err)
		}
	}
}

func TestHTTPSNeverRedirectsToHTTP(t *testing.T) {
	plain := newIssuer(t, servingKeys(jwk("1", ecKey)))
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusFound))
	defer secure.Close()
	client := secure.Client()
	client.CheckRedirect = jwksClient.CheckRedirect
	response, err := client.Get(secure.URL)
	if err == nil {
		response.Body.Close()
	}
	wantError(t, err, "plain http")
	plain.wantFetches(t, 0)
}

func FuzzJWKS(f *testing.F) {
	f.Add(`{"keys":[` + jwk("a", ecKey) + "," + jwk("b", edKey) + `]}`)
	f.Add(`{"keys":[{"kty":"oct","k":"AA"},{"kty":"RSA","n":"AQAB","e":"AQAB"}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		set, err := parseJWKS([]byte(body))
		if (err == nil) != (len(set) > 0) {
			t.Fatalf("%d keys, with error %v", len(set), err)
		}
		for _, k := range set {
			if strings.HasPrefix(k.algorithms[0], "HS") {
				t.Fatal("a published key counts as a secret")
			}
		}
	})
}
