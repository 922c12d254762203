package auth

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"
	"unique"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxUserSize = 512
	// MaxSIDSize is the longest sid claim, in bytes, that counts as one.
	MaxSIDSize = 512
	// ClockLeeway, in seconds, forgives an issuer whose clock is ahead. Expiry gets none.
	ClockLeeway = 30
	// maxDate, in the year 2255, stands for any later one: as nanoseconds it still fits an int64.
	maxDate = 9_000_000_000
)

var errUserText = errors.New("the token's sub claim must be a string of valid UTF-8")

// claims are those that mean something in every token. The shape of those that name
// the issuer and the audience matters only once a setting asks about them.
type claims struct {
	Subject   exactText      `json:"sub"`
	SID       jsontext.Value `json:"sid"`
	Issuer    exactText      `json:"iss"`
	Audience  jsontext.Value `json:"aud"`
	ExpiresAt date           `json:"exp"`
	NotBefore date           `json:"nbf"`
	IssuedAt  date           `json:"iat"`
	Rights    rights         `json:"sluice"`

	ClientID        jsontext.Value `json:"client_id"`
	AuthorizedParty jsontext.Value `json:"azp"`
}

type rights struct {
	Grants
	Backend bool `json:"backend,omitzero"`
	Admin   bool `json:"admin,omitzero"`
}

// UnmarshalJSON reads strictly, since repairing the text of a grant would turn it into another's.
func (r *rights) UnmarshalJSON(text []byte) error {
	type fields rights
	return json.Unmarshal(text, (*fields)(r))
}

// date is a claim in Unix seconds, rounded down and held between 0 and maxDate.
type date struct {
	unix    int64
	present bool
}

func (d *date) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	seconds, err := strconv.ParseFloat(string(text), 64)
	if err != nil && !math.IsInf(seconds, 0) {
		return err
	}
	*d = date{unix: int64(max(0, min(seconds, maxDate))), present: true}
	return nil
}

// identify checks the claims of a token that the key has signed.
func (s *settings) identify(token *signedToken, signer *key, now time.Time) (*Identity, error) {
	var c claims
	if err := json.Unmarshal(token.claims, &c, lenientText); err != nil {
		return nil, c.refusal(explainDecoding(err))
	}
	if err := c.checkDates(now.Unix()); err != nil {
		return nil, c.refusal(err)
	}
	from := source{key: signer.fingerprint, algorithm: token.method.Alg(), fromJWKS: signer.fromJWKS, issuer: c.Issuer.value, audiences: c.audiences()}
	if err := s.checkParties(from); err != nil {
		return nil, c.refusal(err)
	}
	if c.Subject.wrong {
		return nil, errUserText
	}
	if err := checkUser(c.Subject.value, c.Rights); err != nil {
		return nil, err
	}

	id := &Identity{
		User:      c.Subject.value,
		IssuedAt:  c.IssuedAt.unix,
		ExpiresAt: c.ExpiresAt.unix,
		Backend:   c.Rights.Backend,
		Admin:     c.Rights.Admin,
		source:    unique.Make(from),
	}
	if sid := ParseSID(c.SID); sid != "" {
		id.sid = new(sid)
	}
	if id.Admin {
		return id, nil
	}
	named, err := namedClaims(token.claims, s.policy.claimNames)
	if err != nil {
		return nil, explainDecoding(err)
	}
	id.own = c.Rights.Grants
	s.policy.grant(id, named)
	return id, nil
}

// ParseSID reads the JSON of a sid claim: a string, or a number as it is written. Anything else is none, and gives "".
func ParseSID(value []byte) string {
	if sid, ok := stringOrNumber(value); ok && len(sid) <= MaxSIDSize {
		return sid
	}
	return ""
}

func (c *claims) checkDates(now int64) error {
	switch {
	case !c.ExpiresAt.present:
		return errors.New("the token has no exp claim, which is required")
	case c.ExpiresAt.unix <= now:
		return fmt.Errorf("the token expired %d s ago (exp)", now-c.ExpiresAt.unix)
	case c.NotBefore.unix > now+ClockLeeway:
		return fmt.Errorf("the token is not valid for another %d s (nbf)", c.NotBefore.unix-now)
	case c.IssuedAt.unix > now+ClockLeeway:
		return errors.New("the token was issued in the future (iat): check the issuer's clock, and that it counts in seconds")
	}
	return nil
}

func checkUser(user string, r rights) error {
	switch {
	case user == "" && !r.Backend && !r.Admin:
		return errors.New("the token has no sub claim, which all but backend and admin tokens need")
	case len(user) > maxUserSize:
		return fmt.Errorf("the token's sub claim is longer than %d bytes", maxUserSize)
	case !utf8.ValidString(user):
		return errUserText
	}
	return nil
}

// explainDecoding names the claim of the wrong type, without the value that the decoder would quote.
func explainDecoding(err error) error {
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		for name := range wrong.JSONPointer.Tokens() {
			if name == "sluice" {
				return errors.New("the token's sluice claim must be an object, with subscribe, publish and presence as lists of strings in valid UTF-8, and backend and admin as booleans")
			}
			return fmt.Errorf("the token's %s claim must be a number of seconds", name)
		}
	}
	return errors.New("the token's claims are not one JSON object with distinct names")
}
