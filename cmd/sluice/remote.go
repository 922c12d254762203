package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/wire"
)

// Remote is a gateway that a command talks to.
type Remote struct {
	URL   string `name:"url" default:"http://127.0.0.1:8080" help:"The gateway's base URL."`
	Token string `secret:"" placeholder:"TOKEN" help:"A token, unless the gateway runs with --dev."`
}

// route returns the URL of one of the gateway's paths.
func (r *Remote) route(path string) (string, error) {
	base, err := url.Parse(r.URL)
	if err != nil || base.Host == "" || !strings.HasPrefix(base.Scheme, "http") && !strings.HasPrefix(base.Scheme, "ws") {
		return "", fmt.Errorf("--url: %q is not a URL such as http://127.0.0.1:8080", r.URL)
	}
	base.Scheme = strings.Replace(base.Scheme, "ws", "http", 1)
	return base.JoinPath(path).String(), nil
}

// call makes one request with the token, and returns the answer's body. The gateway's own error is a wire.Refusal.
func (r *Remote) call(method, path string, query url.Values, body []byte) ([]byte, error) {
	route, err := r.route(path)
	if err != nil {
		return nil, err
	}
	if query != nil {
		route += "?" + query.Encode()
	}
	answer, err := wire.Call(&http.Client{Timeout: requestTimeout + uploadTime(len(body))}, method, route, r.Token, body)
	if _, refused := errors.AsType[wire.Refusal](err); err != nil && !refused {
		return nil, fmt.Errorf("the gateway did not answer: %w", err)
	}
	return answer, err
}
