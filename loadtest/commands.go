package loadtest

import (
	"bytes"
	"slices"

	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
)

func subscribeSince(channel, since string) []byte {
	command := wire.Begin(nil, "subscribe").Int("id", 1).String("channel", channel)
	if since != "" {
		command = command.String("since", since)
	}
	return command.End()
}

func publishTo(channel, text string) wire.Object {
	return wire.Begin(nil, "publish").String("channel", channel).String("data", text)
}

func psubscribe(pattern string) wire.Object {
	return wire.Begin(nil, "psubscribe").String("pattern", pattern)
}

// numbered returns a command for each number below a count.
func numbered(count int, command func(i int) wire.Object) [][]byte {
	commands := make([][]byte, count)
	for i := range commands {
		commands[i] = command(i).End()
	}
	return commands
}

// arrayFrame returns one frame that holds all the commands.
func arrayFrame(commands [][]byte) []byte {
	return client.AppendText(nil, slices.Concat([]byte("["), bytes.Join(commands, []byte(",")), []byte("]")))
}
