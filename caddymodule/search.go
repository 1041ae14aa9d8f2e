package caddymodule

import (
	"fmt"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/websearch"
)

// searchRoutes are the routes that use the search back ends outside a response.
var searchRoutes = []route{
	{http.MethodPost, "/v1/alpha/search", (*Handler).runWebCommands},
}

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

// runWebCommands serves POST /v1/alpha/search, for Codex's own web tool.
func (h *Handler) runWebCommands(c *apiCall) error {
	began := time.Now()
	ticket := h.newTicket(c)
	defer ticket.Release()
	if err := ticket.Begin(); err != nil {
		return err
	}
	body, err := h.readBody(c, ticket)
	if err != nil {
		return err
	}
	commands, err := websearch.DecodeCommands(body, h.Limits.maxElements())
	if err != nil {
		return err
	}

	outcome := websearch.Outcome{Text: "Error unavailable: web search is not set up on this server."}
	if search := h.gateway.Search; search != nil {
		outcome = search.RunCommands(c.r.Context(), c.Owner.Scope, commands, h.gateway.MaxSearches)
	}
	searchesTotal.WithLabelValues(h.Name, "completed").Add(float64(outcome.Completed))
	searchesTotal.WithLabelValues(h.Name, "failed").Add(float64(outcome.Failed))
	h.gateway.Logger.Info("web commands",
		zap.String("request_id", c.RequestID),
		zap.String("identity", c.Owner.Identity),
		zap.Int("web_searches", outcome.Completed+outcome.Failed),
		zap.Duration("duration", time.Since(began)))

	writeJSON(c.w, http.StatusOK, func(w *rawjson.Writer) { w.Raw(`{"output":`).String(outcome.Text).Raw("}") })
	return nil
}
