// Package upstreams tests, through a real Caddy, the ways in which Chat
// Completions providers differ and in which a translation can fail its clients.
package upstreams

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

func TestMain(m *testing.M) {
	harness.CaddyIfChild()
	os.Exit(programs.RunOffline(m))
}

type M = harness.M

// serve starts a gateway before one scripted upstream, whose block holds lines.
func serve(t *testing.T, lines string) (*harness.Caddy, *harness.Upstream) {
	t.Helper()
	up := harness.NewUpstream(t)
	up.SetRules(harness.Rules{Allow: []string{"thinking", "enable_thinking", "reasoning", "chat_template_kwargs"}})
	return harness.Gateway(t, "upstream "+up.URL+" {\n"+lines+"\n}"), up
}

// serveModels is serve with a model for each name in dialects, whose value is
// the rest of the model's dialect directive.
func serveModels(t *testing.T, dialects map[string]string) (*harness.Caddy, *harness.Upstream) {
	t.Helper()
	up := harness.NewUpstream(t)
	config := []string{"upstream only " + up.URL}
	for model, dialect := range dialects {
		config = append(config, "model "+model+" {", "to only", "dialect "+dialect, "}")
	}
	return harness.Gateway(t, strings.Join(config, "\n")), up
}

// replay is a request from a client that keeps the history itself.
func replay(pieces ...any) M {
	return M{"store": false, "input": harness.Input(pieces...), "tools": []M{harness.Function("ls"), harness.Function("cat")}}
}

// with returns body with one more member.
func with(body M, name string, value any) M {
	body[name] = value
	return body
}

func message(role string, content any) M { return M{"role": role, "content": content} }

func inputText(text string) M { return M{"type": "input_text", "text": text} }

const imageURL = "data:image/png;base64,iVBORw0KGgo="

var image = M{"type": "input_image", "image_url": imageURL}

// roles lists the roles of a request's messages.
func roles(request *harness.Request) (list []string) {
	for _, m := range request.Messages {
		list = append(list, m.Role)
	}
	return list
}

// wantFields compares members of a JSON object. An empty value means absent.
func wantFields[V ~[]byte](t *testing.T, got map[string]V, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if value == "" {
			harness.Equal(t, name, string(got[name]), "")
		} else {
			harness.EqualJSON(t, name, string(got[name]), value)
		}
	}
}

// deltas is a stream of one chunk for each delta, with the usual ending.
func deltas(finish string, each ...string) harness.Reply {
	var chunks []string
	for _, delta := range each {
		chunks = append(chunks, harness.Chunk(delta, ""))
	}
	return stream(append(chunks, harness.Chunk(`{}`, finish), "[DONE]")...)
}

func stream(chunks ...string) harness.Reply { return harness.Reply{Chunks: chunks} }

// rawStream is a stream whose framing the test writes itself.
func rawStream(body string) harness.Reply {
	return harness.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}
}

func textChunk(text string) string { return harness.Chunk(M{"content": text}, "") }

// wantFailure requires an HTTP error or a failed response. Which of the two a
// fault becomes depends on whether anything had been sent by then.
func wantFailure(t *testing.T, got *harness.Result) {
	t.Helper()
	if got.HTTPStatus != http.StatusBadGateway && got.Status != "failed" || got.Error.Message == "" {
		t.Errorf("want a 502 or a failed response; got %d: %s", got.HTTPStatus, got.Body)
	}
}
