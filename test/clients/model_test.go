package clients

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// A model is an upstream that plays a script of moves, one for each request.
type model struct {
	t        *testing.T
	upstream *harness.Upstream

	mu       sync.Mutex
	moves    []move
	requests []*harness.Request
}

// A move answers one request. Like a real model, it knows a tool only by what
// the request declares.
type move func(*testing.T, *harness.Request) harness.Reply

func newModel(t *testing.T) *model {
	m := &model{t: t, upstream: harness.NewUpstream(t)}
	m.upstream.Handle(m.answer)
	return m
}

func (m *model) answer(request *harness.Request) harness.Reply {
	// Grok Build asks for a title alongside the conversation.
	if slices.Equal(request.ToolNames(), []string{"session_title"}) {
		return harness.Calling("session_title", `{"session_title":"Tides"}`)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.requests) == len(m.moves) {
		m.t.Errorf("a request came after the script's end: %.300s", request.LastText())
		return harness.Failure(http.StatusBadRequest, "the script has ended")
	}
	m.requests = append(m.requests, request)
	return m.moves[len(m.requests)-1](m.t, request)
}

// plays adds moves to the script.
func (m *model) plays(moves ...move) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moves = append(m.moves, moves...)
}

// seen returns the request of each move, once all have been played.
func (m *model) seen() []*harness.Request {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.requests) < len(m.moves) {
		m.t.Fatalf("only %d of %d moves were played", len(m.requests), len(m.moves))
	}
	return slices.Clone(m.requests)
}

func says(text string) move {
	return func(*testing.T, *harness.Request) harness.Reply {
		return harness.Reply{Reasoning: "That settles it.", Text: text}
	}
}

// calls uses the tool whose name ends in name, whatever its namespace.
func calls(name string, arguments harness.M) move {
	return func(t *testing.T, request *harness.Request) harness.Reply {
		reply := harness.Calling(declared(t, request, name).Function.Name, string(harness.JSON(arguments)))
		reply.Reasoning = "A tool will help."
		return reply
	}
}

// writes calls a freeform tool, which the model sees as a function of one string.
func writes(name, input string) move {
	return func(t *testing.T, request *harness.Request) harness.Reply {
		var schema struct{ Required []string }
		if err := json.Unmarshal(declared(t, request, name).Function.Parameters, &schema); err != nil || len(schema.Required) != 1 {
			t.Errorf("%s requires %q, want one parameter (%v)", name, schema.Required, err)
			return harness.Failure(http.StatusBadRequest, "no such freeform tool")
		}
		return calls(name, harness.M{schema.Required[0]: input})(t, request)
	}
}

func searches(query string) move { return calls("web_search", harness.M{"query": query}) }

func declared(t *testing.T, request *harness.Request, name string) harness.Tool {
	for _, tool := range request.Tools {
		if tool.Function.Name == name || strings.HasSuffix(tool.Function.Name, "_"+name) {
			return tool
		}
	}
	t.Errorf("%s is not among the tools %q", name, request.ToolNames())
	return harness.Tool{}
}

// with changes the move's reply.
func (m move) with(change func(*harness.Reply)) move {
	return func(t *testing.T, request *harness.Request) harness.Reply {
		reply := m(t, request)
		change(&reply)
		return reply
	}
}

// after writes text before the move's calls.
func (m move) after(text string) move {
	return m.with(func(reply *harness.Reply) { reply.Text = text })
}

// and makes another move's calls in the same reply.
func (m move) and(other move) move {
	return func(t *testing.T, request *harness.Request) harness.Reply {
		reply := m(t, request)
		reply.Calls = append(reply.Calls, other(t, request).Calls...)
		return reply
	}
}

// fillingTheContext reports a usage at which an agent compacts.
func (m move) fillingTheContext() move {
	return m.with(func(reply *harness.Reply) { reply.Usage = harness.Tokens(123000, 20) })
}

// prompt is all that the model reads in a request's messages.
func prompt(request *harness.Request) string { return strings.Join(request.Transcript(), "\n") }

// toolResults is what the model reads in a request's tool messages.
func toolResults(request *harness.Request) string {
	var results strings.Builder
	for _, message := range request.Messages {
		if message.Role == "tool" {
			results.WriteString(message.Text() + "\n")
		}
	}
	return results.String()
}

// wantStablePrefix requires each request to begin with the messages of the one
// before, as a provider's prompt cache does.
func wantStablePrefix(t *testing.T, requests ...*harness.Request) {
	t.Helper()
	for i := 1; i < len(requests); i++ {
		if err := requests[i].Extends(requests[i-1]); err != nil {
			t.Errorf("request %d of %d: %v", i+1, len(requests), err)
		}
	}
}
