package session

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// A Code is the kind of a refusal, as programs see it.
type Code string

// The kinds of refusal.
const (
	BadRequest   Code = "bad_request"
	Unauthorized Code = "unauthorized"
	Forbidden    Code = "forbidden"
	TooLarge     Code = "too_large"
	TooMany      Code = "too_many"
	RateLimited  Code = "rate_limited"
	Unavailable  Code = "unavailable"
	NotFound     Code = "not_found" // only over HTTP, and not counted as a refusal
)

var refusalCodes = [...]Code{BadRequest, Unauthorized, Forbidden, TooLarge, TooMany, RateLimited, Unavailable}

type refusal struct {
	code    Code
	message string
}

func (r *refusal) Error() string { return r.message }

// Refuse returns an error of the given kind, whose text is for the client.
func Refuse(code Code, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// CodeOf returns the kind of an error that a command met.
func CodeOf(err error) Code {
	if r, is := errors.AsType[*refusal](err); is {
		return r.code
	}
	switch {
	case errors.Is(err, engine.ErrUnavailable), errors.Is(err, auth.ErrUnavailable):
		return Unavailable
	case errors.Is(err, engine.ErrForbidden):
		return Forbidden
	case errors.Is(err, engine.ErrTooLarge):
		return TooLarge
	case errors.Is(err, hub.ErrTooMany):
		return TooMany
	}
	return BadRequest
}
