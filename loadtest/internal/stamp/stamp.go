// Package stamp writes the mark that each test message carries, and finds it again without decoding JSON.
package stamp

import (
	"bytes"
	"encoding/binary"
)

// A Stamp says where a message belongs and when it was due. Sequence and Due wrap around, so only differences count.
type Stamp struct {
	Channel, Sequence uint32
	Due               uint32 // microseconds
}

// As text, a stamp is a marker and 24 letters from @ to O, each of which holds four bits.
const (
	Size = 1 + 3*8

	marker  = '~'
	letters = 0x4040404040404040
	nibbles = 0x0f0f0f0f0f0f0f0f
)

// Append appends the stamp's text, which needs no escapes in a JSON string.
func (s Stamp) Append(dst []byte) []byte {
	dst = append(dst, marker)
	for _, field := range [...]uint64{uint64(s.Channel), uint64(s.Sequence), uint64(s.Due)} {
		dst = binary.LittleEndian.AppendUint64(dst, (field|field<<28)&nibbles|letters)
	}
	return dst
}

// pack undoes Append for one field: its first four letters hold the low half of each byte, the others the high half.
func pack(word uint64) uint32 {
	word &= nibbles
	return uint32(word | word>>28)
}

// A Scanner finds the stamps in a stream, wherever that is cut. The zero value is ready.
type Scanner struct {
	carry [2 * Size]byte
	held  int // bytes in carry: what may be the start of a stamp
}

// Scan appends the stamps that end in the next piece of the stream.
func (s *Scanner) Scan(found []Stamp, piece []byte) []Stamp {
	var remaining []byte
	if s.held > 0 {
		// Too little is added to hold a whole stamp, so none is found twice.
		found, remaining = scan(found, append(s.carry[:s.held], piece[:min(len(piece), Size-1)]...))
	}
	if s.held == 0 || len(piece) >= Size {
		found, remaining = scan(found, piece)
	}
	s.held = copy(s.carry[:], remaining)
	return found
}

// scan also returns the end of the text, from a marker that has too little after it.
func scan(found []Stamp, text []byte) (_ []Stamp, remaining []byte) {
	for {
		i := bytes.IndexByte(text, marker)
		if i < 0 {
			return found, nil
		}
		if text = text[i:]; len(text) < Size {
			return found, text
		}
		a, b, c := binary.LittleEndian.Uint64(text[1:]), binary.LittleEndian.Uint64(text[9:]), binary.LittleEndian.Uint64(text[17:])
		if ((a^letters)|(b^letters)|(c^letters))&^nibbles != 0 {
			text = text[1:]
			continue
		}
		found, text = append(found, Stamp{pack(a), pack(b), pack(c)}), text[Size:]
	}
}
