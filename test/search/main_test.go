// Package search_test tests the hosted web search tool through a real Caddy.
package search_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// rig is a gateway with one upstream and SearXNG.
type rig struct {
	*harness.Caddy
	up     *harness.Upstream
	engine *harness.SearXNG
}

// newRig adds lines to the gateway's block, and makes the test parallel.
func newRig(t *testing.T, lines ...string) rig {
	t.Helper()
	t.Parallel()
	r := rig{up: harness.NewUpstream(t), engine: harness.NewSearXNG(t)}
	lines = append([]string{"upstream " + r.up.URL, "web_search searxng " + r.engine.URL}, lines...)
	r.Caddy = harness.Gateway(t, strings.Join(lines, "\n"), harness.Global("debug"))
	return r
}

var (
	searchTool = harness.M{"type": "web_search"}
	answer     = harness.Reply{Text: "At noon."}
)

// ask is a request that declares web search and a function named shell.
// Each of fields is laid over it.
func ask(fields ...harness.M) harness.M {
	request := harness.M{"input": "When is high tide?", "tools": []harness.M{searchTool, harness.Function("shell")}}
	for _, more := range fields {
		maps.Copy(request, more)
	}
	return request
}

// declaring is a request whose only tool is the given JSON.
func declaring(tool string) harness.M {
	return ask(harness.M{"tools": []any{harness.JSON(tool)}})
}

func searchCall(query string) harness.Call {
	return harness.Call{Name: "web_search", Arguments: string(harness.JSON(harness.M{"query": query}))}
}

// searching is a model's reply with one search for each query.
func searching(queries ...string) (reply harness.Reply) {
	for _, query := range queries {
		reply.Calls = append(reply.Calls, searchCall(query))
	}
	return reply
}

// searches lists a response's web_search_call items as "query: status".
func searches(result *harness.Result) (lines []string) {
	for _, item := range result.Items("web_search_call") {
		lines = append(lines, item.Action.Query+item.Action.URL+": "+item.Status)
	}
	return lines
}

func sources(item harness.Item) (urls []string) {
	for _, source := range item.Action.Sources {
		urls = append(urls, source.URL)
	}
	return urls
}

func annotations(result *harness.Result) (all []harness.Annotation) {
	for _, item := range result.Items("message") {
		for _, part := range item.Content {
			all = append(all, part.Annotations...)
		}
	}
	return all
}

func toolResults(request *harness.Request) (texts []string) {
	for _, message := range request.Messages {
		if message.Role == "tool" {
			texts = append(texts, message.Text())
		}
	}
	return texts
}

func roles(request *harness.Request) string {
	var names []string
	for _, message := range request.Messages {
		names = append(names, message.Role)
	}
	return strings.Join(names, " ")
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

func wantPrefix(t *testing.T, later, earlier *harness.Request) {
	t.Helper()
	if err := later.Extends(earlier); err != nil {
		t.Errorf("%v\nin:\n%s", err, strings.Join(later.Transcript(), "\n"))
	}
}
