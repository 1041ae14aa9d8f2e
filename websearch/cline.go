package websearch

import (
	"context"

	"github.com/tidwall/gjson"
)

// Cline searches with Cline's account API, which gives titles and URLs but no
// page text. Without an API key it uses the active key of the upstream that is
// on the same host.
type Cline struct {
	Endpoint

	findKey func(host string) string
}

var clineAPI = api{origin: "https://api.cline.bot", path: "/api/v1/search/websearch"}

type clineRequest struct {
	Query          string   `json:"query"`
	AllowedDomains []string `json:"allowed_domains,omitempty"`
	BlockedDomains []string `json:"blocked_domains,omitempty"`
}

// BorrowKey implements [KeyBorrower].
func (c *Cline) BorrowKey(find func(host string) string) { c.findKey = find }

// Search implements [Backend].
func (c *Cline) Search(ctx context.Context, query Query) ([]Result, error) {
	key := c.key.Value()
	if c.key == nil && c.findKey != nil {
		key = c.findKey(c.address.Host)
	}
	if key == "" {
		return nil, &Error{Reason: "there is no key for Cline: set api_key, or add an upstream with a key on the same host"}
	}
	request := clineRequest{Query: query.Text, AllowedDomains: query.AllowedDomains}
	if len(query.AllowedDomains) == 0 { // Cline takes one list or the other.
		request.BlockedDomains = query.BlockedDomains
	}
	reply, failure := c.post(ctx, bearer(key), request)
	if failure != nil {
		return nil, failure
	}
	data := reply.Get("data")
	list := data.Get("results")
	if data.IsObject() && list.Type == gjson.Null {
		return nil, nil
	}
	return readResults(list, "snippet", "")
}
