package search_test

import (
	"net/http"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// The gateway opens pages only on the public web, so these tests end at its
// refusals. Package websearch tests the reading of a page.

// privatePage is a URL on loopback that must not be visited.
func privatePage(t *testing.T) string {
	return harness.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a private page was visited") })) + "/page"
}

func opening(url string) harness.Reply {
	return harness.Calling("open_page", string(harness.JSON(harness.M{"url": url})))
}

func TestOpenPageIsOfferedOnlyWithOpenPagesAndLiveAccess(t *testing.T) {
	t.Parallel()
	for config, want := range map[string][]string{"": {"web_search"}, "open_pages": {"web_search", "open_page"}} {
		t.Run("config "+config, func(t *testing.T) {
			r := newRig(t, config)
			r.Create(t, declaring(`{"type":"web_search","external_web_access":true}`))
			harness.Equal(t, "functions", r.up.Last(t).ToolNames(), want)

			r.up.Queue(searching("tides"), answer)
			got := r.Create(t, declaring(`{"type":"web_search","external_web_access":false}`))
			harness.Equal(t, "functions without live access", r.up.Last(t).ToolNames(), []string{"web_search"})
			harness.Equal(t, "searches", searches(got), []string{"tides: completed"})
		})
	}
}

func TestOnlyURLsFromResultsAndUsersReachTheAddressGuard(t *testing.T) {
	r := newRig(t, "open_pages")
	url := privatePage(t)
	r.engine.Always(harness.Hit{URL: url})
	r.up.Queue(searching("tides"), answer, opening(url), answer)
	searched, refused := r.Create(t, ask()), r.Create(t, ask())
	r.up.Queue(answer)
	mentioned := r.Create(t, ask(harness.M{"input": "Remember " + url}))

	const guarded, unknown = "not on the public web", "url_not_allowed"
	parts := []harness.M{{"type": "input_text", "text": "Read"}, {"type": "input_text", "text": url}}
	for name, test := range map[string]struct {
		fields harness.M
		want   string
	}{
		"a user's message":        {harness.M{"input": "Read " + url + "."}, guarded},
		"a user's second part":    {harness.M{"input": []harness.M{{"role": "user", "content": parts}}}, guarded},
		"a stored user's message": {harness.M{"previous_response_id": mentioned.ID}, guarded},
		"a stored result":         {harness.M{"previous_response_id": searched.ID}, guarded},
		"a sealed result":         {harness.M{"input": harness.Input("When?", asCodex(searched), "Open it.")}, guarded},
		"nowhere":                 {nil, unknown},
		"the model's own message": {harness.M{"input": harness.Input("Hi", harness.M{"role": "assistant", "content": url}, "Go on.")}, unknown},
		"a tool's output":         {harness.M{"input": harness.Input("Hi", harness.FunctionCall("c", "shell", "{}"), harness.FunctionOutput("c", url))}, unknown},
		"an output with no call":  {harness.M{"store": false, "input": harness.Input("Hi", harness.FunctionOutput("c", url))}, unknown},
		"a stored refusal":        {harness.M{"previous_response_id": refused.ID}, unknown},
		"a replayed refusal":      {harness.M{"store": false, "input": harness.Input("When?", withoutReasoning(refused), "Again.")}, unknown},
	} {
		r.up.Queue(opening(url), answer)
		got := r.Stream(t, ask(test.fields))
		harness.Equal(t, name, searches(got), []string{url + ": failed"})
		harness.Equal(t, name, got.Item(t, "web_search_call").Action.Type, "open_page")
		harness.Contains(t, name, r.up.Last(t).LastText(), test.want)
	}
}

func TestPagesHaveTheirOwnBudget(t *testing.T) {
	r := newRig(t, "open_pages", "limits {\nmax_searches 1\n}")
	url := privatePage(t)
	r.engine.Always(harness.Hit{URL: url})
	r.up.Queue(searching("tides"), opening(url), opening(url), answer)
	r.Stream(t, ask())

	results := toolResults(r.up.Last(t))
	harness.Contains(t, "the first page", results[1], "not on the public web")
	harness.Contains(t, "the second page", results[2], "max_uses_exceeded")
}

func TestPageCallSurvivesAReplay(t *testing.T) {
	r := newRig(t, "open_pages")
	for _, client := range clients {
		wantResultsToSurvive(t, r, client, []harness.Reply{opening(privatePage(t)), answer})
	}
}
