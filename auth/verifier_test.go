package auth

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"
)

func TestSignedTokenGrantsWhatItSays(t *testing.T) {
	v := newVerifier(t, Options{Issuer: "login", Audience: "app"})
	id := accept(t, v, must(Sign(secret, Token{
		User: "zoë", Issuer: "login", Audience: "app",
		Grants: Grants{Subscribe: []string{"org.1.*", "room.?"}, Publish: []string{"room.1"}},
	})))
	if id.User != "zoë" || id.ExpiresAt-id.IssuedAt != 3600 || id.Anonymous || id.Unlimited() || !id.HasGrants() {
		t.Errorf("got %+v", id)
	}
	wantGranted(t, id.CanSubscribe, "org.1.cpu", "room.2", "!org.2.cpu", "!room.22")
	wantGranted(t, id.CanPSubscribe, "org.1.cpu.*", "room.?", "!org.1*", "!org.[12].*", "!room.*")
	wantGranted(t, id.CanPublish, "room.1", "!room.2", "!org.1.cpu")
}

func TestSignWritesTheDocumentedClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token := must(Sign(secret, Token{User: "alice", TTL: 1500 * time.Millisecond, Grants: Grants{Publish: []string{"a"}}}))
		got := must(jwt.Parse(token, func(*jwt.Token) (any, error) { return secret, nil }, jwt.WithValidMethods([]string{"HS256"})))
		now := float64(time.Now().Unix())
		want := jwt.MapClaims{"sub": "alice", "iat": now, "exp": now + 2, "sluice": map[string]any{"publish": []any{"a"}}}
		if !reflect.DeepEqual(got.Claims, want) {
			t.Errorf("got %v, want %v", got.Claims, want)
		}
	})
}

func TestSignRefusesWhatVerifyWould(t *testing.T) {
	_, err := Sign(secret[:31], Token{User: "alice"})
	wantError(t, err, "jwt-secret", "31 bytes")
	for reason, token := range map[string]Token{
		"no sub":            {},
		"UTF-8":             {User: "\xff"},
		"longer than 512":   {User: strings.Repeat("a", 513)},
		"longer than 65536": {User: "a", Grants: Grants{Publish: []string{strings.Repeat("a", maxTokenSize)}}},
	} {
		_, err := Sign(secret, token)
		wantError(t, err, reason)
	}
}

func TestRoles(t *testing.T) {
	v := newVerifier(t, Options{})
	backend := accept(t, v, must(Sign(secret, Token{Backend: true})))
	if !backend.Unlimited() || backend.Admin || backend.HasGrants() || backend.CanPublish("a") {
		t.Errorf("backend: %+v", backend)
	}
	for _, id := range []*Identity{accept(t, v, must(Sign(secret, Token{Admin: true}))), Everything(), must(v.Regrant(Everything()))} {
		if !id.Unlimited() || !id.HasGrants() || !id.CanPublish("a") || !id.CanSubscribe("a") || !id.CanPSubscribe("*") {
			t.Errorf("admin: %+v", id)
		}
	}
	if id := v.Anonymous(); !id.Anonymous || id.HasGrants() || id.Unlimited() || !Everything().Anonymous {
		t.Errorf("anonymous: %+v", id)
	}
}

var refusals = []struct{ token, reason string }{
	{" \n", "empty"},
	{"hunter2", "malformed"},
	{"hunter2.hunter2.hunter2", "malformed"},
	{"Bearer " + hs256(alice), "malformed"},
	{hs256(alice) + ".x", "malformed"},
	{hs256(alice) + "=", "malformed"},
	{signRaw("HS256", secret, `{"alg":"none","alg":"HS256"}`, alice), "header"},
	{signRaw("HS256", secret, `{"alg":["hunter2"]}`, alice), "header"},
	{signRaw("HS256", otherSecret, `{"alg":"HS256"}`, `not JSON`), "signature is invalid"},
	{hs256(`{"sub":hunter2}`), "JSON object"},
	{hs256(alice + alice), "JSON object"},
	{hs256(strings.Repeat("[", 20_000)), "JSON object"},
	{strings.Repeat("a", maxTokenSize+1), "longer than 65536"},
	{signRaw("none", jwt.UnsafeAllowNoneSignatureType, `{"alg":"none"}`, alice), "unsigned"},
	{signRaw("HS256", secret, `{"alg":"hunter2"}`, alice), "alg"},
	{signRaw("HS256", secret, `{"ALG":"HS256"}`, alice), "alg"},
	{signRaw("HS256", secret, `null`, alice), "alg"},
	{signRaw("HS256", secret, `{"alg":"HS256","crit":["b64"]}`, alice), "crit"},
	{signRaw("HS256", secret, `{"alg":"HS512"}`, alice), "signature is invalid"},
	{aliceBy("HS256", otherSecret, ""), "signature is invalid"},
	{signRaw("HS256", otherSecret, `{"alg":"HS256"}`, `{"exp":1}`), "signature is invalid"},
	{strings.TrimRightFunc(hs256(alice), func(r rune) bool { return r != '.' }), "signature is invalid"},
	{aliceBy("EdDSA", edKey, ""), "no key for its algorithm, EdDSA"},
	{hs256(`null`), "no exp"},
	{hs256(`["hunter2"]`), "JSON object"},
	{hs256(`{"sub":"a","sub":"hunter2","exp":8e9}`), "distinct names"},
	{hs256(`{"sub":"a"}`), "no exp"},
	{hs256(`{"sub":"a","exp":null}`), "no exp"},
	{hs256(`{"sub":"a","EXP":8e9}`), "no exp"},
	{hs256(`{"sub":"a","exp":"8000000000"}`), "exp claim must be a number"},
	{hs256(`{"sub":"a","exp":0}`), "expired"},
	{hs256(`{"sub":"a","exp":-1e400}`), "expired"},
	{hs256(`{"exp":8e9}`), "no sub"},
	{hs256(`{"Sub":"a","exp":8e9}`), "no sub"},
	{hs256(`{"sub":null,"exp":8e9}`), "no sub"},
	{hs256(`{"exp":8e9,"sluice":{"Admin":true}}`), "no sub"},
	{hs256(`{"exp":8e9,"Sluice":{"admin":true},"admin":true}`), "no sub"},
	{hs256(`{"sub":7,"exp":8e9}`), "must be a string"},
	{hs256(`{"sub":"a\ud83d","exp":8e9}`), "UTF-8"},
	{hs256("{\"sub\":\"a\xff\",\"exp\":8e9}"), "UTF-8"},
	{userToken(""), "no sub"},
	{userToken(strings.Repeat("é", 257)), "longer than 512"},
	{userToken("a", `"nbf":1e400`), "nbf"},
	{userToken("a", `"nbf":"hunter2"`), "nbf claim must be a number"},
	{userToken("a", `"iat":1799996400000`), "iat"},
	{userToken("a", `"sluice":"hunter2"`), "sluice claim"},
	{userToken("a", `"sluice":{"subscribe":"hunter2"}`), "lists of strings"},
	{userToken("a", `"sluice":{"admin":"true"}`), "booleans"},
	{userToken("a", `"sluice":{"subscribe":["hunter2\ud83d"]}`), "valid UTF-8"},
	{userToken("a", "\"sluice\":{\"publish\":[\"hunter2\xff\"]}"), "valid UTF-8"},
}

func TestRefusalsNameTheCheckAndNotTheToken(t *testing.T) {
	v := newVerifier(t, Options{})
	for i, c := range refusals {
		t.Run(fmt.Sprint(i, c.reason), func(t *testing.T) {
			refuse(t, v, c.token, c.reason)
			if _, err := v.Verify(c.token); strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error quotes the token: %v", err)
			}
		})
	}
}

func TestEveryChangedCharacterIsRefused(t *testing.T) {
	v, token := newVerifier(t, Options{}), hs256(alice)
	for i := range token {
		refuse(t, v, token[:i]+string(token[i]^1)+token[i+1:], "the token")
	}
}

func TestHarmlessOdditiesPass(t *testing.T) {
	v := newVerifier(t, Options{})
	for _, token := range []string{
		" " + hs256(alice) + "\r\n",
		userToken(strings.Repeat("é", 256)),
		userToken("a", `"name":"cut \ud83d"`, `"iss":7`, `"aud":{}`, `"nbf":null`),
		signRaw("HS256", secret, `{"alg":"HS256","kid":7,"crit":null,"x5c":[{}]}`, alice),
		userToken("a", `"sluice":null`),
		userToken("a", `"sluice":{"later":1,"publish":null}`),
		userToken("a", `"pad":"`+strings.Repeat("x", maxTokenSize*3/4-100)+`"`),
	} {
		accept(t, v, token)
	}
}

func TestDates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, now := newVerifier(t, Options{}), time.Now().Unix()
		in := func(claim string, seconds int64) string { return fmt.Sprintf(`"%s":%d`, claim, now+seconds) }

		accept(t, v, userToken("a", in("nbf", 30), in("iat", 30)))
		refuse(t, v, userToken("a", in("nbf", 31)), "31 s (nbf)")
		refuse(t, v, userToken("a", in("iat", 31)), "(iat)")

		token := hs256(`{"sub":"a",` + in("exp", 10) + `.75}`)
		time.Sleep(10*time.Second - time.Nanosecond)
		if id := accept(t, v, token); id.ExpiresAt != now+10 || id.IssuedAt != 0 {
			t.Errorf("got %+v", id)
		}
		time.Sleep(time.Nanosecond)
		refuse(t, v, token, "expired")

		for _, huge := range []string{"9223372036854775807", "18446744073709551616", "1e300", "1e400"} {
			expires := time.Unix(accept(t, v, hs256(`{"sub":"a","exp":`+huge+`}`)).ExpiresAt, 0)
			if expires.Year() != 2255 || expires.UnixNano() < 0 {
				t.Errorf("exp %s gives %v", huge, expires)
			}
		}
	})
}

func TestIssuerAndAudience(t *testing.T) {
	v := newVerifier(t, Options{Issuer: "https://login/", Audience: "app"})
	const iss = `"iss":"https:\/\/login\/"`
	accept(t, v, userToken("a", iss, `"aud":"app"`))
	accept(t, v, userToken("a", iss, `"aud":["other", "app"]`))
	refuse(t, v, userToken("a", `"aud":"app"`), "(iss)")
	refuse(t, v, userToken("a", `"iss":"https://login"`, `"aud":"app"`), "(iss)")
	refuse(t, v, userToken("a", iss, `"sluice":{"admin":true}`), "(aud)")
	for _, aud := range []string{`"App"`, `"app2"`, `[]`, `[["app"]]`, `null`} {
		refuse(t, v, userToken("a", iss, `"aud":`+aud), "(aud)")
	}
}

func TestReloadRotatesSecretsOrChangesNothing(t *testing.T) {
	v := newVerifier(t, Options{})
	before, after := aliceBy("HS256", secret, ""), aliceBy("HS256", otherSecret, "")
	wantError(t, v.Reload(Options{Secrets: [][]byte{otherSecret}, Users: Grants{Publish: []string{"{sub}*"}}}), "grants.users")
	accept(t, v, before)
	refuse(t, v, after, "signature")

	reload(t, v, Options{Secrets: [][]byte{otherSecret, secret}})
	accept(t, v, before)
	accept(t, v, after)

	reload(t, v, Options{Secrets: [][]byte{otherSecret}})
	refuse(t, v, before, "signature")
	v.Close()
	accept(t, v, after)
	wantError(t, v.Reload(Options{}), "closed")
}

func reload(t testing.TB, v *Verifier, options Options) {
	t.Helper()
	if err := v.Reload(options); err != nil {
		t.Fatal(err)
	}
}

func TestReloadIsAtomic(t *testing.T) {
	// Each token is good under the keys of one side and the audience of the other.
	sides := []Options{{Secrets: [][]byte{secret}, Audience: "other"}, {Secrets: [][]byte{otherSecret}, Audience: "app"}}
	v, token := newVerifier(t, sides[0]), hs256(alice)
	done := make(chan struct{})
	var reloader sync.WaitGroup
	reloader.Go(func() {
		defer close(done)
		for i := range 20_000 {
			if err := v.Reload(sides[i%2]); err != nil {
				t.Error(err)
			}
		}
	})
	defer reloader.Wait()
	for {
		select {
		case <-done:
			return
		default:
			refuse(t, v, token, "the token's")
		}
	}
}

func FuzzVerify(f *testing.F) {
	for _, c := range refusals {
		if len(c.token) < 1000 {
			f.Add(c.token)
		}
	}
	v := newVerifier(f, Options{Secrets: [][]byte{[]byte("no token was ever signed with this secret")}, PublicKeys: [][]byte{publicPEM(newECKey(ecKey.Curve))}})
	f.Fuzz(func(t *testing.T, token string) { refuse(t, v, token, "the token") })
}

func FuzzClaims(f *testing.F) {
	f.Add(alice)
	f.Add(`{"sub":"a*","exp":1e10,"org":["x",7,null],"sluice":{"backend":true,"publish":["a"]}}`)
	v := newVerifier(f, Options{Users: Grants{Subscribe: []string{"org:{claim.org}:{sub}"}}})
	f.Fuzz(func(t *testing.T, claims string) {
		id, err := v.Verify(hs256(claims))
		if err != nil {
			wantError(t, err, "the token")
		} else if id.User == "" && !id.Unlimited() || !utf8.ValidString(id.User) || id.ExpiresAt < time.Now().Unix()-60 || id.ExpiresAt > maxDate {
			t.Errorf("accepted as %+v", id)
		}
	})
}
