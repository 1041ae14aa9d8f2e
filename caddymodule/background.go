package caddymodule

import (
	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/turn"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// startBackground answers a request with background:true. It releases ticket.
func (h *Handler) startBackground(_ *apiCall, _ *turn.Turn, ticket *turn.Ticket, _ bool) error {
	ticket.Release()
	return responses.Invalid("background", "unsupported_parameter", "background responses are not supported")
}
