package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/loadtest"
)

// A nil flag leaves the scenario's default. No variable sets --url, so that load never goes anywhere by accident.
type loadtestCommand struct {
	Scenario   string   `arg:"" enum:"broadcast,typing,dashboard,patterns,slow,idle,storm,greedy,crowd" help:"One of those above."`
	ServeFlags []string `arg:"" optional:"" name:"serve-flag" help:"After --, flags for the gateway that the test starts."`

	Readers    *int           `env:"-" group:"Work" placeholder:"N" help:"Subscribed connections."`
	Channels   *int           `env:"-" group:"Work" placeholder:"N" help:"Channels or patterns, shared out evenly among the readers."`
	Publishers *int           `env:"-" group:"Work" placeholder:"N" help:"Publishing connections, at most one for each channel (1)."`
	Size       *int           `env:"-" group:"Work" placeholder:"BYTES" help:"The size of a payload."`
	Rate       *int           `env:"-" group:"Work" placeholder:"N" help:"Messages a second, over all channels. 0 is as fast as the readers keep up."`
	Duration   *time.Duration `env:"-" group:"Work" placeholder:"TIME" help:"How long the load lasts (8s; 5s in storm)."`
	Stall      *float64       `env:"-" group:"Work" placeholder:"SHARE" help:"The share of readers that stop reading, such as 0.25."`
	NoBatch    bool           `env:"-" group:"Work" help:"Read one event in each frame, like a bare WebSocket, and not sluice.batch."`
	Prefix     *string        `env:"-" group:"Work" placeholder:"TEXT" help:"What every channel's name begins with (loadtest.)."`

	Greed          []string      `env:"-" group:"Beside the bystanders" placeholder:"KIND" help:"In greedy, one of the kinds above. Repeat it for several (all)."`
	Viewers        *int          `env:"-" group:"Beside the bystanders" placeholder:"N" help:"In crowd, the viewers (5,000)."`
	ViewerChannels *int          `env:"-" group:"Beside the bystanders" placeholder:"N" help:"In crowd, the kept channels that each viewer follows (500)."`
	Updates        *int          `env:"-" group:"Beside the bystanders" placeholder:"N" help:"In crowd, new values a second, over all those channels (2)."`
	Interval       time.Duration `env:"-" group:"Beside the bystanders" placeholder:"TIME" help:"In crowd, the interval of the viewers' subscriptions."`

	MaxP99 time.Duration  `env:"-" group:"Report" name:"max-p99" placeholder:"TIME" help:"Fail if the p99 latency is above this. In storm, that of reconnecting."`
	Grace  *time.Duration `env:"-" group:"Report" placeholder:"TIME" help:"How long nothing may arrive at the end, before what is missing is lost (3s)."`
	JSON   bool           `env:"-" group:"Report" name:"json" help:"Print the report as JSON."`
	HTML   string         `env:"-" group:"Report" name:"html" placeholder:"PATH" help:"Also write the report as a page with charts."`

	URL             string `env:"-" name:"url" placeholder:"URL" help:"The base URL of a gateway of yours. Without it, the test starts one on loopback."`
	Token           string `secret:"" group:"Tokens" placeholder:"TOKEN" help:"With --url, an admin or backend token for every connection, in place of signed ones."`
	ConfigFile      `embed:""`
	gateway.Signing `embed:""`
}

func (loadtestCommand) Help() string {
	return `Scenarios, with their default readers, channels, size and rate:

    broadcast   1,000       1    128      0   one channel, flat out
    typing      5,000     500     48  2,000   many small rooms
    dashboard     500       1     64  1,000   one pattern over 100 metrics
    patterns      100  10,000     64      0   many patterns, and a new name each time
    slow          100       1  8,192    750   40% of the readers stall
    idle       10,000  10,000     64      -   what a silent connection costs
    storm       5,000     500     64    500   all readers reconnect at once
    greedy          4       1     64    200   bystanders, beside one greedy user
    crowd           4       1     64    200   bystanders, while 5,000 viewers join

Kinds of greed:

    replays              a 30 MB replay on each of 100 connections
    presence-pages       1,000 requests for 4 MB of presence, never read
    new-channels         bursts of new kept channels with long names
    own-copies           publishing to 25,600 subscriptions of its own
    empty-snapshots      25,000 latest patterns that match no kept name
    anonymous-patterns   25,600 different patterns, without a token
    bad-commands         400 sockets that earn errors and do not read
    large-headers        3,000 requests with 63 KB of headers and no body

Every message is checked for loss and order. Ctrl-C gives the report so far. The exit code is 1 if the test could not run, 2 for loss, disorder, a lost connection or a disturbed bystander, 3 for --max-p99, and 130 after Ctrl-C.

Examples:

    sluice loadtest broadcast
    sluice loadtest dashboard --readers 2000 --max-p99 50ms --html report.html
    sluice loadtest greedy --greed replays --max-p99 50ms
    sluice loadtest slow -- --client-output-buffer-limit '16mb 4mb 2'
    sluice loadtest typing --url https://staging.example.com --jwt-secret-file secret.txt --json`
}

func (c *loadtestCommand) Run() error {
	plan, err := c.plan()
	if err != nil {
		return err
	}
	if c.HTML != "" {
		if err := checkWritable(c.HTML); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
	}
	result, err := c.measure(plan)
	if err != nil {
		return err
	}
	if err = c.write(result); err == nil && result.ExitCode() != 0 {
		return exitCode(result.ExitCode())
	}
	return err
}

// checkWritable finds a bad path before a long run, and leaves things as they were.
func checkWritable(path string) error {
	_, absent := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if file.Close(); absent != nil {
		return os.Remove(path)
	}
	return nil
}

func (c *loadtestCommand) plan() (loadtest.Plan, error) {
	plan, err := loadtest.Defaults(c.Scenario)
	if err != nil {
		return plan, err
	}
	if c.URL != "" && len(c.ServeFlags) > 0 {
		return plan, errors.New("flags after -- are for a gateway that the test starts, and with --url it starts none")
	}
	if c.Readers != nil && plan.Channels > 1 && plan.Channels <= plan.Readers { // each channel keeps its number of readers
		plan.Channels = max(*c.Readers/(plan.Readers/plan.Channels), 1)
	}
	override(&plan.Readers, c.Readers)
	override(&plan.Channels, c.Channels)
	override(&plan.Publishers, c.Publishers)
	override(&plan.Size, c.Size)
	override(&plan.Rate, c.Rate)
	override(&plan.Duration, c.Duration)
	override(&plan.Stall, c.Stall)
	override(&plan.Prefix, c.Prefix)
	override(&plan.Grace, c.Grace)
	override(&plan.Viewers, c.Viewers)
	override(&plan.ViewerChannels, c.ViewerChannels)
	override(&plan.Updates, c.Updates)
	if len(c.Greed) > 0 {
		plan.Greed = c.Greed
	}
	plan.Batch, plan.MaxP99, plan.Interval = !c.NoBatch, c.MaxP99, c.Interval
	return plan, plan.Check()
}

func override[T any](field, flag *T) {
	if flag != nil {
		*field = *flag
	}
}

func (c *loadtestCommand) measure(plan loadtest.Plan) (*loadtest.Report, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if c.URL != "" {
		return loadtest.Run(ctx, plan, loadtest.Target{URL: c.URL, Token: c.Token, Secret: c.JWTSecret, Issuer: c.JWTIssuer, Audience: c.JWTAudience}, os.Stderr)
	}
	if c.Config != "" {
		fmt.Fprintln(os.Stderr, "--config only gives the key for --url. For the test's own gateway, put it after --.")
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	target, stopGateway, err := loadtest.Launch(ctx, executable, plan.Settings(), c.ServeFlags)
	if err != nil {
		return nil, err
	}
	defer stopGateway()
	return loadtest.Run(ctx, plan, target, os.Stderr)
}

func (c *loadtestCommand) write(result *loadtest.Report) error {
	show := result.WriteText
	if c.JSON {
		show = result.WriteJSON
	}
	if err := show(os.Stdout); err != nil || c.HTML == "" {
		return err
	}
	page, err := os.Create(c.HTML)
	if err != nil {
		return err
	}
	return errors.Join(result.WriteHTML(page), page.Close())
}
