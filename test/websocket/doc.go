// Package websocket tests WebSocket mode through a real Caddy.
package websocket
