package gatewaytest

import (
	"maps"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Secret is the key in Options, and signs the tokens below.
const Secret = "a key for tests, of 32 bytes or more"

// Claims are the fields of a token.
type Claims = map[string]any

// Sign returns a token that was issued now and lasts an hour, unless the claims say otherwise.
// A nil value leaves its claim out.
func Sign(secret string, claims Claims) string {
	body := jwt.MapClaims{"iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(body, claims)
	maps.DeleteFunc(body, func(_ string, value any) bool { return value == nil })
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, body).SignedString([]byte(secret))
	if err != nil {
		panic(err) // a claim that JSON cannot hold
	}
	return token
}

// User returns a token that may subscribe and publish within the globs.
func User(name string, globs ...string) string {
	globs = append([]string{}, globs...)
	return Sign(Secret, Claims{"sub": name, "sluice": Claims{"subscribe": globs, "publish": globs}})
}

// Backend returns a token without a user that may subscribe and publish anywhere, at any rate.
func Backend() string {
	return Sign(Secret, Claims{"sluice": Claims{"backend": true, "subscribe": []string{"*"}, "publish": []string{"*"}}})
}

// Admin returns a token without a user that may do everything.
func Admin() string { return Sign(Secret, Claims{"sluice": Claims{"admin": true}}) }
