// Package caddymodule is the gateway as Caddy sees it: its configuration, its
// lifecycle across reloads, access control and the HTTP routes.
package caddymodule
