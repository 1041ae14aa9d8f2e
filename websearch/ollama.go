package websearch

import (
	"context"
	"net/http"

	"github.com/tidwall/gjson"
)

// Ollama searches with Ollama's hosted search, which needs an API key. Given a
// URL and no key, it goes through the signed-in Ollama server at that URL.
type Ollama struct{ Endpoint }

var ollamaAPI = api{
	origin:    "https://ollama.com",
	path:      "/api/web_search",
	needsKey:  true,
	relayPath: "/api/experimental/web_search",
}

const ollamaMaxCount = 10

type ollamaRequest struct {
	Query      string `json:"query"`
	MaxResults int    `json:"max_results"`
}

// Search implements [Backend].
func (o *Ollama) Search(ctx context.Context, query Query) ([]Result, error) {
	request := ollamaRequest{Query: query.Text, MaxResults: min(query.Count, ollamaMaxCount)}
	if len(query.AllowedDomains)+len(query.BlockedDomains) > 0 {
		// Ollama has no domain filter, so ours needs all that there is to choose from.
		request.MaxResults = ollamaMaxCount
	}
	reply, failure := o.post(ctx, bearer(o.key.Value()), request)
	if failure != nil {
		if failure.Status == http.StatusUnauthorized && o.key == nil {
			failure.Reason = "the Ollama server is not signed in: run ollama signin there, or set api_key"
		}
		return nil, failure
	}
	list := reply.Get("results")
	if list.Exists() && list.Type == gjson.Null {
		return nil, nil
	}
	return readResults(list, "content", "")
}
