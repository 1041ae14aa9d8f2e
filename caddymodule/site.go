package caddymodule

import (
	"fmt"
	"sync"
	"weak"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// unnamed counts the gateways with no name at each address of the server that is
// being provisioned.
var unnamed struct {
	sync.Mutex
	server weak.Pointer[caddyhttp.Server]
	counts map[string]int
}

// siteAddress is the default name of the gateway that is being provisioned: its
// site's first host and its server's first listener, and a number if it is not
// the first gateway there.
func siteAddress(ctx caddy.Context) string {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok || len(server.Listen) == 0 {
		return "default"
	}
	address := server.Listen[0]
	if host := hostBeingProvisioned(server.Routes); host != "" && address[0] == ':' {
		address = host + address
	} else if host != "" {
		address = host + "@" + address
	}

	unnamed.Lock()
	defer unnamed.Unlock()
	if current := weak.Make(server); unnamed.server != current {
		unnamed.server, unnamed.counts = current, map[string]int{}
	}
	if unnamed.counts[address]++; unnamed.counts[address] > 1 {
		return fmt.Sprintf("%s#%d", address, unnamed.counts[address])
	}
	return address
}

// hostBeingProvisioned relies on Caddy loading all matchers and then each route's
// handlers in order, clearing their JSON as it goes.
func hostBeingProvisioned(routes caddyhttp.RouteList) string {
	for i := range routes {
		if len(routes[i].HandlersRaw) == 0 {
			continue
		}
		for _, set := range routes[i].MatcherSets {
			for _, matcher := range set {
				if hosts, ok := matcher.(*caddyhttp.MatchHost); ok && len(*hosts) > 0 {
					return (*hosts)[0]
				}
			}
		}
		break
	}
	return ""
}
