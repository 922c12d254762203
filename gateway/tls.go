package gateway

import (
	"crypto/tls"
	"net"

	"github.com/sluice/sluice/gateway/internal/socket"
)

// TLSListener is tls.NewListener, for ServeRESP or for an http.Server of your own. On Linux,
// the sessions that come through it have no goroutine while they are idle. Serve needs none.
//
// Any other listener that wraps its connections should pass on SyscallConn and CloseWrite.
// Otherwise the kernel may hold megabytes for a slow reader before any limit sees them.
func TLSListener(tcp net.Listener, config *tls.Config) net.Listener { return tlsListener{tcp, config} }

type tlsListener struct {
	net.Listener
	config *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return socket.TLSServer(conn, l.config), nil
}
