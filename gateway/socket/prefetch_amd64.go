package socket

// prefetch starts to load a Conn, which may be nil, and the memory after it, where its owner does well to keep the Source.
// With thousands of sockets, doing that during the write before saves a tenth of each delivery.
//
//go:noescape
func prefetch(c *Conn)
