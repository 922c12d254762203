package auth

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// claim holds the values that a placeholder may stand for.
type claim struct {
	name   string
	values []string
}

// namedClaims returns those of the named claims that the token has.
func namedClaims(body []byte, names []string) ([]claim, error) {
	if len(names) == 0 {
		return nil, nil
	}
	var all map[string]jsontext.Value
	if err := json.Unmarshal(body, &all, lenientText); err != nil {
		return nil, err
	}
	var found []claim
	for _, name := range names {
		if values := oneOrMany(member(all, name), stringOrNumber); len(values) > 0 {
			found = append(found, claim{name, values})
		}
	}
	return found, nil
}

// member returns the member with the whole name if there is one, and else reads the name as a path.
// Any step of the path may hold dots too, as a URL does.
func member(object map[string]jsontext.Value, name string) jsontext.Value {
	if value, found := object[name]; found {
		return value
	}
	for dot := strings.LastIndexByte(name, '.'); dot >= 0; dot = strings.LastIndexByte(name[:dot], '.') {
		var inner map[string]jsontext.Value
		if value := object[name[:dot]]; value.Kind() == '{' && json.Unmarshal(value, &inner, lenientText) == nil {
			return member(inner, name[dot+1:])
		}
	}
	return nil
}
