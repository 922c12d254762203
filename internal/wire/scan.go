package wire

import (
	"encoding/binary"
	"math/bits"
)

// This file finds where JSON values end, checking them on the way. It reads a command in one
// pass, and BenchmarkValue shows how much faster that is than a general tokenizer.
// Like a browser it allows duplicate keys and lone surrogates. It does not look at UTF-8.
//
// Each function takes an index into text and returns the index after what it read.
// A negative result r says that the text is wrong at index ^r.

// maxDepth is how deeply arrays and objects may nest in a payload.
const maxDepth = 512

func skipSpace(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\r' || text[i] == '\t') {
		i++
	}
	return i
}

func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

// plainBytes returns how many of the first eight bytes stand for themselves in a string.
func plainBytes(text []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	word := binary.LittleEndian.Uint64(text)
	// The lowest high bit marks the first byte that is a control character or a quote, or else a backslash.
	return bits.TrailingZeros64((((word^(ones*2))-ones*0x21)|((word^(ones*'\\'))-ones))&^word&highs) / 8
}

// skipString starts just after the opening quote.
func skipString(text []byte, i int) int {
	for {
		if i+8 <= len(text) {
			plain := plainBytes(text[i : i+8])
			if i += plain; plain == 8 {
				continue
			}
		}
		switch c := at(text, i); {
		case c == '"':
			return i + 1
		case c < ' ':
			return ^i
		case c != '\\':
			i++
			continue
		}
		switch at(text, i+1) {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			i += 2
		case 'u':
			for digit := i + 2; digit < i+6; digit++ {
				if c := at(text, digit); c-'0' > 9 && (c|0x20)-'a' > 5 {
					return ^digit
				}
			}
			i += 6
		default:
			return ^(i + 1)
		}
	}
}

// skipDigits needs at least one digit.
func skipDigits(text []byte, i int) int {
	start := i
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

func skipNumber(text []byte, i int) int {
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i = skipDigits(text, i)
	}
	if at(text, i) == '.' {
		i = skipDigits(text, i+1)
	}
	if at(text, i)|0x20 == 'e' {
		if i++; at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		i = skipDigits(text, i)
	}
	return i
}

func skipWord(text []byte, i int, word string) int {
	if len(text)-i >= len(word) && string(text[i:i+len(word)]) == word {
		return i + len(word)
	}
	return ^i
}

// skipKey reads a key, its colon and the space around them, and also returns where the key ends.
func skipKey(text []byte, i int) (next, keyEnd int) {
	if at(text, i) != '"' {
		return ^i, 0
	}
	if keyEnd = skipString(text, i+1); keyEnd < 0 {
		return keyEnd, 0
	}
	if i = skipSpace(text, keyEnd); at(text, i) != ':' {
		return ^i, 0
	}
	return skipSpace(text, i+1), keyEnd
}

// skipValue reads any value, and also returns how deeply it nests. It reads on past
// maxDepth, without recursion, so that the command's id and its neighbours are not lost.
func skipValue(text []byte, i int) (next, depth int) {
	closers := make([]byte, 0, 32) // of the arrays and objects that are open
	for {
		switch c := at(text, i); c {
		case '"':
			i = skipString(text, i+1)
		case '{', '[':
			closer := c + 2 // in ASCII, '}' and ']' are each two after their opener
			depth = max(depth, len(closers)+1)
			if i = skipSpace(text, i+1); at(text, i) == closer {
				i++
				break
			}
			if closers = append(closers, closer); c == '{' {
				i, _ = skipKey(text, i)
			}
			if i >= 0 {
				continue
			}
		case 't':
			i = skipWord(text, i, "true")
		case 'f':
			i = skipWord(text, i, "false")
		case 'n':
			i = skipWord(text, i, "null")
		default:
			i = skipNumber(text, i)
		}

		// A value has ended. Close what ends with it, and move on to the next.
		for {
			if i < 0 || len(closers) == 0 {
				return i, depth
			}
			closer := closers[len(closers)-1]
			if i = skipSpace(text, i); at(text, i) == closer {
				i, closers = i+1, closers[:len(closers)-1]
				continue
			}
			if at(text, i) != ',' {
				return ^i, depth
			}
			if i = skipSpace(text, i+1); closer == '}' {
				i, _ = skipKey(text, i)
			}
			if i >= 0 {
				break
			}
		}
	}
}
