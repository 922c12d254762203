package auth

import (
	"runtime"
	"strings"
	"testing"
)

const usualClaims = `{"sub":"user-123456","iat":1700000000,"exp":8000000000,"org":"acme",` +
	`"sluice":{"subscribe":["room.*","tenant.*"],"publish":["room.*","tenant.*"]}}`

// heldBytes is the memory that one identity keeps alive.
func heldBytes(t testing.TB, v *Verifier, token string) float64 {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	held := make([]*Identity, 1000)
	before := heap()
	for i := range held {
		held[i] = accept(t, v, strings.Clone(token))
	}
	after := heap()
	runtime.KeepAlive(held)
	return (after - before) / float64(len(held))
}

func TestAnIdentityKeepsNeitherTheTokenNorOtherClaims(t *testing.T) {
	v := newVerifier(t, usersMaySubscribe("org:{claim.org}:*"))
	token := hs256(`{"photo":"` + strings.Repeat("x", 4000) + `",` + usualClaims[1:])
	if held := heldBytes(t, v, token); held > 600 {
		t.Errorf("an identity holds %.0f bytes", held)
	}
}

func BenchmarkVerify(b *testing.B) {
	for _, c := range []struct {
		name, algorithm string
		key             any
		users           []string
	}{
		{"HS256", "HS256", secret, nil},
		{"HS256-placeholders", "HS256", secret, []string{"user:{sub}:*", "org:{claim.org}:*"}},
		{"RS256", "RS256", rsaKey, nil},
		{"ES256", "ES256", ecKey, nil},
		{"Ed25519", "EdDSA", edKey, nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			options := usersMaySubscribe(c.users...)
			options.PublicKeys = [][]byte{publicPEM(rsaKey), publicPEM(ecKey), publicPEM(edKey)}
			v := newVerifier(b, options)
			token := signRaw(c.algorithm, c.key, `{"alg":"`+c.algorithm+`","typ":"JWT"}`, usualClaims)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := v.Verify(token); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(heldBytes(b, v, token), "held-B")
		})
	}
}

func BenchmarkCanPublish(b *testing.B) {
	id := accept(b, newVerifier(b, Options{}), hs256(usualClaims))
	for b.Loop() {
		if !id.CanPublish("tenant.1234.device.56789") {
			b.Fatal("refused")
		}
	}
}
