package ws

import (
	"net/http"
	"strconv"
	"strings"
)

const extensionsHeader = "Sec-WebSocket-Extensions"

// A deflateOffer is what a client asks of permessage-deflate, by RFC 7692, section 7.1.
// The library's own negotiation is not used, since it would then also inflate.
type deflateOffer struct {
	noTakeover bool // we may not refer to earlier messages
	namesBits  bool // it names the size of our window, so the answer must too
}

// chooseOffer returns the first that we can accept.
func chooseOffer(header http.Header) (deflateOffer, bool) {
	for _, line := range header.Values(extensionsHeader) {
		// No valid value holds a comma or a semicolon, even in quotes (RFC 6455, section 9.1).
		for extension := range strings.SplitSeq(strings.ToLower(line), ",") {
			if offer, acceptable := parseOffer(extension); acceptable {
				return offer, true
			}
		}
	}
	return deflateOffer{}, false
}

func parseOffer(extension string) (offer deflateOffer, acceptable bool) {
	name, parameters, hasParameters := strings.Cut(extension, ";")
	if acceptable = strings.TrimSpace(name) == "permessage-deflate"; !acceptable || !hasParameters {
		return offer, acceptable
	}
	seen := map[string]bool{}
	for parameter := range strings.SplitSeq(parameters, ";") {
		name, value, hasValue := strings.Cut(parameter, "=")
		switch name = strings.TrimSpace(name); name {
		case "server_no_context_takeover":
			offer.noTakeover, acceptable = true, !hasValue
		case "client_no_context_takeover":
			acceptable = !hasValue
		case "server_max_window_bits": // the bytes are made once for all readers, with the full window
			offer.namesBits, acceptable = true, windowBits(value) == 15
		case "client_max_window_bits":
			acceptable = !hasValue || windowBits(value) != 0
		default:
			acceptable = false
		}
		if !acceptable || seen[name] {
			return offer, false
		}
		seen[name] = true
	}
	return offer, true
}

// windowBits returns 0 for anything but a number from 8 to 15, which may be quoted.
func windowBits(value string) int {
	if value = strings.TrimSpace(value); len(value) > 2 && value[0] == '"' && value[len(value)-1] == '"' {
		value = strings.ReplaceAll(value[1:len(value)-1], `\`, "")
	}
	if bits, _ := strconv.Atoi(value); bits >= 8 && bits <= 15 && value == strconv.Itoa(bits) {
		return bits
	}
	return 0
}

// answer always has the client compress each message on its own, so that we need keep nothing between them.
func (o deflateOffer) answer() string {
	answer := "permessage-deflate; client_no_context_takeover"
	if o.noTakeover {
		answer += "; server_no_context_takeover"
	}
	if o.namesBits {
		answer += "; server_max_window_bits=15"
	}
	return answer
}
