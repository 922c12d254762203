// Package wire reads the JSON commands that clients send, and writes the events that they get.
// client.go is the other side, for Sluice's own commands that call a gateway.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A Command is what one JSON object asks for. Its slices point into the text that was
// parsed, and are nil for a field that is absent. Fields that are not known are ignored.
type Command struct {
	ID                                                 []byte // an integer, as it was written
	Type, Channel, Pattern, Token, Client, Since, Key  []byte // without quotes and escapes
	Data, State                                        []byte // JSON, as it was written
	Channels, Exclude, View                            []byte // the same, unchecked; View is the object that "presence" may be
	Interval, TTL                                      int64  // milliseconds
	History                                            int64
	NoEcho, Latest, Snapshot, Presence, Synced, Delete bool

	// Other names the first field that is not one of an HTTP publish, be it known or not.
	Other []byte

	// Err is the first thing that is wrong with a field.
	Err error
}

// ErrNotObject is the Err of a command that is some other JSON value.
var ErrNotObject = errors.New(`a command is a JSON object, such as {"type":"ping"}`)

// parse reads one value into a zero Command. Only broken JSON makes the result negative.
func (c *Command) parse(text []byte, i int) int {
	if at(text, i) != '{' {
		c.Err = ErrNotObject
		i, _ = skipValue(text, i)
		return i
	}
	if i = skipSpace(text, i+1); at(text, i) == '}' {
		return i + 1
	}
	for {
		start, keyEnd := skipKey(text, i)
		if start < 0 {
			return start
		}
		var end, depth int
		if at(text, start) == '"' {
			end = skipString(text, start+1)
		} else {
			end, depth = skipValue(text, start)
		}
		if end < 0 {
			return end
		}
		c.set(text[i:keyEnd], text[start:end], depth)
		switch i = skipSpace(text, end); at(text, i) {
		case ',':
			i = skipSpace(text, i+1)
		case '}':
			return i + 1
		default:
			return ^i
		}
	}
}

// set takes the fields of an HTTP publish, which are the commonest, and leaves all others to setOther.
func (c *Command) set(key, value []byte, depth int) {
	name := key[1 : len(key)-1]
	switch string(name) {
	case "type":
		c.Type = c.text(name, value)
	case "channel":
		c.Channel = c.text(name, value)
	case "data":
		c.Data = c.payload(name, value, depth)
	case "channels":
		c.Channels = unlessNull(value)
	case "delete":
		c.Delete = unlessNull(value) != nil && c.boolean(name, value)
	case "exclude":
		c.Exclude = unlessNull(value)
	default:
		c.setOther(key, value, depth)
	}
}

func unlessNull(value []byte) []byte {
	if string(value) == "null" {
		return nil
	}
	return value
}

func (c *Command) setOther(key, value []byte, depth int) {
	name := key[1 : len(key)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		if plain, err := jsontext.AppendUnquote([]byte{'"'}, key); err == nil && bytes.IndexByte(plain, '\\') < 0 {
			c.set(append(plain, '"'), value, depth)
			return
		}
	}
	if c.Other == nil {
		c.Other = name
	}
	switch string(name) {
	case "pattern":
		c.Pattern = c.text(name, value)
	case "token":
		c.Token = c.text(name, value)
	case "state":
		c.State = c.payload(name, value, depth)
	default:
		if string(value) != "null" { // which is how many encoders write an option that is not set
			c.setOption(name, value)
		}
	}
}

func (c *Command) setOption(name, value []byte) {
	switch string(name) {
	case "id":
		if _, valid := c.integer(name, value); valid {
			c.ID = value
		}
	case "echo":
		c.NoEcho = !c.boolean(name, value)
	case "latest":
		c.Latest = c.boolean(name, value)
	case "snapshot":
		c.Snapshot = c.boolean(name, value)
	case "history":
		c.History, _ = c.integer(name, value)
	case "synced":
		c.Synced = c.boolean(name, value)
	case "client":
		c.Client = c.text(name, value)
	case "presence":
		if c.Presence, c.View = true, value; value[0] != '{' {
			c.Presence, c.View = c.boolean(name, value), nil
		}
	case "interval":
		c.Interval, _ = c.integer(name, value)
	case "ttl":
		c.TTL, _ = c.integer(name, value)
	case "since":
		c.Since = c.text(name, value)
	case "key":
		c.Key = c.text(name, value)
	}
}

func (c *Command) refuse(name []byte, fault string) {
	if c.Err == nil {
		c.Err = fmt.Errorf("%q %s", string(name), fault)
	}
}

func (c *Command) text(name, value []byte) []byte {
	if value[0] != '"' {
		c.refuse(name, "must be a string")
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	unquoted, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		c.refuse(name, "holds half of a surrogate pair, which is not UTF-8")
	}
	return unquoted
}

func (c *Command) payload(name, value []byte, depth int) []byte {
	if depth > maxDepth {
		c.refuse(name, "is nested more than "+strconv.Itoa(maxDepth)+" deep")
	}
	return value
}

func (c *Command) integer(name, value []byte) (n int64, valid bool) {
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		c.refuse(name, "must be an integer of at most 64 bits")
	}
	return n, err == nil
}

func (c *Command) boolean(name, value []byte) bool {
	if value[0] != 't' && value[0] != 'f' {
		c.refuse(name, "must be true or false")
	}
	return value[0] == 't'
}
