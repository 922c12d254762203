package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway"
)

type tokenCommand struct {
	Sub       string        `env:"-" placeholder:"NAME" help:"The user. Only a backend or admin token may have none."`
	Subscribe []string      `env:"-" sep:"none" placeholder:"GLOB" help:"Grants subscribing. Repeat it for more."`
	Publish   []string      `env:"-" sep:"none" placeholder:"GLOB" help:"Grants publishing. Repeat it for more."`
	Presence  []string      `env:"-" sep:"none" placeholder:"GLOB" help:"Grants appearing in presence, which publishing does too. Repeat it for more."`
	TTL       time.Duration `env:"-" name:"ttl" default:"1h" help:"How long the token is valid."`
	Backend   bool          `env:"-" help:"Lifts the rate and per-user limits."`
	Admin     bool          `env:"-" help:"Lifts them too, and grants everything."`

	ConfigFile      `embed:""`
	gateway.Signing `embed:""`
}

func (tokenCommand) Help() string {
	return "Example:\n\n    sluice token --sub alice --subscribe 'room.*' --publish 'room.*'"
}

func (c *tokenCommand) Run() error {
	switch {
	case c.JWTSecret == "":
		return errors.New("there is no key to sign with: set SLUICE_JWT_SECRET, --jwt-secret or --config as for the gateway " +
			"(under --dev, ask the gateway itself: /dev/token?sub=NAME)")
	case c.Sub == "" && !c.Backend && !c.Admin:
		return errors.New("say whom the token is for, with --sub")
	case c.TTL <= 0:
		return errors.New("--ttl must be more than 0")
	}
	token, err := auth.Sign([]byte(c.JWTSecret), auth.Token{User: c.Sub, Issuer: c.JWTIssuer, Audience: c.JWTAudience, TTL: c.TTL,
		Grants: auth.Grants{Subscribe: c.Subscribe, Publish: c.Publish, Presence: c.Presence}, Backend: c.Backend, Admin: c.Admin})
	if err == nil {
		_, err = fmt.Println(token)
	}
	return err
}
