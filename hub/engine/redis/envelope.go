package redis

import (
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/sluice/sluice/hub/engine"
)

// An envelope is envelopeStart, a header in JSON, a newline and the payload. lua/publish.lua writes those of kept messages.
const (
	envelopeMagic = "\x1esluice"
	envelopeStart = envelopeMagic + "1"
)

type header struct {
	From      string `json:"from,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"`
	Skip      string `json:"skip,omitempty"`
	Deleted   bool   `json:"deleted,omitempty"`
	Epoch     uint64 `json:"epoch,omitempty,string"`
	Seq       uint64 `json:"seq,omitempty,string"`
}

func headerOf(m *engine.Message) header {
	return header{From: m.From, Anonymous: m.Anonymous, Skip: m.Skip, Deleted: m.Deleted}
}

// afterSeq returns what the script puts between the digits of a kept message's seq and its payload.
func (h header) afterSeq() string {
	if h == (header{}) {
		return "\"}\n"
	}
	return `",` + toJSON(h)[1:] + "\n"
}

// encodeMessage returns what to publish for a message that is not kept.
// A payload that would pass for an envelope is put in one, so it cannot forge one.
func encodeMessage(m *engine.Message) string {
	h, payload := headerOf(m), string(m.Data)
	if h == (header{}) && !strings.HasPrefix(payload, envelopeMagic) {
		return payload
	}
	return envelopeStart + toJSON(h) + "\n" + payload
}

// decodeMessage reports false for an envelope that is damaged or of another version.
func decodeMessage(channel, published string) (engine.Message, bool) {
	if !strings.HasPrefix(published, envelopeMagic) {
		return engine.Message{Channel: channel, Data: []byte(published)}, true
	}
	line, payload, whole := strings.Cut(published, "\n")
	line, known := strings.CutPrefix(line, envelopeStart)
	var h header
	if !whole || !known || jsonv2.Unmarshal([]byte(line), &h) != nil {
		return engine.Message{}, false
	}
	if h.Deleted {
		payload = engine.Null
	}
	return engine.Message{Channel: channel, Data: []byte(payload), From: h.From, Anonymous: h.Anonymous, Skip: h.Skip, Deleted: h.Deleted,
		Position: engine.Position{Epoch: h.Epoch, Seq: h.Seq}}, true
}
