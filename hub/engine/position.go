package engine

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
)

// A Position is a point in time among kept messages. Seq rises along every channel,
// though not in steps of one. Positions of different epochs are unrelated; epoch 0 means none.
type Position struct {
	Epoch, Seq uint64
}

const cursorBytes = 8 + 8 + 4

// AppendCursor appends the position as clients see it. The channel's checksum
// keeps a cursor from one channel from passing as a place in another.
func (p Position) AppendCursor(dst []byte, channel string) []byte {
	var raw [cursorBytes]byte
	binary.BigEndian.PutUint64(raw[:], p.Epoch)
	binary.BigEndian.PutUint64(raw[8:], p.Seq)
	binary.BigEndian.PutUint32(raw[16:], p.checksum(channel))
	return base64.RawURLEncoding.AppendEncode(dst, raw[:])
}

func (p Position) checksum(channel string) uint32 {
	return crc32.ChecksumIEEE([]byte(channel)) ^ uint32(p.Seq*0x9e3779b97f4a7c15>>32)
}

// ParseCursor returns the zero Position for anything but a cursor of that channel.
func ParseCursor(cursor, channel string) Position {
	raw, err := base64.RawURLEncoding.Strict().DecodeString(cursor)
	if err != nil || len(raw) != cursorBytes {
		return Position{}
	}
	p := Position{binary.BigEndian.Uint64(raw), binary.BigEndian.Uint64(raw[8:])}
	if binary.BigEndian.Uint32(raw[16:]) != p.checksum(channel) {
		return Position{}
	}
	return p
}
