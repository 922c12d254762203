package redis

import (
	"encoding/json"
	"strconv"
	"time"
	"unicode/utf8"
)

// toJSON is for values that hold only strings, integers and booleans, which cannot fail.
func toJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func fromJSON(text string, value any) bool {
	return utf8.ValidString(text) && json.Unmarshal([]byte(text), value) == nil
}

func decimal[N ~int | ~int64 | ~uint64](n N) string { return strconv.FormatInt(int64(n), 10) }

// number reads what a script wrote. Anything else is 0, which is neither an epoch nor a Seq.
func number(digits string) uint64 {
	n, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return 0
	}
	return n
}

func milliseconds(d time.Duration) string { return decimal(d.Milliseconds()) }
func microseconds(d time.Duration) string { return decimal(d.Microseconds()) }
