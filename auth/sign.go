package auth

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Token says what Sign puts in a token.
type Token struct {
	// User becomes sub. Only backend and admin tokens may leave it empty.
	User string
	// Issuer and Audience become iss and aud, when set.
	Issuer, Audience string
	// TTL is the token's life, rounded up to whole seconds. Zero means one hour.
	TTL    time.Duration
	Grants Grants
	// Backend and Admin mean the same as in Identity.
	Backend, Admin bool
}

// Sign returns an HS256 token that is valid from now.
func Sign(secret []byte, t Token) (string, error) {
	if err := checkSecret(secret); err != nil {
		return "", fmt.Errorf("jwt-secret: %w", err)
	}
	if err := checkStrayCharacters(t.Issuer, t.Audience, ""); err != nil {
		return "", err
	}
	granted := rights{Grants: t.Grants, Backend: t.Backend, Admin: t.Admin}
	if err := checkUser(t.User, granted); err != nil {
		return "", err
	}
	now, life := time.Now().Unix(), math.Ceil(cmp.Or(t.TTL, time.Hour).Seconds())
	body := jwt.MapClaims{"iat": now, "exp": now + int64(life), "sluice": granted}
	for name, value := range map[string]string{"sub": t.User, "iss": t.Issuer, "aud": t.Audience} {
		if value != "" {
			body[name] = value
		}
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, body).SignedString(secret)
	if len(token) > maxTokenSize {
		return "", errTooLong
	}
	return token, err
}
