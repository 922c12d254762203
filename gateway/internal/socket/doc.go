// Package socket waits on, reads and writes many sockets cheaply. All system calls live here.
//
// On Linux a TCP connection, plain or from TLSServer, has no goroutine and no buffer while it is idle: one poller starts
// a goroutine when input comes, and a few shared writers send without blocking. Others, and
// other systems, take a portable path with a goroutine for each connection, behind the same Conn.
//
// There is a writer for each core, which sends all that a socket has waiting in one call. TLS takes the same path:
// after the handshake, crypto/tls reads from and writes to buffers, so it never waits.
//
// # Lock order
//
//	portable.mu → whatever Source.SetStalled takes → Conn.mu
//	crypto/tls's own → secured.mu → polled.fdMu, or whatever Source.HoldOutput takes
//
// Those two are the only methods of a Source or a Handler that are called under a lock
// of this package. Conn.mu, poller.mu and polled.fdMu are innermost: none is held while another is taken,
// or across a call that blocks.
//
// So Wake, Stop and Silence may be called under any lock. Abort calls Discard, and More, Await and Read may
// call Waiting, and the SetStalled, Discard and Panicked of other connections: call them under no lock that those take.
package socket
