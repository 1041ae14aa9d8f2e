package api

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// The files in testdata are made up, in the shapes that each client sends.
func TestClientRequestsPassAStrictUpstream(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, "web_search searxng "+NewSearXNG(t).URL)
	up.Handle(func(r *Request) Reply {
		if len(r.Tools) == 1 && r.ToolNames()[0] == "session_title" {
			return Calling("session_title", `{"session_title":"Build"}`)
		}
		return Reply{Text: "ok"}
	})
	ids := storeEarlierTurn(t, gw, up)

	const codexTools, grokTools = "exec_command view_image goals__get_goal web_search", "read_file workflow web_search"
	for _, test := range []struct{ file, roles, tools, text string }{
		{"codex-second-turn", "system,user,user,assistant,tool,assistant,tool,tool,user,assistant,user", codexTools, "A library is missing."},
		{"codex-patch-and-tool-search", "system,user,user,assistant,tool,tool", "exec_command apply_patch tool_search mcp__tracker__file_ticket web_search", "Delete File: old.c"},
		{"codex-own-compaction", "system,user,user,assistant,tool,user", "", "handover note"},
		{"codex-compaction-trigger", "system,user,user,assistant,tool,user", "", "undefined symbol"},
		{"codex-lite", "system,user,user,assistant,tool", "exec wait collaboration__spawn_agent", "undefined symbol"},
		{"codex-sub-agent", "system,user,user", "exec wait collaboration__spawn_agent", "New task:"},
		{"codex-bad-calls", "system,user,user,assistant,tool,tool,tool,tool,tool,tool,tool", codexTools, "not JSON"},
		{"grok-second-turn", "system,user,user,assistant,tool,assistant,tool,tool,user,assistant,user", grokTools, "https://example.org/flags"},
		{"grok-compaction", "system,user,user,assistant,tool,tool,user", grokTools, "handover note"},
		{"grok-title", "system,user", "session_title", "You edit code."},
		{"grok-own-search", "user", "web_search", "0.20000000298023224"},
		{"openai-sdk-replay", "user,assistant,tool,assistant,tool", "build web_search", "Let me run it."},
		{"agents-sdk-continuation", "system,user,assistant,tool,assistant,tool", "build web_search", "Facts on linker"},
		{"ai-sdk-references", "system,user,assistant,tool,assistant,tool", "build web_search", "Facts on linker"},
		{"open-webui", "system,user,assistant,tool,tool,assistant,user", "build", imageURL},
	} {
		t.Run(test.file, func(t *testing.T) {
			body, err := os.ReadFile(filepath.Join("testdata", test.file+".json"))
			if err != nil {
				t.Fatal(err)
			}
			got := gw.Do(t, http.MethodPost, "/v1/responses", ids.Replace(string(body))).OK(t)
			sent := up.Last(t)
			Equal(t, "status", got.Status, "completed")
			Equal(t, "roles", roles(sent), test.roles)
			Equal(t, "tools", strings.Join(sent.ToolNames(), " "), test.tools)
			Contains(t, "upstream request", sent.Body, "Why does the build fail?", test.text)
		})
	}
}

func TestReferenceToASearchAloneBringsBackItsResults(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, "web_search searxng "+NewSearXNG(t).URL)
	ids := storeEarlierTurn(t, gw, up)

	gw.Create(t, M{"input": Input("Why?", M{"type": "item_reference", "id": ids.Replace("$SEARCH")}, "Go on")})
	Equal(t, "roles", roles(up.Last(t)), "user,assistant,tool,user")
	Contains(t, "prompt", up.Last(t).Body, "Facts on linker")
}

// storeEarlierTurn makes the response that some of the requests refer to, and
// returns what fills in its ids.
func storeEarlierTurn(t *testing.T, gw *Caddy, up *Upstream) *strings.Replacer {
	t.Helper()
	up.Queue(
		Reply{Reasoning: "Look it up.", Calls: []Call{{Name: "web_search", Arguments: `{"query":"linker"}`}}},
		Reply{Text: "Let me run it.", Calls: []Call{{ID: "c1", Name: "build"}}},
	)
	got := gw.Create(t, M{"model": "coder", "input": "Why does the build fail?", "tools": []M{{"type": "web_search"}, Function("build")}})
	return strings.NewReplacer(
		"$RESPONSE", got.ID,
		"$REASONING", got.Items("reasoning")[0].ID,
		"$STATE", got.Items("reasoning")[1].ID,
		"$SEARCH", got.Item(t, "web_search_call").ID,
		"$MESSAGE", got.Item(t, "message").ID,
	)
}
