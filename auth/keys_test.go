package auth

import (
	"bytes"
	"crypto"
	"crypto/ecdh"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"slices"
	"strings"
	"testing"
)

func TestEveryAlgorithmWorksWithItsKindOfKey(t *testing.T) {
	p384, p521 := newECKey(elliptic.P384()), newECKey(elliptic.P521())
	certificate := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, p384.Public(), p384))
	v := newVerifier(t, Options{Secrets: [][]byte{secret}, PublicKeys: [][]byte{
		slices.Concat(publicPEM(newECKey(ecKey.Curve)), publicPEM(ecKey), pemBlock("CERTIFICATE", certificate)),
		slices.Concat(pemBlock("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&rsaKey.PublicKey)), publicPEM(edKey), publicPEM(p521)),
	}})
	for algorithm, key := range map[string]any{
		"HS256": secret, "HS384": secret, "HS512": secret,
		"RS256": rsaKey, "RS384": rsaKey, "RS512": rsaKey, "PS256": rsaKey, "PS384": rsaKey, "PS512": rsaKey,
		"ES256": ecKey, "ES384": p384, "ES512": p521, "EdDSA": edKey,
	} {
		t.Run(algorithm, func(t *testing.T) {
			accept(t, v, aliceBy(algorithm, key, ""))
			accept(t, v, aliceBy(algorithm, key, "an id that files do not have"))
		})
	}
	refuse(t, v, aliceBy("ES256", newECKey(ecKey.Curve), ""), "signature is invalid")
}

func TestEdDSAGoesByEitherName(t *testing.T) {
	i := newIssuer(t, servingKeys(strings.Replace(jwk("1", edKey), `"EdDSA"`, `"Ed25519"`, 1)))
	for _, v := range []*Verifier{i.readyVerifier(t), newVerifier(t, Options{PublicKeys: [][]byte{publicPEM(edKey)}})} {
		accept(t, v, signRaw("EdDSA", edKey, `{"alg":"Ed25519"}`, alice))
		accept(t, v, signRaw("EdDSA", edKey, `{"alg":"EdDSA"}`, alice))
	}
}

func TestAPublicKeyIsNeverASecret(t *testing.T) {
	for _, private := range []crypto.Signer{rsaKey, ecKey, edKey} {
		file := publicPEM(private)
		refuse(t, newVerifier(t, Options{PublicKeys: [][]byte{file}}), aliceBy("HS256", file, ""), "no key for its algorithm, HS256")
	}
	v := newVerifier(t, Options{Secrets: [][]byte{otherSecret}, PublicKeys: [][]byte{publicPEM(edKey)}})
	refuse(t, v, aliceBy("HS256", []byte(edKey[32:]), ""), "signature is invalid")
}

func TestACurveFixesItsAlgorithm(t *testing.T) {
	v := newVerifier(t, Options{PublicKeys: [][]byte{publicPEM(ecKey)}})
	refuse(t, v, aliceBy("ES384", newECKey(elliptic.P384()), ""), "no key for its algorithm, ES384")
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	clean := string(publicPEM(ecKey))
	for _, file := range []string{
		strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.TrimSpace(clean),
		"\ufeff" + clean,
		"# clé de production\n\n" + clean + "\n\n",
	} {
		accept(t, newVerifier(t, Options{PublicKeys: [][]byte{[]byte(file)}}), aliceBy("ES256", ecKey, ""))
	}
}

func TestBadKeyFilesNameTheirFault(t *testing.T) {
	good := publicPEM(ecKey)
	x25519 := must(ecdh.X25519().GenerateKey(rand.Reader)).PublicKey()
	for _, c := range []struct {
		file   []byte
		reason string
	}{
		{nil, "no PEM key"},
		{[]byte("ssh-ed25519 AAAA"), "no PEM key"},
		{bytes.ReplaceAll(good, []byte("\n"), []byte(`\n`)), "damaged"},
		{slices.Concat(good[:60], []byte("\n"), good), "damaged"},
		{pemBlock("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(ecKey))), "-pubout"},
		{pemBlock("CERTIFICATE", []byte("x")), "certificate"},
		{publicPEM(must(rsa.GenerateKey(rand.Reader, 1024))), "1024 bits"},
		{publicPEM(newECKey(elliptic.P224())), "P-256"},
		{pemBlock("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(x25519))), "Ed25519"},
	} {
		_, err := NewVerifier(Options{PublicKeys: [][]byte{good, c.file}})
		wantError(t, err, "jwt-public-key (2 of 2): ", c.reason)
	}
}

func TestBadSecretsNameTheirFault(t *testing.T) {
	for reason, bad := range map[string][]byte{"0 bytes": {}, "31 bytes": secret[:31], "jwt-public-key": publicPEM(ecKey)} {
		_, err := NewVerifier(Options{Secrets: [][]byte{bad}})
		wantError(t, err, "jwt-secret: ", reason)
		_, err = NewVerifier(Options{Secrets: [][]byte{secret, bad}})
		wantError(t, err, "jwt-old-secret: ", reason)
	}
}

func TestWithoutKeysEveryTokenIsRefused(t *testing.T) {
	v := must(NewVerifier(Options{}))
	defer v.Close()
	refuse(t, v, hs256(alice), "no key")
}
