package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

var (
	secret      = []byte("0123456789abcdef0123456789abcdef")
	otherSecret = []byte("fedcba9876543210fedcba9876543210")

	rsaKey = must(rsa.GenerateKey(rand.Reader, 2048))
	ecKey  = newECKey(elliptic.P256())
	edKey  = ed25519.NewKeyFromSeed(secret)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newECKey(curve elliptic.Curve) *ecdsa.PrivateKey {
	return must(ecdsa.GenerateKey(curve, rand.Reader))
}

func pemBlock(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func publicPEM(private crypto.Signer) []byte {
	return pemBlock("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(private.Public())))
}

// newVerifier trusts secret, unless the options name keys of their own.
func newVerifier(t testing.TB, options Options) *Verifier {
	t.Helper()
	if options.Secrets == nil && options.PublicKeys == nil && options.JWKSURL == "" {
		options.Secrets = [][]byte{secret}
	}
	v, err := NewVerifier(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(v.Close)
	return v
}

var encode = base64.RawURLEncoding.EncodeToString

// signRaw signs any header and claims, however wrong.
func signRaw(algorithm string, key any, header, claims string) string {
	signed := encode([]byte(header)) + "." + encode([]byte(claims))
	return signed + "." + encode(must(jwt.GetSigningMethod(algorithm).Sign(signed, key)))
}

func hs256(claims string) string {
	return signRaw("HS256", secret, `{"alg":"HS256"}`, claims)
}

const alice = `{"sub":"alice","aud":"app","exp":8000000000}`

// aliceBy is alice's token under the given key. An empty id is left out.
func aliceBy(algorithm string, key any, id string) string {
	header := fmt.Sprintf(`{"alg":%q,"kid":%q}`, algorithm, id)
	return signRaw(algorithm, key, strings.Replace(header, `,"kid":""`, "", 1), alice)
}

// userToken has a sub, and the further claims given as JSON members.
func userToken(user string, more ...string) string {
	more = append(more, `"exp":8000000000`, `"sub":`+string(must(json.Marshal(user))))
	return hs256("{" + strings.Join(more, ",") + "}")
}

func accept(t testing.TB, v *Verifier, token string) *Identity {
	t.Helper()
	id, err := v.Verify(token)
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	return id
}

func refuse(t testing.TB, v *Verifier, token, reason string) {
	t.Helper()
	id, err := v.Verify(token)
	if id != nil {
		t.Fatalf("accepted as %+v, want %q", id, reason)
	}
	wantError(t, err, reason)
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// wantGranted checks names against one of an identity's methods. A leading "!" means refused.
func wantGranted(t testing.TB, can func(string) bool, names ...string) {
	t.Helper()
	for _, name := range names {
		if name, refused := strings.CutPrefix(name, "!"); can(name) == refused {
			t.Errorf("%q: granted is %v", name, refused)
		}
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
