// Sluice is a WebSocket real-time gateway. This is its command line.
//
// The settings are declared once, by the tags of gateway.Options. This package adds what belongs to a process:
// listeners, certificates, signals, and the pacing of Go's collector.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/gateway"
)

type commands struct {
	Serve    serveCommand    `cmd:"" help:"Run the gateway."`
	Token    tokenCommand    `cmd:"" help:"Print a token."`
	Pub      pubCommand      `cmd:"" help:"Publish a message, or each line of standard input."`
	Sub      subCommand      `cmd:"" help:"Follow channels or patterns, as JSON lines."`
	Why      whyCommand      `cmd:"" help:"Say why a user gets a channel's messages, or does not."`
	Loadtest loadtestCommand `cmd:"" help:"Put a gateway under load, and report how it does."`
	Check    checkCommand    `cmd:"" help:"Check the settings, and start nothing."`
	Reload   reloadCommand   `cmd:"" help:"Tell the gateway on this machine to reload its settings."`
	Health   healthCommand   `cmd:"" help:"Ask the gateway on this machine whether it is alive."`
	Version  versionCommand  `cmd:"" help:"Print the version."`

	files files
}

// An exitCode is the outcome of a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() {
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	followContainer()
	_, ctx, err := parse(os.Args[1:])
	if err == nil {
		err = ctx.Run()
	}
	if code, is := errors.AsType[exitCode](err); is {
		os.Exit(int(code))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(1)
	}
}

// parse reads the arguments, the environment and the settings file, in that order of precedence.
func parse(args []string) (*commands, *kong.Context, error) {
	defaults := Settings{Listen: defaultListen, Options: gateway.Defaults()}
	cli := commands{Serve: serveCommand{defaults}, Check: checkCommand{defaults}, files: files{}}
	parser, err := kong.New(&cli,
		kong.Name("sluice"),
		kong.Description("A WebSocket real-time gateway. To try it out: sluice serve --dev"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
		kong.PostBuild(useValuesAsDefaults),
		kong.PostBuild(addSecretFiles),
		kong.DefaultEnvars("SLUICE"),
		kong.Bind(cli.files),
	)
	if err != nil {
		return nil, nil, err
	}
	ctx, err := parser.Parse(args)
	if err == nil {
		err = checkValues(ctx)
	}
	if err == nil {
		err = readSecretFiles(ctx, cli.files)
	}
	return &cli, ctx, err
}

// useValuesAsDefaults makes what a flag's field holds before parsing its default, which kong also shows in the help.
func useValuesAsDefaults(k *kong.Kong) error {
	for _, command := range k.Model.Children {
		for _, flag := range command.Flags {
			if !flag.Target.IsZero() {
				flag.Default, flag.HasDefault = fmt.Sprint(flag.Target.Interface()), true
			}
		}
	}
	return nil
}

type versionCommand struct{}

func (versionCommand) Help() string { return "Example:\n\n    sluice version" }

func (versionCommand) Run() error {
	_, err := fmt.Println("sluice", gateway.Version())
	return err
}
