package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/wire"
)

// Lines that are already waiting share a request, up to what an ordinary token may send at once.
const (
	linesAtOnce = 100
	bytesAtOnce = 64 << 10
)

type pubCommand struct {
	Channel string  `arg:"" help:"The channel."`
	Data    *string `arg:"" optional:"" help:"JSON, or any other text to send as a string. Without it, each line of standard input is a message."`
	Remote  `embed:""`
}

func (pubCommand) Help() string {
	return `It prints how many received each message.

Examples:

    sluice pub room.1 '{"text":"hi"}'
    tail -f app.log | sluice pub logs.app`
}

func (c *pubCommand) Run() error {
	if !utf8.ValidString(c.Channel) {
		return errors.New("the channel is not UTF-8")
	}
	if c.Data != nil {
		if !utf8.ValidString(*c.Data) {
			return errors.New("the data is not UTF-8")
		}
		return c.publish([][]byte{[]byte(*c.Data)})
	}

	input := bufio.NewReaderSize(os.Stdin, bytesAtOnce)
	var lines [][]byte
	for number, size := 1, 0; ; number++ {
		line, err := input.ReadBytes('\n')
		if line = bytes.TrimRight(line, "\r\n"); number == 1 {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		if !utf8.Valid(line) {
			err = fmt.Errorf("line %d is not UTF-8", number)
		} else if len(line) > 0 {
			lines, size = append(lines, line), size+len(line)
		}
		waiting, _ := input.Peek(input.Buffered())
		if len(lines) > 0 && (err != nil || len(lines) == linesAtOnce || size >= bytesAtOnce || !bytes.ContainsRune(waiting, '\n')) {
			if err := c.publish(lines); err != nil {
				return err
			}
			lines, size = nil, 0
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// publish sends messages in order. It slows down to the gateway's rate limit, and gets as far as a refused one.
func (c *pubCommand) publish(messages [][]byte) error {
	err := c.post(messages)
	refused, _ := errors.AsType[wire.Refusal](err)
	if len(messages) > 1 && (refused.Code == "rate_limited" || refused.Code == "too_large") {
		if err := c.publish(messages[:len(messages)/2]); err != nil {
			return err
		}
		return c.publish(messages[len(messages)/2:])
	}
	if refused.Code == "rate_limited" {
		time.Sleep(time.Second)
		return c.publish(messages)
	}
	return err
}

func (c *pubCommand) post(messages [][]byte) error {
	var items [][]byte
	for _, data := range messages {
		items = append(items, wire.Object("{").String("channel", c.Channel).Raw("data", wire.Render(data)).End())
	}
	body := items[0]
	if len(items) > 1 {
		body = fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(",")))
	}
	answer, err := c.call(http.MethodPost, "api/publish", nil, body)
	if err != nil {
		return err
	}
	results := make([]json.RawMessage, 1)
	into := any(&results)
	if len(items) == 1 {
		into = &results[0]
	}
	if err := json.Unmarshal(answer, into); err != nil {
		return fmt.Errorf("the answer is not a Sluice gateway's: %w", err)
	}
	var lines []byte
	for _, result := range results {
		lines = append(append(lines, result...), '\n')
	}
	_, err = os.Stdout.Write(lines)
	return err
}
