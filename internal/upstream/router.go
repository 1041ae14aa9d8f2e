package upstream

import (
	"net/http"
	"strings"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/dialect"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// Target is a model on an upstream.
type Target struct {
	Upstream *Upstream
	Model    string
	Dialect  *dialect.Dialect
}

// Origin names the target in sealed state. It outlives a rename or a new key.
func (t *Target) Origin() string { return t.Upstream.address + " " + t.Model }

// Route is what a client's model name stands for.
type Route struct {
	Name string
	// Configured says that the operator chose the name, not the client.
	Configured bool
	// Targets are tried in order.
	Targets          []Target
	IncludeReasoning bool
	// ContextWindow is in tokens, or zero if unknown.
	ContextWindow int64
}

// Router finds and calls the upstreams of a model. It is safe for concurrent use.
type Router struct {
	upstreams []*Upstream
	routes    []*Route
	byName    map[string]*Route
	health    *Health
}

// NewRouter returns a router that records what it learns in health.
func NewRouter(upstreams []*Upstream, routes []*Route, health *Health) *Router {
	r := &Router{upstreams: upstreams, routes: routes, byName: map[string]*Route{}, health: health}
	for _, u := range upstreams {
		u.prepare()
	}
	for _, route := range routes {
		route.Configured = true
		r.byName[strings.ToLower(route.Name)] = route
	}
	return r
}

// Route returns the configured route of a name, or else one to every upstream
// whose models match it.
func (r *Router) Route(model string) (*Route, error) {
	if route := r.byName[strings.ToLower(model)]; route != nil {
		return route, nil
	}
	route := &Route{Name: model}
	for _, u := range r.upstreams {
		if u.serves.MatchString(model) {
			route.Targets = append(route.Targets, Target{u, model, u.Dialect})
		}
	}
	if len(route.Targets) == 0 {
		err := responses.Invalid("model", "model_not_found", "this server has no model %q; GET /v1/models lists those it has", model)
		err.Status = http.StatusNotFound
		return nil, err
	}
	return route, nil
}

// ActiveKey returns the key in use for the upstream on host, or "".
func (r *Router) ActiveKey(host string) string {
	for _, u := range r.upstreams {
		if strings.EqualFold(u.BaseURL.Host, host) && len(u.Keys) > 0 {
			return r.health.activeKey(u)
		}
	}
	return ""
}
