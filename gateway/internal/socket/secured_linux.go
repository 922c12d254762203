package socket

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// securedWrite is how much is encrypted at a time, and so the most that is kept for a socket that refuses it.
	securedWrite = 64 << 10
	// maxUnsent leaves space for what crypto/tls sends by itself. Only a peer that asks for new keys and never reads exceeds it.
	maxUnsent = securedWrite + 16<<10
)

var (
	// errNoInput is temporary, so crypto/tls keeps its place in a record. A test holds it to that.
	errNoInput error = unix.EAGAIN
	errUnread        = errors.New("the peer reads none of the answers to its TLS messages")
)

// TLSServer is tls.Server for a connection that a Pool may adopt, and will then serve as cheaply as a plain one.
func TLSServer(conn net.Conn, config *tls.Config) *tls.Conn {
	if tcp, isTCP := conn.(*net.TCPConn); isTCP {
		conn = &secured{TCPConn: tcp}
	}
	return tls.Server(conn, config)
}

// secured is a driver that puts TLS on a polled one. It is also the connection beneath that TLS: at first the
// TCP connection itself, and once adopted only buffers, so that crypto/tls never waits and many records share a write.
type secured struct {
	*net.TCPConn
	*polled // nil until it is adopted
	tls     *tls.Conn
	ready   atomic.Bool // the handshake is done

	// Owned by the goroutine that serves it.
	holdsInput bool // perhaps, in records that have not been asked for, which epoll cannot see
	ciphertext []byte
	plaintext  *[]byte // borrowed while it holds input

	// Owned by the writer.
	encrypted int // bytes of the Source that are in unsent. It hears of them once they are out, so they count as its backlog.

	mu      sync.Mutex
	unsent  []byte
	release func() // of the memory that is counted for unsent, or nil
}

func (d *secured) adopt(beneath *polled, conn *tls.Conn) driver {
	d.polled, d.tls, d.holdsInput = beneath, conn, conn.ConnectionState().HandshakeComplete
	d.ready.Store(d.holdsInput)
	return d
}

// Read is for crypto/tls. It waits only in a handshake, which cannot go on after an error.
func (d *secured) Read(p []byte) (n int, err error) {
	if d.polled == nil {
		return d.TCPConn.Read(p)
	}
	for len(d.ciphertext) == 0 {
		if d.ready.Load() {
			return 0, errNoInput
		}
		if phase := d.owner.phase.Load(); phase == stopping || phase == aborted {
			return 0, errStopped
		}
		d.owner.Wake(true)
		if d.ciphertext, err = d.polled.receive(true); err != nil {
			return 0, err
		}
	}
	n = copy(p, d.ciphertext)
	d.ciphertext = d.ciphertext[n:]
	return n, nil
}

// Write is for crypto/tls, which calls it on the writer, and also while it reads.
func (d *secured) Write(records []byte) (int, error) {
	if d.polled == nil {
		return d.TCPConn.Write(records)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.unsent) > maxUnsent {
		return 0, errUnread
	}
	d.unsent = append(d.unsent, records...)
	return len(records), nil
}

func (d *secured) start() {
	if d.holdsInput {
		go d.owner.serve()
	} else {
		d.polled.start()
	}
}

func (d *secured) park() bool {
	if d.holdsInput {
		return false
	}
	d.returnPlaintext()
	return d.polled.park()
}

func (d *secured) receive(wait bool) (input []byte, err error) {
	if !d.holdsInput {
		if wait {
			d.returnPlaintext()
		}
		if d.ciphertext, err = d.polled.receive(wait); len(d.ciphertext) == 0 {
			return nil, err
		}
	}
	if !d.ready.Load() {
		if err := d.handshake(); err != nil {
			return nil, err
		}
	}
	if input, err = d.decrypt(); d.unsentBytes() > 0 {
		d.owner.Wake(true)
	}
	return input, err
}

func (d *secured) handshake() error {
	err := d.tls.Handshake()
	if err != nil {
		d.sendLast() // an alert, which says why
		d.owner.Abort()
		return err
	}
	d.ready.Store(true)
	d.owner.Wake(true)
	return nil
}

func (d *secured) decrypt() (input []byte, err error) {
	if d.plaintext == nil {
		d.plaintext = readBuffers.Get(readSize)
	}
	for input = (*d.plaintext)[:0]; err == nil && len(input) < readSize; {
		var n int
		n, err = d.tls.Read(input[len(input):readSize])
		input = input[:len(input)+n]
	}
	if d.holdsInput = err == nil; !d.holdsInput {
		d.ciphertext = nil // or it would keep a pooled buffer alive
	}
	if errors.Is(err, errNoInput) {
		err = nil
	}
	return input, err
}

func (d *secured) returnPlaintext() {
	if d.plaintext != nil {
		readBuffers.Put(d.plaintext)
		d.plaintext, d.owner.input = nil, nil
	}
}

func (d *secured) unsentBytes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.unsent)
}

func (d *secured) flush() {
	c, w := d.owner, d.owner.writer
	d.leaveStall()
	var pieces [][]byte
	var failure error
	ready, fresh := d.ready.Load(), false
	if ready && d.encrypted == 0 {
		if pieces, d.encrypted = w.gatherer.gather(c, securedWrite, securedWrite); d.encrypted > 0 {
			d.mu.Lock()
			d.unsent, fresh = append(w.records[:0], d.unsent...), true
			d.mu.Unlock()
			_, failure = d.tls.Write(pieces[0])
			clear(pieces)
		}
	}
	left, errno := d.sendUnsent(fresh)
	more := false
	if failure != nil {
		errno = unix.EPROTO
	}
	if ready && (left == 0 && errno == 0 || d.encrypted == 0) {
		// Bytes that came while these waited have not been offered, and Sent says so.
		more, d.encrypted = c.wrote(nil, d.encrypted), 0
	}
	if left > 0 && d.encrypted == 0 {
		// Only TLS's own bytes wait. An empty Source that heard of a stall would fill up outside its limits.
		d.awaitSpace()
	}
	d.afterSend(errno, left > 0 && d.encrypted > 0, more)
}

// sendUnsent returns how many bytes the kernel refused. If they are in the writer's buffer, they get one of their own.
func (d *secured) sendUnsent(inWritersBuffer bool) (left int, errno unix.Errno) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, errno := d.send([][]byte{d.unsent}, len(d.unsent))
	if inWritersBuffer {
		d.owner.writer.records = d.unsent
	}
	switch rest := d.unsent[n:]; {
	case len(rest) == 0, errno != 0 && errno != unix.EAGAIN: // after close, nobody would release it
		d.dropUnsent()
	case inWritersBuffer:
		d.dropUnsent()
		d.unsent, d.release = bytes.Clone(rest), d.owner.source.HoldOutput(len(rest))
	default:
		d.unsent = rest
	}
	return len(d.unsent), errno
}

func (d *secured) dropUnsent() {
	if d.release != nil {
		d.release()
	}
	d.unsent, d.release = nil, nil
}

// sendLast offers the kernel what crypto/tls has written, once.
func (d *secured) sendLast() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.send([][]byte{d.unsent}, len(d.unsent))
	d.dropUnsent()
}

func (d *secured) closeWrite() {
	_ = d.tls.CloseWrite() // if it fails, the end of the stream says the same
	d.sendLast()
	d.polled.closeWrite()
}

func (d *secured) close() {
	d.returnPlaintext()
	d.polled.close()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.release != nil {
		d.release()
	}
}
