package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/sluice/sluice/cmd/sluice/internal/why"
	"github.com/sluice/sluice/internal/wire"
)

type whyCommand struct {
	User    string `required:"" env:"-" placeholder:"NAME" help:"The sub of the user's token."`
	Channel string `required:"" env:"-" placeholder:"NAME" help:"The channel that the message was published to."`
	Remote  `embed:""`
}

func (whyCommand) Help() string {
	return `It looks at the user's sessions on all nodes, and needs an admin token. The exit code is the best that holds for any session:

    0  receiving         4  refused
    2  not connected     5  behind, or paused
    3  not subscribed    6  unknown, since a node did not answer

It is 1 if the gateway could not be asked.

Example:

    sluice why --user alice --channel room.1`
}

func (c *whyCommand) Run() error {
	answer, err := c.call(http.MethodGet, "api/why", url.Values{"user": {c.User}, "channel": {c.Channel}}, nil)
	if refused, _ := errors.AsType[wire.Refusal](err); refused.Code == "not_found" {
		return errors.New("the gateway has no /api/why: check --url, or upgrade the node that it leads to")
	} else if err != nil {
		return err
	}
	var report why.Report
	if json.Unmarshal(answer, &report) != nil || report.Nodes == 0 {
		return errors.New("the answer is not a Sluice gateway's; check --url")
	}
	text, outcome := report.Explain(c.User, c.Channel)
	if _, err := fmt.Print(text); err != nil || outcome == why.Receiving {
		return err
	}
	return exitCode(outcome)
}
