// Package upstream is the Chat Completions client: it routes a model name to
// servers, picks keys, fails over, and reads replies as chunks.
package upstream

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/secret"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/dialect"
)

const chatPath = "/chat/completions"

// Upstream is one Chat Completions server. It is read-only once in a [Router].
type Upstream struct {
	Name string
	// BaseURL comes from [ParseBaseURL].
	BaseURL *url.URL
	Keys    []*secret.Secret
	Headers map[string]*secret.Secret
	// Models holds the globs of the names that it serves unchanged.
	Models  []string
	Dialect *dialect.Dialect
	// IdleTimeout is the longest wait for an event.
	IdleTimeout time.Duration
	Transport   Transport

	chatURL *url.URL
	// address tells upstreams apart across reloads, which may rename them.
	address string
	serves  *regexp.Regexp
	listing listing
}

// Transport carries requests to an upstream.
type Transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// ParseBaseURL takes a base URL as people type it: with a trailing slash, with
// the whole chat path, or as a bare origin, which means its /v1.
func ParseBaseURL(raw string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the base URL must be like http://localhost:8000/v1 or https://host/v1")
	}
	if base.User != nil {
		return nil, errors.New("the base URL must not hold credentials: use api_key or header_up")
	}
	path := strings.TrimRight(base.Path, "/")
	if path == "" {
		path = "/v1"
	}
	base.Path, base.RawPath, base.Fragment = strings.TrimSuffix(path, chatPath), "", ""
	return base, nil
}

func (u *Upstream) prepare() {
	u.chatURL = u.endpoint(chatPath)
	u.address = u.BaseURL.Host + u.BaseURL.Path
	// Model names hold slashes, so * matches those too, unlike in path.Match.
	globs := make([]string, len(u.Models))
	for i, glob := range u.Models {
		globs[i] = strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
	}
	u.serves = regexp.MustCompile(`(?is)^(?:` + strings.Join(globs, "|") + `)$`)
}

func (u *Upstream) endpoint(path string) *url.URL {
	endpoint := *u.BaseURL
	endpoint.Path += path
	return &endpoint
}

var (
	userAgent = []string{"caddy-responses-gateway"}
	jsonType  = []string{"application/json"}
)

// addHeaders gives a request the operator's credentials. None of the client's are ever sent.
func (u *Upstream) addHeaders(request *http.Request, d *dialect.Dialect, key string) {
	request.Header["User-Agent"] = userAgent
	if request.Method == http.MethodPost {
		request.Header["Content-Type"] = jsonType
	}
	if key != "" && d.KeyHeader != "" {
		request.Header.Set(d.KeyHeader, key)
	} else if key != "" {
		request.Header["Authorization"] = []string{"Bearer " + key}
	}
	for name, value := range u.Headers {
		if strings.EqualFold(name, "Host") {
			request.Host = value.Value()
		} else {
			request.Header.Set(name, value.Value())
		}
	}
}

// secrets returns everything that an upstream's error text must not reveal.
func (u *Upstream) secrets() (values []string) {
	for _, key := range u.Keys {
		values = append(values, key.Value())
	}
	for _, header := range u.Headers {
		values = append(values, header.Value())
		if _, credential, ok := strings.Cut(header.Value(), " "); ok {
			values = append(values, credential)
		}
	}
	return values
}
