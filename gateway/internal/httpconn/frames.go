package httpconn

// From RFC 9113, sections 3.4, 4.1, 6.2 and 6.10.
const (
	preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

	headersFrame      = 0x1
	continuationFrame = 0x9
	endHeaders        = 0x4
)

// A frameScanner follows the frames that an HTTP/2 client sends, as far as to know where its headers begin and end.
type frameScanner struct {
	prefaced int // bytes
	head     [9]byte
	filled   int // of head
	left     int // of the frame's payload

	continued bool // a header has more than one frame, and the last is not whole yet
}

// scan takes the next input. It returns how many headers begin in it, and false if this is not HTTP/2.
func (s *frameScanner) scan(input []byte) (headers int, valid bool) {
	n := min(len(input), len(preface)-s.prefaced)
	if string(input[:n]) != preface[s.prefaced:s.prefaced+n] {
		return 0, false
	}
	for s.prefaced, input = s.prefaced+n, input[n:]; len(input) > 0; {
		if s.filled < len(s.head) {
			n = copy(s.head[s.filled:], input)
			if s.filled, input = s.filled+n, input[n:]; s.filled < len(s.head) {
				break
			}
			if s.left = int(s.head[0])<<16 | int(s.head[1])<<8 | int(s.head[2]); s.head[3] == headersFrame {
				headers++
				s.continued = s.continued || s.head[4]&endHeaders == 0
			}
		}
		n = min(s.left, len(input))
		if s.left, input = s.left-n, input[n:]; s.left == 0 {
			s.filled = 0
			s.continued = s.continued && (s.head[3] != continuationFrame || s.head[4]&endHeaders == 0)
		}
	}
	return headers, true
}
