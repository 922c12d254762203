package auth

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// oneOrMany returns what read accepts of a single value, or of the items of a list.
func oneOrMany(value jsontext.Value, read func(jsontext.Value) (string, bool)) []string {
	items := []jsontext.Value{value}
	if value.Kind() == '[' {
		var list []jsontext.Value
		if json.Unmarshal(value, &list, lenientText) != nil {
			return nil
		}
		items = list
	}
	var texts []string
	for _, item := range items {
		if text, ok := read(item); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// exactString refuses invalid UTF-8 and lone surrogates, since repairing them would give
// different users the same name.
func exactString(value jsontext.Value) (string, bool) {
	if value.Kind() != '"' {
		return "", false
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, 128), value) // Most fit on the stack.
	if err != nil {
		return "", false
	}
	return string(text), true
}

// stringOrNumber takes a number as it is written, so that a long id loses no digit.
func stringOrNumber(value jsontext.Value) (string, bool) {
	if value.Kind() == '0' {
		return string(value), true
	}
	return exactString(value)
}

// An issuer may cut a display name in mid-emoji, and that must not lock its owner out.
// The claims that tell users apart go through exactString instead.
var lenientText = jsontext.AllowInvalidUTF8(true)

// exactText is a member that should be a string. It is empty if absent, null or wrong.
type exactText struct {
	value string
	wrong bool
}

func (t *exactText) UnmarshalJSON(text []byte) error {
	value, ok := exactString(text)
	*t = exactText{value: value, wrong: !ok && string(text) != "null"}
	return nil
}
