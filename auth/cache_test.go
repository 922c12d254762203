package auth

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestACachedTokenIsVerifiedOnceUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, token := newVerifier(t, Options{}), hs256(fmt.Sprintf(`{"sub":"alice","exp":%d}`, time.Now().Unix()+60))
		first := must(v.VerifyCached(token))
		time.Sleep(time.Minute - time.Nanosecond)
		if must(v.VerifyCached(token)) != first {
			t.Error("it was verified again")
		}
		time.Sleep(time.Nanosecond)
		_, err := v.VerifyCached(token)
		wantError(t, err, "expired")
	})
}

func TestAReloadEmptiesTheCache(t *testing.T) {
	v, token := newVerifier(t, usersMaySubscribe("news")), userToken("alice")
	must(v.VerifyCached(token))
	if err := v.Reload(Options{Secrets: [][]byte{secret}}); err != nil || must(v.VerifyCached(token)).CanSubscribe("news") {
		t.Errorf("the grant outlived a reload: %v", err)
	}
	if err := v.Reload(Options{Secrets: [][]byte{[]byte(strings.Repeat("k", 32))}}); err != nil {
		t.Fatal(err)
	}
	_, err := v.VerifyCached(token)
	wantError(t, err, "signature is invalid")
}

func TestAWithdrawnKeyEmptiesTheCache(t *testing.T) {
	i := newIssuer(t, servingKeys(jwk("old", ecKey)))
	v, token := i.readyVerifier(t), aliceBy("ES256", ecKey, "old")
	must(v.VerifyCached(token))
	i.answer.Store(servingKeys(jwk("new", edKey)))
	must(v.VerifyCached(aliceBy("EdDSA", edKey, "new")))
	_, err := v.VerifyCached(token)
	wantError(t, err, "signature")
}

func TestTheCacheIsBounded(t *testing.T) {
	v, padding := newVerifier(t, Options{}), `"padding":"`+strings.Repeat("x", 30_000)+`"`
	for i := range 500 {
		must(v.VerifyCached(userToken(fmt.Sprint(i), padding)))
	}
	cache := &v.settings.Load().cache
	if held := (len(cache.current) + len(cache.previous)) * 40_000; held == 0 || held > 2*cacheBytes {
		t.Errorf("it holds %d bytes of tokens", held)
	}
}
