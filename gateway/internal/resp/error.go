package resp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/gateway/internal/session"
)

// A redisError is an error in Redis's own words, which begin with its kind. Clients go by them.
type redisError string

func (e redisError) Error() string { return string(e) }

func errorf(format string, args ...any) error { return redisError(fmt.Sprintf(format, args...)) }

// A rewording is a session's refusal, put in Redis's words.
type rewording struct {
	words redisError
	cause error
}

func (r *rewording) Error() string { return string(r.words) }
func (r *rewording) Unwrap() error { return r.words }

func reword(cause error, words string) error { return &rewording{redisError(words), cause} }

// causeOf returns an error as an operator is told of it, and whether it is worth a line in the log.
// Clients probe for commands that we lack, and Redis's words for that go on to quote the arguments.
func causeOf(err error) (cause error, worthLogging bool) {
	if r, is := errors.AsType[*rewording](err); is {
		return causeOf(r.cause)
	}
	if _, worded := errors.AsType[redisError](err); !worded {
		return err, true
	}
	if words, _, quotes := strings.Cut(err.Error(), " '"); quotes {
		return errors.New(words + " …"), false
	}
	return err, false
}

var errNoAuth = reword(session.ErrUnauthenticated, "NOAUTH Authentication required.")

const (
	errSyntax     = redisError("ERR syntax error")
	errNotInteger = redisError("ERR value is not an integer or out of range")
)

func errArity(command string) error {
	return errorf("ERR wrong number of arguments for '%s' command", command)
}

// maxQuoted is how much of a client's text an error repeats.
const maxQuoted = 128

func errUnknown(args [][]byte) error {
	text := fmt.Sprintf("ERR unknown command '%s'", excerpt(args[0]))
	if len(args) == 1 {
		return redisError(text)
	}
	var quoted []byte
	for _, arg := range args[1:] {
		if len(quoted) >= maxQuoted {
			break
		}
		quoted = fmt.Appendf(quoted, "'%s' ", arg[:min(len(arg), maxQuoted-len(quoted))])
	}
	return errorf("%s, with args beginning with: %s", text, quoted)
}

func excerpt(text []byte) []byte { return text[:min(len(text), maxQuoted)] }

// describe returns an error as Redis would begin it.
func describe(err error) string {
	if _, worded := errors.AsType[redisError](err); worded {
		return err.Error()
	}
	switch code := session.CodeOf(err); code {
	case session.Unauthorized:
		return "NOAUTH " + err.Error()
	case session.Forbidden:
		return "NOPERM " + err.Error()
	default:
		label := string(code) + ": "
		return "ERR " + label + strings.TrimPrefix(err.Error(), label)
	}
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func appendError(dst []byte, err error) []byte {
	return append(append(append(dst, '-'), oneLine.Replace(session.Redact(describe(err)))...), crlf...)
}
