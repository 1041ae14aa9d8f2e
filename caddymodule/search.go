package caddymodule

import (
	"fmt"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/websearch"
)

// searchRoutes are the routes that use the search back ends outside a response.
var searchRoutes []route

func (h *Handler) provisionSearch(ctx caddy.Context) error {
	if len(h.WebSearchRaw) == 0 {
		return nil
	}
	loaded, err := ctx.LoadModule(h, "WebSearchRaw")
	if err != nil {
		return fmt.Errorf("loading web_search: %w", err)
	}
	modules, _ := loaded.([]any)
	backends := make([]websearch.Backend, len(modules))
	for i, module := range modules {
		var ok bool
		if backends[i], ok = module.(websearch.Backend); !ok {
			return fmt.Errorf("module %T is not a web_search back end", module)
		}
		if borrower, ok := module.(websearch.KeyBorrower); ok {
			borrower.BorrowKey(h.gateway.Router.ActiveKey)
		}
	}
	h.gateway.Search = websearch.NewService(backends, h.OpenPages, ctx.Logger())
	return nil
}
