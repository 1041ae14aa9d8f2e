package api

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestMain(m *testing.M) { Main(m) }

const (
	hello    = `{"input":"Hello"}`
	imageURL = "data:image/png;base64,aW1hZ2U="
)

// setup starts a gateway with one upstream and any further lines of its block.
func setup(t *testing.T, lines ...string) (*Caddy, *Upstream) {
	t.Helper()
	up := NewUpstream(t)
	return Gateway(t, "upstream "+up.URL+"\n"+strings.Join(lines, "\n")), up
}

// block writes a Caddyfile block.
func block(head string, lines ...string) string {
	return head + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

// fallbacks configures the test model with its upstreams in order, named
// first, second and third.
func fallbacks(upstreams ...*Upstream) string {
	var lines, routes []string
	for i, up := range upstreams {
		name := []string{"first", "second", "third"}[i]
		lines = append(lines, "upstream "+name+" "+up.URL)
		routes = append(routes, "to "+name)
	}
	return strings.Join(append(lines, block("model "+Model, routes...)), "\n")
}

// next is a request that continues a stored response.
func next(previous *Result, input ...any) M {
	return M{"previous_response_id": previous.ID, "input": Input(input...)}
}

func message(role string, parts ...M) M { return M{"type": "message", "role": role, "content": parts} }

func inputText(text string) M { return M{"type": "input_text", "text": text} }

func rateLimited(retryAfter string) Reply {
	reply := Failure(http.StatusTooManyRequests, "Slow down.")
	reply.Header = http.Header{"Retry-After": {retryAfter}}
	return reply
}

// wantRefusal requires a 4xx for the request's own fault, with no upstream call.
func wantRefusal(t *testing.T, up *Upstream, send func() *Result, status int, code, param string) *Result {
	t.Helper()
	before := up.Count()
	got := send()
	got.WantError(t, status, code, param)
	Equal(t, "error type", got.Error.Type, "invalid_request_error")
	Equal(t, "upstream calls", up.Count()-before, 0)
	return got
}

// wantInvalid requires a 400 at param, streamed or not, with no upstream call.
func wantInvalid(t *testing.T, gw *Caddy, up *Upstream, body any, param string) {
	t.Helper()
	for _, stream := range []bool{false, true} {
		wantRefusal(t, up, func() *Result { return gw.Send(t, stream, body) }, http.StatusBadRequest, "", param)
	}
}

// wantUpstreamFault requires a 502, or in a stream that has begun, a failure.
func wantUpstreamFault(t *testing.T, got *Result) {
	t.Helper()
	if len(got.EventsOf("failed")) != 1 {
		got.WantError(t, http.StatusBadGateway, "", "")
	}
}

// writeFile replaces a file in one step, so that no reader sees half of it.
func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	draft := filepath.Join(filepath.Dir(path), "draft")
	if err := os.WriteFile(draft, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(draft, path); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantExtends requires that a request's messages begin with an earlier one's.
func wantExtends(t *testing.T, later, earlier *Request) {
	t.Helper()
	if err := later.Extends(earlier); err != nil {
		t.Error(err)
	}
}

// roles lists a request's roles, as in "user,assistant,tool".
func roles(request *Request) string {
	var roles []string
	for _, message := range request.Messages {
		roles = append(roles, message.Role)
	}
	return strings.Join(roles, ",")
}
