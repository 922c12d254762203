package sse

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

// An option is a field of subscribe, which has its meaning and its limits there.
type option struct {
	toJSON func(text string) (json string, valid bool)
	wants  string
}

var (
	flag   = option{flagToJSON, "true or false"}
	number = option{numberToJSON, "a whole number"}

	options = map[string]option{"latest": flag, "snapshot": flag, "synced": flag, "interval": number, "history": number,
		"presence": {viewToJSON, `true, false or JSON such as {"limit":50}`}}
)

func flagToJSON(text string) (json string, valid bool) {
	on, err := strconv.ParseBool(text)
	return strconv.FormatBool(on || text == ""), err == nil || text == ""
}

func numberToJSON(text string) (json string, valid bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return strconv.FormatInt(n, 10), err == nil
}

func viewToJSON(text string) (json string, valid bool) {
	if strings.HasPrefix(text, "{") {
		return text, jsontext.Value(text).IsValid()
	}
	return flagToJSON(text)
}

// A query is what a request for a stream asks for.
type query struct {
	names      []engine.Name
	hasChannel bool
	options    map[string]string // as JSON
	since      []string          // cursors, of any of the channels
}

// parseQuery never repeats a value in an error, since it may be a token.
func parseQuery(raw string) (*query, error) {
	q, seen := &query{options: map[string]string{}}, map[engine.Name]bool{}
	for pair := range strings.SplitSeq(raw, "&") {
		rawKey, rawValue, _ := strings.Cut(pair, "=")
		key, badKey := url.QueryUnescape(rawKey)
		value, badValue := url.QueryUnescape(rawValue)
		switch {
		case pair == "":
		case badKey != nil || badValue != nil:
			return nil, badParameter(rawKey, "has a % that begins no escape")
		case key == "channel" || key == "pattern":
			name := engine.Name{Text: value, Pattern: key == "pattern"}
			if err := name.Check(); err != nil {
				return nil, err
			}
			if !seen[name] {
				seen[name], q.names, q.hasChannel = true, append(q.names, name), q.hasChannel || !name.Pattern
			}
		default:
			if err := q.set(key, value); err != nil {
				return nil, err
			}
		}
	}
	if len(q.names) == 0 {
		return nil, session.Refuse(session.BadRequest, "name a channel or a pattern, as in /sse?channel=news")
	}
	return q, nil
}

func (q *query) set(key, value string) error {
	option, known := options[key]
	switch {
	case key == "since" && len(q.since) == maxCursors:
		return badParameter(key, "may be given "+strconv.Itoa(maxCursors)+" times")
	case key == "since":
		q.since = append(q.since, value)
		return nil
	case key == "token" || key == "access_token":
		return badParameter(key, "is not read, since URLs end up in logs: use the header Authorization: Bearer")
	case !known:
		return badParameter(key, "is not known")
	case q.options[key] != "":
		return badParameter(key, "is given twice")
	}
	json, valid := option.toJSON(value)
	if q.options[key] = json; !valid {
		return badParameter(key, "is "+option.wants)
	}
	return nil
}

func badParameter(key, fault string) error {
	return session.Refuse(session.BadRequest, "the parameter %.40q %s", key, fault)
}

// commands returns a frame with a command for each name, which resumes from its own among the cursors.
func (q *query) commands(cursors []string, maxBytes int) ([]byte, error) {
	frame := []byte{'['}
	for _, name := range q.names {
		// An option for channels passes over the patterns beside them. With patterns alone, it is left for the command to refuse.
		takesAll := !name.Pattern || !q.hasChannel
		kind := "subscribe"
		if name.Pattern {
			kind = "psubscribe"
		}
		command := wire.Begin(frame, kind).String(name.Kind(), name.Text)
		for key, json := range q.options {
			if key != "presence" || takesAll {
				command = command.Raw(key, []byte(json))
			}
		}
		if cursor := cursorOf(name, cursors); cursor != "" {
			command = command.String("since", cursor)
		} else if len(q.since) > 0 && !q.hasChannel {
			command = command.String("since", noCursor)
		}
		if frame = append(command.End(), ','); len(frame) > maxBytes {
			return nil, session.Refuse(session.TooLarge, "the names, each with all the options, are over max-message-size")
		}
	}
	frame[len(frame)-1] = ']'
	return frame, nil
}
