package hooks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/hub/engine"
)

const (
	// MaxCalls is how many questions a node has under way at most, and how many connections it keeps for them.
	MaxCalls  = 64
	maxAnswer = 1 << 20
	// minSecret is the least that Standard Webhooks allows, in bytes.
	minSecret = 24
)

// NewClient returns one for OverHTTP. It follows no redirect, which could hand a signed request to anyone.
func NewClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: MaxCalls, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// An endpoint is one of the backend's URLs.
type endpoint struct {
	client *http.Client
	url    string
	signer *standardwebhooks.Webhook
}

// OverHTTP returns the functions that call the URLs, either of which may be empty. Its errors quote neither them nor the secret.
func OverHTTP(client *http.Client, authorizeURL, webhookURL, secret string) (functions Functions, err error) {
	if authorizeURL == "" && webhookURL == "" {
		return functions, nil
	}
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !prefixed || err != nil || len(key) < minSecret {
		return functions, fmt.Errorf("hook-secret: authorize-url and webhook-url need whsec_ and at least %d bytes in base64; "+
			"make one with: echo whsec_$(openssl rand -base64 32)", minSecret)
	}
	signer, _ := standardwebhooks.NewWebhookRaw(key) // it refuses only an empty key
	if authorizeURL != "" {
		functions.Authorize = endpoint{client, authorizeURL, signer}.authorize
	}
	if webhookURL != "" {
		functions.Webhook = endpoint{client, webhookURL, signer}.announce
	}
	return functions, cmp.Or(checkURL("authorize-url", authorizeURL), checkURL("webhook-url", webhookURL))
}

func checkURL(setting, written string) error {
	if u, err := url.Parse(written); written != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("%s: expected a URL such as https://app.example.com/sluice", setting)
	}
	return nil
}

func (e endpoint) authorize(ctx context.Context, user string, channels []string) (auth.Grants, error) {
	status, body, err := e.post(ctx, rand.Text(), map[string]any{"user": user, "channels": channels})
	var answer *auth.Grants
	switch {
	case err != nil:
	case status != http.StatusOK:
		err = badStatus(status)
	case len(body) > maxAnswer:
		err = fmt.Errorf("the answer is longer than %d bytes", maxAnswer)
	case json.Unmarshal(body, &answer) != nil || answer == nil:
		err = errors.New(`the answer is not a JSON object with "subscribe", "publish" and "presence" as lists of channels`)
	default:
		return *answer, nil
	}
	return auth.Grants{}, err
}

// announce gives the same events the same id, as Standard Webhooks asks of a retry.
func (e endpoint) announce(ctx context.Context, events []engine.PresenceEvent) error {
	status, _, err := e.post(ctx, events[0].ID+"_"+strconv.Itoa(len(events)), map[string]any{"events": events})
	if status/100 == 2 {
		return nil
	}
	return cmp.Or(err, badStatus(status))
}

func badStatus(status int) error {
	if status/100 == 3 {
		return fmt.Errorf("the answer has status %d, and redirects are not followed", status)
	}
	return fmt.Errorf("the answer has status %d", status)
}

// post reads at most one byte more than maxAnswer.
func (e endpoint) post(ctx context.Context, id string, content any) (status int, answer []byte, err error) {
	body, _ := json.Marshal(content) // it holds only text and times
	now := time.Now()
	signature, err := e.signer.Sign(id, now, body)
	if err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	request.Header["Idempotency-Key"] = nil // which is not sent, and lets net/http try again if the backend has just closed an idle connection
	response, err := e.client.Do(request)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // the wrapper quotes the URL, which may hold a credential
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	return response.StatusCode, answer, err
}
