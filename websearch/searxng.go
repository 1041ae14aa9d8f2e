package websearch

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/text/language"
)

// SearXNG searches through your own SearXNG instance. Its settings.yml must
// list json under search.formats, and its limiter must be off or let the gateway
// pass. An API key, for a proxy in front of it, is sent as a bearer token.
type SearXNG struct{ Endpoint }

var searxngAPI = api{path: "/search"}

// The engines behind SearXNG ignore the end of a long query.
const maxSiteOperators = 8

// Search implements [Backend].
func (s *SearXNG) Search(ctx context.Context, query Query) ([]Result, error) {
	params := url.Values{"format": {"json"}, "q": {quoteCommands(query.Text) + siteOperators(query)}}
	if locale := localeOf(query.Location.Country); locale != "" && !s.address.Query().Has("language") {
		params.Set("language", locale)
	}
	reply, failure := s.get(ctx, bearer(s.key.Value()), params)
	if failure != nil {
		switch failure.Status {
		case http.StatusForbidden:
			failure.Reason = "SearXNG refused to answer in JSON: add json to search.formats in its settings.yml"
		case http.StatusTooManyRequests:
			failure.Reason = "SearXNG's limiter blocked the gateway: set server.limiter to false, or add the gateway to pass_ip in limiter.toml"
		}
		return nil, failure
	}
	results, err := readResults(reply.Get("results"), "content", "publishedDate")
	if len(results) == 0 && reply.Get("unresponsive_engines.0").Exists() {
		// This may be one broken engine and a query that matches nothing, but the
		// reply does not say whether any engine answered.
		return nil, &Error{Reason: "SearXNG found nothing and some of its engines failed: see its /stats page"}
	}
	return results, err
}

// localeOf adds a country's main language to it, as SearXNG takes no country alone.
func localeOf(country string) string {
	spoken, _ := language.Make("und-" + country).Base()
	if country == "" || spoken == (language.Base{}) {
		return ""
	}
	return spoken.String() + "-" + country
}

// quoteCommands disarms the words that SearXNG would obey: !engine, !!redirect,
// :language and <timeout.
func quoteCommands(text string) string {
	words := strings.Fields(text)
	for i, word := range words {
		if strings.ContainsAny(word[:1], "!:<") {
			words[i] = `"` + word + `"`
		}
	}
	return strings.Join(words, " ")
}

// siteOperators spells the domain filter in the syntax that most engines share.
func siteOperators(query Query) string {
	allowed, blocked := query.AllowedDomains, query.BlockedDomains
	switch {
	case len(allowed) > 0 && len(allowed) <= maxSiteOperators:
		return " site:" + strings.Join(allowed, " OR site:")
	case len(blocked) > 0:
		return " -site:" + strings.Join(blocked[:min(len(blocked), maxSiteOperators)], " -site:")
	}
	return ""
}
