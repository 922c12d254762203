package fallback

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"regexp"
	"strconv"

	"github.com/sluice/sluice/gateway/internal/session"
)

// A handle lets a POST speak for a session. Only the client and the nodes that it posts to ever see one.
type handle struct {
	node   string
	secret secret
}

type secret [16]byte

// A sessionKey names a session between nodes, and gives nothing of its secret away.
type sessionKey [16]byte

// A piece is what one POST brings.
type piece struct {
	number uint64
	offer  bool // it has no data, and asks whether the session would take some
	data   []byte
}

func newHandle(node string) handle {
	h := handle{node: node}
	rand.Read(h.secret[:])
	return h
}

func (h handle) String() string { return h.node + "." + hex.EncodeToString(h.secret[:]) }

var firstLine = regexp.MustCompile(`^([0-9A-Za-z]{1,64})\.([0-9a-f]{32}) ([0-9]{1,18})$`)

// parsePost never quotes the body, since its error is logged.
func parsePost(body []byte) (h handle, p piece, err error) {
	line, data, whole := bytes.Cut(body, []byte{'\n'})
	parts := firstLine.FindSubmatch(line)
	if !whole || parts == nil {
		return h, p, session.Refuse(session.BadRequest, "a POST to /ws is empty, or begins with a line of a handle, a space and a number")
	}
	h.node, p.data = string(parts[1]), data
	_, _ = hex.Decode(h.secret[:], parts[2]) // here and below, the pattern has checked it
	p.number, _ = strconv.ParseUint(string(parts[3]), 10, 64)
	return h, p, nil
}

// derive returns a key for a session's name, and one for its cipher. The secret is random, so one hash is enough.
func (s secret) derive() (name sessionKey, key []byte) {
	sum := sha256.Sum256(s[:])
	return sessionKey(sum[:16]), sum[16:]
}

func (s secret) sessionKey() sessionKey {
	name, _ := s.derive()
	return name
}

func (s secret) cipher() cipher.AEAD {
	_, key := s.derive()
	block, _ := aes.NewCipher(key) // these fail only for a wrong size
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	return gcm
}

const (
	pieceHeader = 8
	offerBit    = 1 << 63
)

// seal hides a piece, which may hold a token, from all else that reads Redis: subscribers, MONITOR and the slow log.
func (s secret) seal(p piece) []byte {
	if p.offer {
		p.number |= offerBit
	}
	name := s.sessionKey()
	plain := append(binary.BigEndian.AppendUint64(make([]byte, 0, pieceHeader+len(p.data)), p.number), p.data...)
	return s.cipher().Seal(name[:], nil, plain, nil)
}

func sessionKeyOf(sealed []byte) (name sessionKey) {
	copy(name[:], sealed)
	return name
}

func (s secret) open(sealed []byte) (p piece, genuine bool) {
	plain, err := s.cipher().Open(nil, nil, sealed[min(len(sealed), len(sessionKey{})):], nil)
	if err != nil || len(plain) < pieceHeader {
		return p, false
	}
	number := binary.BigEndian.Uint64(plain)
	return piece{number &^ offerBit, number&offerBit != 0, plain[pieceHeader:]}, true
}
