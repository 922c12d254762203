package loadtest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/loadtest/internal/stamp"
)

// A Plan is the work of one run. Start from Defaults. Errors name a field by its flag.
type Plan struct {
	Readers    int
	Channels   int // or patterns, shared out evenly among the readers
	Publishers int // connections; each channel belongs to one
	Size       int // bytes in a payload
	Rate       int // messages a second over all channels; 0 is as fast as the readers keep up
	Duration   time.Duration
	Stall      float64 // the share of readers that stop reading
	Batch      bool    // readers ask for the subprotocol sluice.batch
	Prefix     string  // of every channel's name

	Grace  time.Duration // how long nothing may arrive at the end, before what is missing counts as lost
	MaxP99 time.Duration // 0 is no limit

	Greed []string // in greedy, the kinds that go on beside the readers

	// In crowd:
	Viewers        int
	ViewerChannels int           // kept channels, all of which each viewer follows
	Updates        int           // a second, over all those channels
	Interval       time.Duration // of the viewers' subscriptions
	JoinFirst      bool          // the measured part begins once the viewers are current

	Started func() // if set, is called as the measured part begins, and must not block

	scenario
}

type scenario struct {
	name     string
	patterns bool // readers subscribe to patterns
	variety  int  // how many names each pattern's messages go round
	idle     bool // nothing is published until the end, and then one message to each channel
	storm    bool // all readers reconnect at once before anything is published

	bystanders bool // the readers and the publisher show what other clients' load does to them
	shrink     int  // divides the sizes of greed, for tests
}

var plans = []Plan{
	{scenario: scenario{name: "broadcast"}, Readers: 1000, Channels: 1, Size: 128},
	{scenario: scenario{name: "typing"}, Readers: 5000, Channels: 500, Size: 48, Rate: 2000},
	{scenario: scenario{name: "dashboard", patterns: true, variety: 100}, Readers: 500, Channels: 1, Size: 64, Rate: 1000},
	{scenario: scenario{name: "patterns", patterns: true, variety: math.MaxInt32}, Readers: 100, Channels: 10_000, Size: 64},
	{scenario: scenario{name: "slow"}, Readers: 100, Channels: 1, Size: 8192, Rate: 750, Stall: 0.4},
	{scenario: scenario{name: "idle", idle: true}, Readers: 10_000, Channels: 10_000, Size: 64},
	{scenario: scenario{name: "storm", storm: true}, Readers: 5000, Channels: 500, Size: 64, Rate: 500, Duration: 5 * time.Second},
	{scenario: scenario{name: "greedy", bystanders: true}, Readers: 4, Channels: 1, Size: 64, Rate: 200, Greed: greedNames()},
	{scenario: scenario{name: "crowd", bystanders: true}, Readers: 4, Channels: 1, Size: 64, Rate: 200, Viewers: 5000, ViewerChannels: 500, Updates: 2},
}

// Defaults returns a scenario's usual plan.
func Defaults(scenario string) (Plan, error) {
	for _, p := range plans {
		if p.name == scenario {
			p.Publishers, p.Batch, p.Prefix = 1, true, "loadtest."
			p.Duration, p.Grace = cmp.Or(p.Duration, 8*time.Second), 3*time.Second
			p.Greed = slices.Clone(p.Greed)
			return p, nil
		}
	}
	return Plan{}, fmt.Errorf("there is no scenario %q", scenario)
}

const (
	minSize = stamp.Size + len(`""`)
	maxSize = 64 << 20
	// These bound what is allocated before the first connection.
	maxCount = 10_000_000
	maxRate  = 1_000_000_000
)

var plainPrefix = regexp.MustCompile(`^[\w.:/-]{0,200}$`)

// Check reports the first thing that is wrong with the plan.
func (p Plan) Check() error {
	type bounded struct {
		flag             string
		value, low, high int
	}
	fields := []bounded{
		{"readers", p.Readers, 1, maxCount}, {"channels", p.Channels, 1, maxCount}, {"publishers", p.Publishers, 1, p.Channels},
		{"size", p.Size, minSize, maxSize}, {"rate", p.Rate, 0, maxRate},
	}
	if p.name == "crowd" {
		fields = append(fields, bounded{"viewers", p.Viewers, 1, 100_000}, bounded{"viewer-channels", p.ViewerChannels, 1, 10_000}, bounded{"updates", p.Updates, 0, 1000})
	} else if p.Viewers != 0 || p.ViewerChannels != 0 || p.Updates != 0 || p.Interval != 0 {
		return errors.New("--viewers, --viewer-channels, --updates and --interval are for the scenario crowd")
	}
	for _, kind := range p.Greed {
		if !slices.Contains(greedNames(), kind) {
			return fmt.Errorf("--greed: %q is not one of %s", kind, strings.Join(greedNames(), ", "))
		}
	}
	for _, field := range fields {
		if field.value < field.low || field.value > field.high {
			return fmt.Errorf("--%s: %d is not from %d to %d", field.flag, field.value, field.low, field.high)
		}
	}
	switch {
	case p.Duration <= 0 || p.Grace <= 0:
		return errors.New("--duration and --grace must be more than 0")
	case p.MaxP99 < 0:
		return errors.New("--max-p99 must not be negative")
	case !(p.Stall >= 0 && p.Stall < 1):
		return fmt.Errorf("--stall: %v is not a share from 0 to below 1, such as 0.25", p.Stall)
	case p.idle && p.Rate > 0:
		return errors.New("--rate: idle publishes nothing; for many connections with a little traffic, use typing")
	case len(p.Greed) > 0 && p.name != "greedy":
		return errors.New("--greed is for the scenario greedy")
	case p.Interval < 0 || p.Interval > time.Hour:
		return errors.New("--interval must be from 0 to 1h")
	case !plainPrefix.MatchString(p.Prefix):
		return errors.New("--prefix takes up to 200 letters, digits and . : / - _")
	}
	return nil
}

// channelsOf returns the channels that a reader follows: count of them, from first, Readers apart.
func (p *Plan) channelsOf(reader int) (first, count int) {
	first = reader % p.Channels
	return first, (p.Channels-first-1)/p.Readers + 1
}

// expected returns how many of the first published messages are for a reader.
func (p *Plan) expected(reader int, published int64) (messages int64) {
	first, _ := p.channelsOf(reader)
	for channel := first; channel < p.Channels; channel += p.Readers {
		messages += (published + int64(p.Channels-1-channel)) / int64(p.Channels)
	}
	return messages
}

// stalls spreads the stalled readers evenly among the others. The first reader never stalls.
func (p *Plan) stalls(reader int) bool {
	const slack = 1e-9 // 100 × 0.29 is just under 29
	return reader > 0 && int(float64(reader+1)*p.Stall+slack) > int(float64(reader)*p.Stall+slack)
}

// window returns how many messages of each channel may be under way when there is no rate. It is large enough
// to keep a gateway busy, and far too small for a reader to reach the default slow-socket limits.
func (p *Plan) window() int64 {
	const envelope, bytesPerReader, bytesInAll, messagesInAll = 100, 2 << 20, 128 << 20, 32 << 10
	_, most := p.channelsOf(0)
	size := p.Size + envelope
	return int64(max(2, min(bytesPerReader/size/most, bytesInAll/size/max(p.Readers, p.Channels), messagesInAll/p.Channels)))
}
