package main

import (
	"fmt"

	"github.com/alecthomas/kong"
)

type checkCommand struct {
	Settings `embed:""`
}

func (checkCommand) Help() string {
	return "It takes all that serve takes, and exits 1 with the first thing that is wrong.\n\nExample:\n\n    sluice check --config sluice.yaml"
}

func (c *checkCommand) Run(ctx *kong.Context, files files) error {
	log := c.logger()
	err := c.checkVariables(ctx.Model, log)
	if err == nil {
		_, err = c.load(files)
	}
	if err == nil {
		err = c.options(log).Check()
	}
	if err == nil {
		_, err = fmt.Println("The settings are valid.")
	}
	return err
}
