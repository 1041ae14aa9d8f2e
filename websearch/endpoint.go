package websearch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/neterr"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/secret"
)

const (
	maxReplySize = 4 << 20

	// SearXNG's limiter and many sites turn away Go's own User-Agent.
	userAgent = "Mozilla/5.0 (compatible; caddy-responses-gateway)"
)

// serviceClient follows no redirect, which would take the key and the query
// somewhere that the operator did not name.
var serviceClient = &http.Client{
	Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Endpoint is the configuration that the built-in back ends share.
type Endpoint struct {
	// Where the service is: its base URL, or the whole URL of its search API.
	// SearXNG needs one; the others default to their public address. Takes
	// {env.*} and {file.*} placeholders, which are read when the config loads.
	URL string `json:"url,omitempty"`

	// The service's key. Use an {env.*} or {file.*} placeholder to keep it out
	// of the config. An edited file takes effect within seconds.
	APIKey string `json:"api_key,omitempty"`

	api     api
	address *url.URL
	key     *secret.Secret
}

// api is what is fixed about a service.
type api struct {
	origin   string // empty if the service has no public address
	path     string
	needsKey bool

	// relayPath is where a local server offers the same API under its own key.
	relayPath string
}

func (e *Endpoint) usesRelay() bool {
	return e.api.relayPath != "" && e.URL != "" && e.APIKey == ""
}

// checkComplete reports a missing setting, before any placeholder is read.
func (e *Endpoint) checkComplete() error {
	if e.URL == "" && e.api.origin == "" {
		return errors.New("the URL of your instance is required, such as http://localhost:8888")
	}
	if e.APIKey == "" && e.api.needsKey && !e.usesRelay() {
		return errors.New("api_key is required")
	}
	return nil
}

func (e *Endpoint) provision(expander secret.Expander) error {
	if err := e.checkComplete(); err != nil {
		return err
	}
	base := e.api.origin
	if e.URL != "" {
		expanded, err := secret.New(e.URL, expander)
		if err != nil {
			return fmt.Errorf("url: %w", err)
		}
		base = expanded.Value()
	}
	var err error
	if e.address, err = parseServiceURL(base); err != nil {
		return err
	}
	apiPath := e.api.path
	if e.usesRelay() {
		apiPath = e.api.relayPath
	}
	e.address.Path = completePath(e.address.Path, apiPath)
	if e.APIKey != "" {
		if e.key, err = secret.New(e.APIKey, expander); err != nil {
			return fmt.Errorf("api_key: %w", err)
		}
	}
	return nil
}

// parseServiceURL leaves the URL out of its error, as it may hold a password.
func parseServiceURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || !isWeb(address) {
		return nil, errors.New("the URL must start with http:// or https:// and name a host")
	}
	return address, nil
}

// completePath adds to the operator's path the part of the API's that it lacks.
func completePath(given, whole string) string {
	given = strings.TrimRight(given, "/")
	if path.Base(given) == path.Base(whole) {
		return given
	}
	for head := path.Dir(whole); head != "/"; head = path.Dir(head) {
		if strings.HasSuffix(given, head) {
			return given + whole[len(head):]
		}
	}
	return given + whole
}

// get sends params, together with any that the operator's URL has.
func (e *Endpoint) get(ctx context.Context, header http.Header, params url.Values) (gjson.Result, *Error) {
	merged := e.address.Query()
	maps.Copy(merged, params)
	address := *e.address
	address.RawQuery = merged.Encode()
	return exchange(ctx, http.MethodGet, &address, header, nil)
}

func (e *Endpoint) post(ctx context.Context, header http.Header, request any) (gjson.Result, *Error) {
	body, err := json.Marshal(request)
	if err != nil {
		return gjson.Result{}, &Error{Reason: "the request could not be encoded"}
	}
	header.Set("Content-Type", "application/json")
	return exchange(ctx, http.MethodPost, e.address, header, body)
}

// bearer returns the header that carries key, if there is one.
func bearer(key string) http.Header {
	if key == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + key}}
}

// exchange returns the service's reply, even when its status is an error.
// Replies are read with gjson because most of their bytes are of no use here,
// and it skips those several times faster than encoding/json.
func exchange(ctx context.Context, method string, address *url.URL, header http.Header, body []byte) (gjson.Result, *Error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}, connectionError(err)
	}
	request.Header = header
	header.Set("Accept", "application/json")
	header.Set("User-Agent", userAgent)
	response, err := serviceClient.Do(request)
	if err != nil {
		return gjson.Result{}, connectionError(err)
	}
	defer response.Body.Close()

	text, err := readAtMost(response, maxReplySize+1)
	reply := gjson.Parse(text)
	switch {
	case response.StatusCode != http.StatusOK:
		return reply, statusError(response.StatusCode)
	case err != nil:
		return reply, connectionError(err)
	case len(text) > maxReplySize:
		return reply, &Error{Reason: "the reply is larger than 4 MiB"}
	case !reply.IsObject() || !gjson.Valid(text):
		return reply, errNotResults
	}
	return reply, nil
}

var errNotResults = &Error{Reason: "the reply is not this service's JSON: check the URL"}

func readAtMost(response *http.Response, limit int64) (string, error) {
	var text strings.Builder
	text.Grow(int(min(max(response.ContentLength, 0), limit)))
	_, err := io.Copy(&text, io.LimitReader(response.Body, limit))
	return text.String(), err
}

// connectionError quotes only causes that cannot hold the URL or the reply.
func connectionError(err error) *Error {
	if cause := neterr.Safe(err); cause != nil {
		return &Error{Reason: "the service could not be reached: " + cause.Error()}
	}
	return &Error{Reason: "the connection ended without a whole HTTP reply"}
}

// readResults reads a list of objects. Every service calls two of their fields
// url and title, and each has its own names for the other two.
func readResults(list gjson.Result, snippetField, dateField string) ([]Result, error) {
	if !list.IsArray() {
		return nil, errNotResults
	}
	var results []Result
	for _, entry := range list.ForEach {
		var result Result
		for name, value := range entry.ForEach {
			switch name.Str {
			case "url":
				result.URL = value.Str
			case "title":
				result.Title = value.Str
			case snippetField:
				result.Snippet = joinPassages(value)
			case dateField:
				result.Published = value.Str
			}
		}
		if results = append(results, result); len(results) == maxCandidates {
			break
		}
	}
	return results, nil
}

// joinPassages takes one string or a list of them.
func joinPassages(value gjson.Result) string {
	var passages []string
	for _, passage := range value.Array() {
		passages = append(passages, passage.Str)
	}
	return strings.Join(passages, " … ")
}
