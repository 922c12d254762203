package gateway

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/hub/glob"
)

// origins say which pages may use the gateway from a browser.
type origins struct {
	globs []string
	local bool // any page on this machine
}

var originShape = regexp.MustCompile(`^(\*|[a-z*][a-z0-9+.*-]*://[^/?#@\s]+)$`)

func parseOrigins(allowed []string, local bool) (origins, error) {
	o := origins{local: local}
	for _, written := range allowed {
		origin := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(written)), "/")
		if !originShape.MatchString(origin) {
			return o, fmt.Errorf("allowed-origins: %q is not an origin: write a scheme and a host with no path, as in https://*.example.com", written)
		}
		if strings.ContainsFunc(origin, func(r rune) bool { return r > 0x7f }) {
			return o, fmt.Errorf("allowed-origins: browsers send %q in its xn-- form, so write that", written)
		}
		// Browsers leave out the scheme's own port.
		if strings.HasPrefix(origin, "https://") {
			origin = strings.TrimSuffix(origin, ":443")
		} else if strings.HasPrefix(origin, "http://") {
			origin = strings.TrimSuffix(origin, ":80")
		}
		o.globs = append(o.globs, strings.ReplaceAll(glob.Escape(origin), `\*`, "*"))
	}
	return o, nil
}

// allow reports whether a page at origin may make a request to host.
func (o origins) allow(origin, host string) bool {
	origin = strings.ToLower(origin)
	if page, err := url.Parse(origin); err == nil && page.Host != "" {
		if strings.EqualFold(page.Host, host) || o.local && isLocal(page.Host) {
			return true
		}
	}
	return slices.ContainsFunc(o.globs, func(allowed string) bool { return glob.Match(allowed, origin) })
}

// isLocal reports whether a host, with or without a port, can only be this machine.
func isLocal(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, "[]"))
	address, err := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || err == nil && address.IsLoopback()
}
