package auth

import "errors"

// A userError is the refusal of a token whose signature is good, so that its sub can be believed.
type userError struct {
	error
	user string
}

func (e *userError) Unwrap() error { return e.error }

func (c *claims) refusal(err error) error {
	if checkUser(c.Subject.value, rights{}) != nil {
		return err
	}
	return &userError{err, c.Subject.value}
}

// RefusedUser returns whose token an error of Verify is about, or "" if that is not certain.
func RefusedUser(err error) string {
	if refused, is := errors.AsType[*userError](err); is {
		return refused.user
	}
	return ""
}
