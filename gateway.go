// Package gateway is a Caddy module that gives any Chat Completions server the
// OpenAI Responses API, with hosted web search and stored context.
//
// Importing it registers the responses_gateway and responses_auth directives,
// which is what xcaddy's --with does. The configuration is documented in
// package caddymodule.
package gateway

import _ "github.com/caddyresponsesgateway/caddy-responses-gateway/caddymodule" // registers the modules
