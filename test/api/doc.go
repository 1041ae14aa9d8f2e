// Package api tests the HTTP API as its users see it, through a real Caddy.
package api
