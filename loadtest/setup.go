package loadtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
)

// What follows the plan's prefix in the names that a gateway's settings must single out.
const (
	keptNames    = "kept."
	historyNames = "history."
	publicNames  = "public."
)

// Settings returns the YAML that the plan needs in the gateway's settings file, or "" if it needs none.
func (p Plan) Settings() string {
	if !p.bystanders {
		return ""
	}
	text := fmt.Sprintf("channels:\n  - { match: %q, keep: 1 }\n  - { match: %q, keep: %d }\n",
		p.Prefix+keptNames+"*", p.Prefix+historyNames+"*", historyMessages)
	// Only where it is needed, since it also lets other clients stay without a token.
	if slices.Contains(p.Greed, anonymousPatterns) {
		text += fmt.Sprintf("grants:\n  anonymous: { subscribe: [%q] }\n", p.Prefix+publicNames+"*")
	}
	return text
}

func (r *run) lacksSettings(symptom string) error {
	return fmt.Errorf("%s. The gateway's settings file needs:\n\n%s", symptom, r.plan.Settings())
}

// name returns a name of this run's own, in one of the groups above.
func (r *run) name(group, rest string) string { return r.plan.Prefix + group + r.id + "." + rest }

// tokenFor returns a token that may use all of the test's names. Without a user, it is a backend's.
func (r *run) tokenFor(user string) (string, error) {
	all := []string{r.plan.Prefix + "*"}
	return r.target.token(auth.Token{User: user, Backend: user == "", Grants: auth.Grants{Subscribe: all, Publish: all}}, r.plan.Duration)
}

func (r *run) dialBackend(ctx context.Context, commands [][]byte) (*client.Conn, error) {
	token, err := r.tokenFor("")
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, client.Login{URL: r.socketURL, Token: token, Commands: commands})
}

// backend has a backend carry out commands, and keeps its session until the context ends.
func (r *run) backend(ctx context.Context, commands [][]byte) (*client.Conn, error) {
	conn, err := r.dialBackend(ctx, commands)
	if err == nil {
		context.AfterFunc(ctx, conn.Abort)
		r.others.Go(func() { _ = conn.Listen(func(client.Event) bool { return false }) }) // to answer pings
	}
	return conn, err
}

type subscribed struct {
	wire.Reply
	Cursor    string
	Recovered bool
}

// probe returns the answer to a subscription, whose channel must be kept.
func (r *run) probe(ctx context.Context, channel, since string) (answer subscribed, err error) {
	conn, err := r.dialBackend(ctx, nil)
	if err != nil {
		return answer, err
	}
	defer conn.Abort()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	context.AfterFunc(ctx, conn.Abort)
	if _, err = conn.Write(client.AppendText(nil, subscribeSince(channel, since))); err == nil {
		err = conn.Listen(func(e client.Event) bool { return (e.Is("ok") || e.Is("error")) && json.Unmarshal(e, &answer) == nil })
	}
	switch {
	case err != nil:
		err = cmp.Or(ctx.Err(), err)
	case answer.Type == "error":
		err = answer.Refusal
	case answer.Cursor == "":
		err = r.lacksSettings(channel + " is not kept")
	}
	return answer, err
}

func (r *run) checkKept(ctx context.Context) error {
	_, err := r.probe(ctx, r.name(keptNames, "0"), "")
	return err
}
