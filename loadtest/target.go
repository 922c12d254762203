package loadtest

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/auth"
)

// A Target is a gateway and the way to log in to it. With neither a Token nor a Secret, clients have no token.
type Target struct {
	URL string // the base, such as http://127.0.0.1:8080

	Token                    string // for every connection, in place of signed ones
	Secret, Issuer, Audience string // to sign a token for each

	PID int // of the process, if Launch started it
}

func (t Target) base() (*url.URL, error) {
	base, err := url.Parse(t.URL)
	if err == nil {
		base.Scheme = strings.Replace(base.Scheme, "ws", "http", 1)
	}
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" || base.User != nil || base.RawQuery != "" {
		return nil, errors.New("--url takes a gateway's base URL, such as http://127.0.0.1:8080, with no password or query")
	}
	base.Path = "/" + strings.Trim(base.Path, "/")
	return base, nil
}

// token returns one that outlasts a run of the given length.
func (t Target) token(wanted auth.Token, run time.Duration) (string, error) {
	if t.Token != "" || t.Secret == "" {
		return strings.TrimSpace(t.Token), nil
	}
	wanted.Issuer, wanted.Audience, wanted.TTL = t.Issuer, t.Audience, run+time.Hour
	return auth.Sign([]byte(t.Secret), wanted)
}
