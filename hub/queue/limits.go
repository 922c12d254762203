package queue

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Limits are the slow-socket rules. A byte limit of 0 is off.
type Limits struct {
	Buffer     BufferLimit
	MaxMemory  Size // held for all clients together
	MaxPayload Size
}

// A Limit names the rule that dropped a session.
type Limit string

// The rules that drop a session.
const (
	HardLimit   Limit = "hard"
	SoftLimit   Limit = "soft"
	MemoryLimit Limit = "maxmemory"
)

// A Size is a number of bytes, written as in redis.conf: 512, 64k, 32mb.
type Size int64

// units is ordered so that String finds the largest that fits.
var units = []struct {
	name  string
	bytes Size
}{{"gb", 1 << 30}, {"mb", 1 << 20}, {"kb", 1 << 10}, {"", 1}, {"b", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}}

// UnmarshalText accepts digits and an optional unit in any letter case. Unlike Redis,
// it refuses a bare unit and an overflow, both of which would turn a limit off.
func (s *Size) UnmarshalText(text []byte) error {
	written := strings.ToLower(strings.TrimSpace(string(text)))
	unit := strings.TrimLeft(written, "0123456789")
	count, err := strconv.ParseInt(strings.TrimSuffix(written, unit), 10, 64)
	for _, u := range units {
		if u.name == unit && err == nil && Size(count) <= math.MaxInt64/u.bytes {
			*s = Size(count) * u.bytes
			return nil
		}
	}
	return fmt.Errorf("%q is not a size: write a whole number and an optional unit (b, k, kb, m, mb, g, gb), as in 32mb", text)
}

func (s Size) String() string {
	for _, u := range units {
		if s >= u.bytes && s%u.bytes == 0 {
			return strconv.FormatInt(int64(s/u.bytes), 10) + u.name
		}
	}
	return "0"
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Reached reports whether a limit that is on has been met.
func (s Size) Reached(bytes int) bool { return s > 0 && Size(bytes) >= s }

// A BufferLimit is Redis's client-output-buffer-limit for the pubsub class.
type BufferLimit struct {
	Hard, Soft  Size
	SoftSeconds int
}

// UnmarshalText reads "32mb 8mb 60", with or without a leading "pubsub".
func (b *BufferLimit) UnmarshalText(text []byte) error {
	fields := strings.Fields(string(text))
	if len(fields) > 0 && strings.EqualFold(fields[0], "pubsub") {
		fields = fields[1:]
	}
	if len(fields) != 3 {
		return fmt.Errorf(`%q is not a hard limit, a soft limit and seconds, as in "32mb 8mb 60"`, text)
	}
	var limit BufferLimit
	if err := cmp.Or(limit.Hard.UnmarshalText([]byte(fields[0])), limit.Soft.UnmarshalText([]byte(fields[1]))); err != nil {
		return err
	}
	seconds, err := strconv.ParseInt(fields[2], 10, 32)
	if err != nil || seconds < 0 {
		return fmt.Errorf("%q is not a whole number of seconds", fields[2])
	}
	limit.SoftSeconds = int(seconds)
	*b = limit
	return nil
}

func (b BufferLimit) String() string { return fmt.Sprint(b.Hard, " ", b.Soft, " ", b.SoftSeconds) }

// MarshalText implements encoding.TextMarshaler.
func (b BufferLimit) MarshalText() ([]byte, error) { return []byte(b.String()), nil }
