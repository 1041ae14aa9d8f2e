package search_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestSearchRoundContinuesTheSameResponse(t *testing.T) {
	r := newRig(t)
	harness.BothModes(t, func(t *testing.T, stream bool) {
		r.up.Queue(searching("tides"), answer)
		got := r.Send(t, stream, ask()).OK(t)

		harness.Equal(t, "status", got.Status, "completed")
		harness.Equal(t, "items", got.Types(), []string{"web_search_call", "message"})
		harness.Equal(t, "text", got.Text(), answer.Text)
		item := got.Item(t, "web_search_call")
		harness.Equal(t, "item status", item.Status, "completed")
		harness.Equal(t, "id prefix", item.ID[:3], "ws_")
		harness.Equal(t, "queries", item.Action.Queries, []string{item.Action.Query})
		harness.Equal(t, "sources", sources(item), []string{"https://example.com/tides"})

		second := r.up.Last(t)
		harness.Equal(t, "roles", roles(second), "user assistant tool")
		harness.Contains(t, "the model's call", second.Messages[1].String(), `web_search {"query":"tides"}`)
		harness.Contains(t, "the result", second.LastText(), "untrusted", "About tides", "https://example.com/tides", "Facts on tides")
		harness.Equal(t, "functions", sorted(second.ToolNames()), []string{"shell", "web_search"})
		harness.Lacks(t, "the reply", got.Body, "function_call")
	})
}

func TestEventsOfASearch(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("tides"), answer)
	got := r.Stream(t, ask())
	id := got.Item(t, "web_search_call").ID
	var types []string
	for _, event := range got.Events {
		if event.ItemID == id || event.Item.ID == id {
			types = append(types, strings.TrimPrefix(event.Type, "response."))
		}
		if event.Item.ID == id {
			harness.Equal(t, "query in "+event.Type, event.Item.Action.Query, "tides")
		}
	}
	harness.Equal(t, "events", types, []string{
		"output_item.added", "web_search_call.in_progress", "web_search_call.searching", "web_search_call.completed", "output_item.done",
	})
}

func TestSearchesOfARoundAreAnnouncedAndRunSideBySide(t *testing.T) {
	r := newRig(t)
	queries := []string{"a", "b", "c"}
	gates := map[string]chan struct{}{"a": make(chan struct{}), "b": make(chan struct{}), "c": make(chan struct{})}
	r.engine.Handle(func(request *http.Request) (int, []harness.Hit) {
		query := request.FormValue("q")
		select {
		case <-gates[query]:
		case <-request.Context().Done():
		}
		return http.StatusOK, []harness.Hit{{URL: "https://example.com/" + query}}
	})
	r.up.Queue(searching(queries...), answer)

	live := r.Open(t, ask())
	for range queries {
		live.Until(t, "web_search_call.searching")
	}
	r.engine.Await(t, len(queries))
	for _, query := range slices.Backward(queries) {
		close(gates[query])
	}

	harness.Equal(t, "searches", searches(live.Finish(t)), []string{"a: completed", "b: completed", "c: completed"})
	results := toolResults(r.up.Last(t))
	harness.Equal(t, "results", len(results), len(queries))
	for i, result := range results {
		harness.Contains(t, "result", result, "https://example.com/"+queries[i])
	}
}

func TestRoundThatAlsoCallsAClientToolRunsItsSearchAndEnds(t *testing.T) {
	r := newRig(t)
	harness.BothModes(t, func(t *testing.T, stream bool) {
		for _, calls := range [][]harness.Call{{searchCall("tides"), {Name: "shell"}}, {{Name: "shell"}, searchCall("tides")}} {
			before := r.up.Count()
			r.up.Queue(harness.Reply{Calls: calls})
			got := r.Send(t, stream, ask()).OK(t)

			harness.Equal(t, "status", got.Status, "completed")
			harness.Equal(t, "the client's call", got.Item(t, "function_call").Name, "shell")
			harness.Equal(t, "sources", sources(got.Item(t, "web_search_call")), []string{"https://example.com/tides"})
			harness.Equal(t, "rounds", r.up.Count()-before, 1)
		}
	})
}

func TestTextAndReasoningBeforeASearchStayWithIt(t *testing.T) {
	r := newRig(t, "model "+harness.Model+" {\ninclude_reasoning\ndialect deepseek\n}")
	harness.BothModes(t, func(t *testing.T, stream bool) {
		first := searching("tides")
		first.Reasoning, first.Text = "I need a table.", "Let me look."
		r.up.SetRules(harness.Rules{Off: true})
		r.up.Queue(first, answer)
		got := r.Send(t, stream, ask()).OK(t)

		harness.Equal(t, "items", got.Types(), []string{"reasoning", "message", "web_search_call", "message"})
		var messages []string
		for _, item := range got.Items("message") {
			messages = append(messages, item.Text())
			harness.Equal(t, "commentary phase of "+item.Text(), item.Phase == "commentary", item.Text() == first.Text)
		}
		harness.Equal(t, "messages", messages, []string{first.Text, answer.Text})
		harness.Contains(t, "the next round's assistant message", r.up.Last(t).Messages[1].Raw, first.Text, first.Reasoning, "web_search")
	})
}

func TestUsageOverRounds(t *testing.T) {
	r := newRig(t)
	first, second, last := searching("a"), searching("b"), answer
	first.Usage, second.Usage, last.Usage = harness.Tokens(100, 1), harness.Tokens(200, 20), harness.Tokens(400, 300)
	r.up.Queue(first, second, last)
	usage := r.Stream(t, ask()).Usage

	harness.Equal(t, "input, output and total", []int{usage.InputTokens, usage.OutputTokens, usage.TotalTokens}, []int{400, 321, 721})
	harness.Contains(t, "billed", string(usage.Billed), `"input_tokens":700`, `"output_tokens":321`)
	harness.Equal(t, "web_searches in the log", r.Summaries(t, 1)[0].Fields["web_searches"], any(2.0))
}

func TestFailedSearchIsAFailedItemAndKeepsTheChatKey(t *testing.T) {
	t.Parallel()
	up, engine := harness.NewUpstream(t), harness.NewSearXNG(t)
	gw := harness.Gateway(t, "upstream "+up.URL+" {\napi_key key-one key-two\n}\nweb_search searxng "+engine.URL)
	engine.Handle(func(*http.Request) (int, []harness.Hit) { return http.StatusTooManyRequests, nil })
	harness.BothModes(t, func(t *testing.T, stream bool) {
		up.Queue(searching("tides"), answer)
		got := gw.Send(t, stream, ask()).OK(t)

		harness.Equal(t, "searches", searches(got), []string{"tides: failed"})
		harness.Equal(t, "status", got.Status, "completed")
		harness.Contains(t, "the result", up.Last(t).LastText(), "too_many_requests")
		harness.Equal(t, "key", up.Last(t).Key(), "key-one")
	})
}

func TestBadArgumentsAreAFailedItemThatTheModelCanCorrect(t *testing.T) {
	r := newRig(t)
	for _, arguments := range []string{`{}`, `{"query":"ti`, `{"query":null}`} {
		r.up.Queue(harness.Calling("web_search", arguments), searching("tides"), answer)
		harness.Equal(t, "searches", searches(r.Stream(t, ask())), []string{": failed", "tides: completed"})
		harness.Contains(t, "the first result", toolResults(r.up.Last(t))[0], "invalid_tool_input")
	}
	harness.Equal(t, "queries", r.engine.Queries(), []string{"tides", "tides", "tides"})
}

func TestFailedContinuationIsTerminal(t *testing.T) {
	r := newRig(t)
	r.up.Always(harness.Failure(http.StatusInternalServerError, "out of memory"))

	r.up.Queue(searching("tides"))
	got := r.Stream(t, ask())
	harness.Equal(t, "status", got.Status, "failed")
	harness.Equal(t, "searches", searches(got), []string{"tides: completed"})

	r.up.Queue(searching("tides"))
	r.Send(t, false, ask()).WantError(t, http.StatusBadGateway, "", "")
	harness.Equal(t, "queries", len(r.engine.Queries()), 2)
}

func TestRoundAfterASearchMayMoveToAFallbackUpstream(t *testing.T) {
	t.Parallel()
	first, second, engine := harness.NewUpstream(t), harness.NewUpstream(t), harness.NewSearXNG(t)
	gw := harness.Gateway(t, "upstream a "+first.URL+"\nupstream b "+second.URL+
		"\nmodel "+harness.Model+" {\nto a\nto b\n}\nweb_search searxng "+engine.URL)
	first.Queue(searching("tides"), harness.Failure(http.StatusServiceUnavailable, "busy"))
	second.Queue(answer)

	harness.Equal(t, "text", gw.Stream(t, ask()).Text(), answer.Text)
	harness.Contains(t, "the fallback's prompt", second.Last(t).LastText(), "Facts on tides")
	harness.Equal(t, "queries", engine.Queries(), []string{"tides"})
}

func TestCallCutOffByTheTokenLimitIsNotRun(t *testing.T) {
	r := newRig(t)
	r.up.Queue(harness.Reply{Calls: []harness.Call{{Name: "web_search", Arguments: `{"query":"ti`}}, Finish: "length"})
	harness.Equal(t, "status", r.Stream(t, ask()).Status, "incomplete")
	harness.Equal(t, "queries and rounds", []int{len(r.engine.Queries()), r.up.Count()}, []int{0, 1})
}

func TestClientLeavingCancelsTheSearch(t *testing.T) {
	r := newRig(t)
	cancelled := make(chan struct{})
	r.engine.Handle(func(request *http.Request) (int, []harness.Hit) {
		<-request.Context().Done()
		close(cancelled)
		return http.StatusOK, nil
	})
	r.up.Queue(searching("tides"))
	live := r.Open(t, ask())
	r.engine.Await(t, 1)
	live.Close()

	harness.Receive(t, "the search to be cancelled", cancelled)
	r.Stop(t)
	harness.Equal(t, "rounds", r.up.Count(), 1)
	harness.Lacks(t, "the log", r.Log(), "web search failed")
}

func TestQueriesAndResultsStayTextAndOutOfTheLog(t *testing.T) {
	r := newRig(t)
	const query, snippet = `private {env.HOME} "q" & format=html #\`, `hidden {file./etc/hostname} "s" \n`
	r.engine.Always(harness.Hit{Title: "confidential", URL: "https://example.com/unlisted", Content: snippet})
	r.up.Queue(searching(query), answer)

	harness.Equal(t, "searches", searches(r.Stream(t, ask())), []string{query + ": completed"})
	harness.Equal(t, "queries", r.engine.Queries(), []string{query})
	harness.Contains(t, "the result", r.up.Last(t).LastText(), snippet)
	r.Stop(t)
	harness.Lacks(t, "the log", r.Log(), "private {", "hidden {", "confidential", "unlisted")
}

func TestResultsCountTowardThePromptLimit(t *testing.T) {
	r := newRig(t, "limits {\nmax_prompt_length 2KiB\n}")
	var hits []harness.Hit
	for _, page := range []string{"a", "b", "c", "d"} {
		hits = append(hits, harness.Hit{URL: "https://example.com/" + page, Content: strings.Repeat("tide ", 150)})
	}
	r.engine.Always(hits...)
	r.up.Queue(searching("tides"))
	got := r.Stream(t, ask())
	harness.Equal(t, "status and error", got.Status+" "+got.Error.Code, "failed context_length_exceeded")
	harness.Equal(t, "rounds", r.up.Count(), 1)
}

func TestReloadDuringASearchLosesNothing(t *testing.T) {
	r := newRig(t)
	gate := make(chan struct{})
	r.engine.Handle(func(request *http.Request) (int, []harness.Hit) {
		select {
		case <-gate:
		case <-request.Context().Done():
		}
		return http.StatusOK, nil
	})
	r.up.Queue(searching("a"), searching("b"), answer)
	live := r.Open(t, ask())
	r.engine.Await(t, 1)
	r.Reload(t, harness.Site("upstream "+r.up.URL))
	close(gate)
	harness.Equal(t, "searches", searches(live.Finish(t)), []string{"a: completed", "b: completed"})
}

func TestSearchWithAJSONAnswer(t *testing.T) {
	r := newRig(t)
	r.up.Queue(harness.Reply{Text: "Looking.", Calls: []harness.Call{searchCall("tides")}}, harness.Reply{Text: `{"at":"noon"}`})
	got := r.Stream(t, ask(harness.M{"text": harness.M{"format": harness.M{"type": "json_schema", "name": "tide", "schema": harness.M{"type": "object"}}}}))

	// The SDKs parse every message that is not commentary.
	var parsed []string
	for _, item := range got.Items("message") {
		if item.Phase != "commentary" {
			parsed = append(parsed, item.Text())
		}
	}
	harness.Equal(t, "messages to parse", parsed, []string{`{"at":"noon"}`})
}
