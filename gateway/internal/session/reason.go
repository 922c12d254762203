package session

import (
	"log/slog"

	"github.com/sluice/sluice/hub/queue"
)

// A Reason is one way for a session to end. It drives the close frame, the log and the metric.
type Reason struct {
	Name string // in logs and metrics
	Code int    // in a WebSocket's close frame; 0 where the peer is past hearing
	Text string // beside the code

	awaitsReader bool // the connection is kept for a reader that is behind; no client can bring such a reason about at will
	discards     bool // what is queued is given up, and deliveries stop at once
	level        slog.Level
	limit        queue.Limit
}

// The ways for a session to end.
var (
	ClientClosed  = &Reason{Name: "client", Code: 1000, level: slog.LevelDebug}
	Lost          = &Reason{Name: "lost", discards: true, level: slog.LevelDebug}
	Silent        = &Reason{Name: "heartbeat", discards: true}
	ProtocolError = &Reason{Name: "protocol", Code: 1002, Text: "the framing is broken"}
	Binary        = &Reason{Name: "binary", Code: 1003, Text: "frames must be text"}
	NotUTF8       = &Reason{Name: "not_utf8", Code: 1007, Text: "the frame is not valid UTF-8"}
	NotDeflate    = &Reason{Name: "not_deflate", Code: 1007, Text: "the compressed message does not inflate on its own"}
	Oversized     = &Reason{Name: "too_large", Code: 1009, Text: "the frame is over max-message-size, or over 64 KB before auth"}
	Draining      = &Reason{Name: "drain", Code: 1012, Text: "the node is shutting down", awaitsReader: true, level: slog.LevelDebug}
	Refused       = &Reason{Name: "auth_refused", Code: 4001, Text: "the token was refused"}
	AuthTimeout   = &Reason{Name: "auth_timeout", Code: 4001, Text: "no valid token within auth-timeout"}
	Expired       = &Reason{Name: "expired", Code: 4002, Text: "the token expired", discards: true}
	Replaced      = &Reason{Name: "replaced", Code: 4002, Text: "the token must be replaced", discards: true}
	Untrusted     = &Reason{Name: "untrusted", Code: 4002, Text: "the token's key, issuer or audience is no longer accepted", discards: true}
	Revoked       = &Reason{Name: "revoked", Code: 4003, Text: "the user's access was revoked", discards: true, awaitsReader: true}
	Operator      = &Reason{Name: "operator", Code: 4003, Text: "closed by an operator", discards: true, awaitsReader: true}
	SlowHard      = slow(queue.HardLimit, "the hard limit of client-output-buffer-limit")
	SlowSoft      = slow(queue.SoftLimit, "the soft limit of client-output-buffer-limit")
	SlowMemory    = slow(queue.MemoryLimit, "maxmemory-clients")
	NodeFull      = &Reason{Name: "max_connections", Code: 4029, Text: "the node is at max-connections", level: slog.LevelWarn}
	UserFull      = &Reason{Name: "max_user_connections", Code: 4029, Text: "the user is at max-user-connections"}
	Overworked    = &Reason{Name: "overworked", Code: 4029, Text: "the user takes more than a share of the gateway's time", discards: true, level: slog.LevelWarn}
	InternalError = &Reason{Name: "internal_error", Code: 1011, Text: "the gateway failed in serving this session", discards: true, level: slog.LevelError}

	// For a protocol that has no way to tell the client and go on.
	Gap          = &Reason{Name: "gap", Code: 1011, Text: "messages may have been missed"}
	GrantLost    = &Reason{Name: "grant_lost", Code: 4002, Text: "a subscription is no longer granted"}
	GrantUnknown = &Reason{Name: "grant_unknown", Code: 1013, Text: "the backend did not say whether a subscription is still allowed"}
)

var reasons = [...]*Reason{ClientClosed, Lost, Silent, ProtocolError, Binary, NotUTF8, NotDeflate, Oversized, Draining, Refused, AuthTimeout,
	Expired, Replaced, Untrusted, Revoked, Operator, SlowHard, SlowSoft, SlowMemory, NodeFull, UserFull, Overworked, InternalError, Gap, GrantLost, GrantUnknown}

func slow(limit queue.Limit, setting string) *Reason {
	return &Reason{Name: "slow_" + string(limit), Code: 4008, Text: "too slow: " + setting, discards: true, awaitsReader: true, level: slog.LevelWarn, limit: limit}
}

// Limit returns the slow-socket rule behind the reason, or "".
func (r *Reason) Limit() queue.Limit { return r.limit }

// Closes returns how many sessions have ended for each reason.
func (r *Registry) Closes() map[*Reason]uint64 {
	closes := map[*Reason]uint64{}
	for i, reason := range reasons {
		closes[reason] = r.closes[i].Load()
	}
	return closes
}
