package gateway

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/labstack/echo/v4"
)

func (s *settings) resolveProxies() error {
	if len(s.TrustedProxies) == 0 {
		return nil
	}
	trusted := []echo.TrustOption{echo.TrustLoopback(false), echo.TrustLinkLocal(false), echo.TrustPrivateNet(false)}
	for _, written := range s.TrustedProxies {
		text := written
		if one, err := netip.ParseAddr(written); err == nil {
			text = netip.PrefixFrom(one, one.BitLen()).String()
		}
		_, addresses, err := net.ParseCIDR(text)
		if err != nil {
			return fmt.Errorf("trusted-proxies: %q is not an address or a range, as in 10.0.0.0/8", written)
		}
		trusted, s.proxies = append(trusted, echo.TrustIPRange(addresses)), append(s.proxies, addresses)
	}
	s.clientIP = echo.ExtractIPFromXFFHeader(trusted...)
	return nil
}

// isProxy reports whether an address with a port is among trusted-proxies.
func (s *settings) isProxy(address string) bool {
	peer, err := netip.ParseAddrPort(address)
	return err == nil && slices.ContainsFunc(s.proxies, func(proxies *net.IPNet) bool { return proxies.Contains(peer.Addr().AsSlice()) })
}

// addressOf returns where a request comes from. That has a port, unless a trusted proxy has given it.
func (g *Gateway) addressOf(r *http.Request) string {
	if clientIP := g.settings.Load().clientIP; clientIP != nil {
		if forwarded := clientIP(r); forwarded != echo.ExtractIPDirect()(r) {
			return forwarded
		}
	}
	return r.RemoteAddr
}
