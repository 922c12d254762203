package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/internal/wire"
)

const (
	maxChannels  = 10_000 // in one item
	maxSessionID = 64
)

// All implements session.Items: it yields a message for each channel of each item.
func (p *publishRequest) All(yield func(session.Publish, error) bool) {
	p.parser.Rewind()
	for i, item := 0, p.parser.Next(); item != nil; i, item = i+1, p.parser.Next() {
		message, channels, err := p.readItem(item)
		if p.pending = channels; i == len(p.sizes) {
			p.sizes = append(p.sizes, len(channels))
		}
		if item.Channels == nil || err != nil {
			if p.sizes[i] = 1; !yield(message, err) {
				return
			}
		}
		for ; len(p.pending) > 0; p.pending = p.pending[1:] {
			if message.Channel = p.pending[0]; !yield(message, nil) {
				return
			}
		}
	}
}

// Upcoming implements session.Items.
func (p *publishRequest) Upcoming(yield func(session.Action, string) bool) {
	each := func(channels ...[]byte) bool {
		return !slices.ContainsFunc(channels, func(channel []byte) bool { return !yield(session.MayPublish, string(channel)) })
	}
	if !each(p.pending...) {
		return
	}
	for item := range p.parser.Remaining {
		if message, channels, err := p.readItem(item); err != nil || !each(message.Channel) || !each(channels...) {
			return
		}
	}
}

func (p *publishRequest) readItem(item *wire.Command) (message session.Publish, channels [][]byte, err error) {
	message = session.Publish{Channel: item.Channel, Data: item.Data, JSON: true, Delete: item.Delete}
	switch {
	case item.Other != nil:
		err = fmt.Errorf(`there is no field %.40q: a message has "channel" or "channels", "data" or "delete", and perhaps "exclude"`, item.Other)
	case item.Type != nil && string(item.Type) != "publish":
		err = fmt.Errorf(`"type" is %.40q, and this route can only publish`, item.Type)
	case item.Err != nil && !errors.Is(item.Err, wire.ErrNotObject):
		err = item.Err
	case item.Channel == nil && item.Channels == nil || item.Data == nil && !item.Delete:
		err = errors.New(`a message needs "channel" and "data", as in {"channel":"room.1","data":"hi"}`)
	case item.Channel != nil && item.Channels != nil:
		err = errors.New(`a message has "channel" or "channels", and not both`)
	case item.Exclude != nil && !p.trusted:
		err = session.Refuse(session.Forbidden, `"exclude" needs a backend or an admin token`)
	case item.Exclude != nil:
		var id string
		if json.Unmarshal(item.Exclude, &id) != nil || len(id) > maxSessionID {
			err = errors.New(`"exclude" must be a session's id`)
		}
		message.Exclude = id
	}
	if err == nil && item.Channels != nil {
		channels, err = readChannels(item.Channels)
	}
	return message, channels, err
}

// readChannels stops at the limit, however long the list is.
func readChannels(list []byte) (channels [][]byte, _ error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(list))
	token, err := decoder.ReadToken()
	for isList := err == nil && token.Kind() == '['; isList; {
		switch token, err = decoder.ReadToken(); {
		case err == nil && token.Kind() == ']':
			return channels, nil
		case err != nil || token.Kind() != '"':
			isList = false
		case len(channels) == maxChannels:
			return nil, session.Refuse(session.TooLarge, `"channels" may have %d`, maxChannels)
		default:
			channels = append(channels, []byte(token.String()))
		}
	}
	return nil, errors.New(`"channels" must be a list of names`)
}
