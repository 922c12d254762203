package auth

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"
)

var errMalformed = errors.New("the token is malformed: a JWT is three base64url parts joined by dots")

// The library decodes a token's parts and checks its signature. Its Parse would read the claims
// before the signature is known to be good, take "EXP" for "exp", and give exp the leeway of nbf.
var decodePart = jwt.NewParser(jwt.WithStrictDecoding()).DecodeSegment

// signedToken is a JWT taken apart. Nothing in it can be trusted until a key has verified it.
type signedToken struct {
	method    jwt.SigningMethod
	keyID     string
	signed    string // the encoded header and claims, which the signature covers
	signature []byte
	claims    []byte // JSON, not yet read
}

type header struct {
	Algorithm string          `json:"alg"`
	KeyID     exactText       `json:"kid"`
	Critical  *jsontext.Value `json:"crit"`
}

func splitToken(text string) (signedToken, error) {
	if strings.Count(text, ".") != 2 {
		return signedToken{}, errMalformed
	}
	first, last := strings.IndexByte(text, '.'), strings.LastIndexByte(text, '.')
	head, headErr := decodePart(text[:first])
	claims, claimsErr := decodePart(text[first+1 : last])
	signature, signatureErr := decodePart(text[last+1:])
	if headErr != nil || claimsErr != nil || signatureErr != nil {
		return signedToken{}, errMalformed
	}

	var h header
	if json.Unmarshal(head, &h, lenientText) != nil { // The decoder's own text may quote the token.
		return signedToken{}, errors.New("the token is malformed: its header is not one JSON object with distinct names and a string as alg")
	}
	method := jwt.GetSigningMethod(canonicalAlgorithm(h.Algorithm))
	switch {
	case method == nil:
		return signedToken{}, errors.New("the token's algorithm (alg) is missing or unknown")
	case method == jwt.SigningMethodNone:
		return signedToken{}, errors.New("the token is unsigned")
	case h.Critical != nil:
		return signedToken{}, errors.New("the token's header demands an extension (crit) that is not supported")
	}
	return signedToken{method: method, keyID: h.KeyID.value, signed: text[:last], signature: signature, claims: claims}, nil
}

// canonicalAlgorithm returns the name by which the library knows an algorithm. EdDSA has a newer one.
func canonicalAlgorithm(algorithm string) string {
	if algorithm == "Ed25519" {
		return "EdDSA"
	}
	return algorithm
}
