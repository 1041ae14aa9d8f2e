// Command caddy is standard Caddy with the responses_gateway module built in.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddyresponsesgateway/caddy-responses-gateway"
)

func main() {
	caddycmd.Main()
}
