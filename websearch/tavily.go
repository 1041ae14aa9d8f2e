package websearch

import (
	"context"
	"net/http"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/language/display"
)

// Tavily searches with the Tavily API. Without an API key it uses Tavily's
// keyless mode, which is meant for light use.
type Tavily struct{ Endpoint }

var tavilyAPI = api{origin: "https://api.tavily.com", path: "/search"}

const (
	tavilyMaxCount = 20

	tavilyStatusPlanLimit     = 432
	tavilyStatusSpendingLimit = 433
)

type tavilyRequest struct {
	Query          string   `json:"query"`
	MaxResults     int      `json:"max_results"`
	IncludeDomains []string `json:"include_domains,omitempty"`
	ExcludeDomains []string `json:"exclude_domains,omitempty"`
	Country        string   `json:"country,omitempty"`
}

// Search implements [Backend].
func (t *Tavily) Search(ctx context.Context, query Query) ([]Result, error) {
	request := tavilyRequest{
		Query:          query.Text,
		MaxResults:     min(query.Count, tavilyMaxCount),
		IncludeDomains: query.AllowedDomains,
		ExcludeDomains: query.BlockedDomains,
	}
	if region, err := language.ParseRegion(query.Location.Country); err == nil {
		request.Country = strings.ToLower(display.English.Regions().Name(region))
	}
	header, keyless := bearer(t.key.Value()), t.key == nil
	if keyless {
		header.Set("X-Tavily-Access-Mode", "keyless")
	}
	reply, failure := t.post(ctx, header, request)
	switch {
	case failure == nil:
		return readResults(reply.Get("results"), "content", "published_date")
	case failure.Status == tavilyStatusPlanLimit, failure.Status == tavilyStatusSpendingLimit:
		return nil, statusError(http.StatusPaymentRequired)
	case failure.Status == http.StatusTooManyRequests && keyless:
		failure.Reason = "Tavily's keyless allowance is used up: set api_key"
	}
	return nil, failure
}
