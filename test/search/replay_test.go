package search_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// asCodex replays output as Codex does: in order, and searches without their sources.
func asCodex(result *harness.Result) (items []any) {
	for _, item := range result.Output {
		if item.Type != "web_search_call" {
			items = append(items, item)
			continue
		}
		action := harness.M{"type": "search", "query": item.Action.Query, "queries": item.Action.Queries}
		items = append(items, harness.M{"type": item.Type, "id": item.ID, "status": item.Status, "action": action})
	}
	return items
}

// asGrokBuild replays output as Grok Build does: reasoning and searches first,
// then all text as one message, then the calls without their item ids.
func asGrokBuild(result *harness.Result) []any {
	var first, calls []any
	var texts []string
	for _, item := range result.Output {
		switch item.Type {
		case "message":
			texts = append(texts, item.Text())
		case "function_call":
			calls = append(calls, harness.FunctionCall(item.CallID, item.Name, string(item.Arguments)))
		default:
			first = append(first, item)
		}
	}
	if texts != nil {
		first = append(first, harness.M{"type": "message", "role": "assistant", "content": strings.Join(texts, "\n")})
	}
	return append(first, calls...)
}

// asReferences replays output as the AI SDK does: by id, except for calls.
func asReferences(result *harness.Result) (items []any) {
	for _, item := range result.Output {
		if item.Type == "function_call" {
			items = append(items, item)
		} else {
			items = append(items, harness.M{"type": "item_reference", "id": item.ID})
		}
	}
	return items
}

func asIs(result *harness.Result) []any { return harness.Input(result) }

func withoutReasoning(result *harness.Result) []any {
	return slices.DeleteFunc(asIs(result), func(item any) bool { return item.(harness.Item).Type == "reasoning" })
}

// client is a way of carrying a conversation from turn to turn.
type client struct {
	store  bool
	replay func(*harness.Result) []any // nil for previous_response_id
}

var clients = map[string]client{
	"previous_response_id": {true, nil},
	"item references":      {true, asReferences},
	"whole items":          {false, asIs},
	"Codex":                {false, asCodex},
	"Grok Build":           {false, asGrokBuild},
}

// conversation is one client's history.
type conversation struct {
	client
	history []any
	last    *harness.Result
}

// next answers the last response's calls, or else asks something new.
func (c *conversation) next(t *testing.T, r rig, fields harness.M) {
	t.Helper()
	var news []any
	request := ask(fields, harness.M{"store": c.store})
	if c.last != nil {
		for _, call := range c.last.Items("function_call") {
			news = append(news, harness.FunctionOutput(call.CallID, "exit 0"))
		}
		if c.replay == nil {
			c.history, request["previous_response_id"] = nil, c.last.ID
		} else {
			c.history = append(c.history, c.replay(c.last)...)
		}
	}
	if news == nil {
		news = harness.Input("When is high tide?")
	}
	c.history = append(c.history, news...)
	request["input"] = c.history
	c.last = r.Stream(t, request)
}

func TestResultsSurviveByteForByte(t *testing.T) {
	t.Parallel()
	shell := harness.Call{Name: "shell"}
	spaced := harness.Call{Name: "web_search", Arguments: `{ "query" : "caf\u00e9",  "n": 1 }`}
	scripts := map[string][]harness.Reply{
		"one search":      {searching("a"), answer},
		"parallel":        {searching("a", "b", "c"), answer},
		"two rounds":      {searching("a"), searching("b", "c"), answer},
		"commentary":      {{Text: "Looking. ", Calls: []harness.Call{spaced}}, {Text: "Once more.\n", Calls: []harness.Call{searchCall("b")}}, answer},
		"reasoning":       {{Reasoning: "Hmm.", Calls: []harness.Call{spaced}}, {Reasoning: "So.", Text: "At noon."}},
		"failures":        {{Calls: []harness.Call{searchCall("fails"), {Name: "web_search"}}}, searching("a", "b", "c", "over budget"), answer},
		"search, tool":    {searching("a"), {Text: "Saving.", Calls: []harness.Call{shell}}},
		"mixed":           {{Text: "Both.", Calls: []harness.Call{searchCall("a"), shell, searchCall("b")}}},
		"search, mixed":   {{Text: "First.", Calls: []harness.Call{searchCall("a")}}, {Calls: []harness.Call{shell, searchCall("b")}}},
		"repeated callid": {{Calls: []harness.Call{{ID: "call_0", Name: "web_search", Arguments: `{"query":"a"}`}}}, {Calls: []harness.Call{{ID: "call_0", Name: "web_search", Arguments: `{"query":"b"}`}}}, answer},
	}
	for clientName, client := range clients {
		t.Run(clientName, func(t *testing.T) {
			r := newRig(t)
			r.engine.Handle(func(request *http.Request) (int, []harness.Hit) {
				query := request.FormValue("q")
				if query == "fails" {
					return http.StatusBadGateway, nil
				}
				return http.StatusOK, []harness.Hit{{URL: "https://example.com/" + query, Content: `Facts on "` + query + `" \ 潮 < 5`}}
			})
			for scriptName, script := range scripts {
				t.Run(scriptName, func(t *testing.T) { wantResultsToSurvive(t, r, client, script) })
			}
		})
	}
}

// wantResultsToSurvive plays script for two turns, and then a plain one.
func wantResultsToSurvive(t *testing.T, r rig, client client, script []harness.Reply) {
	before, c := r.up.Count(), conversation{client: client}
	var found []string
	for range 2 {
		r.up.Queue(script...)
		c.next(t, r, nil)
		for _, item := range c.last.Items("web_search_call") {
			if item.Status == "completed" {
				found = append(found, `Facts on "`+item.Action.Query+`" \ 潮 < 5`)
			}
		}
	}
	c.next(t, r, nil)

	requests := r.up.Requests()[before:]
	for i := 1; i < len(requests); i++ {
		wantPrefix(t, requests[i], requests[i-1])
	}
	prompt := strings.Join(r.up.Last(t).Transcript(), "\n")
	harness.Contains(t, "the last prompt", prompt, found...)
	harness.Equal(t, "results in the last prompt", strings.Count(prompt, "Facts on"), len(found))
	for _, reply := range script {
		if reply.Text != "" {
			harness.Equal(t, "times that the prompt has "+reply.Text, strings.Count(prompt, strings.TrimSpace(reply.Text)), 2)
		}
	}
}

func TestSealedResultsSurviveARestartAndAChangeOfUpstream(t *testing.T) {
	other := harness.NewUpstream(t)
	t.Parallel()
	r := rig{up: harness.NewUpstream(t), engine: harness.NewSearXNG(t)}
	r.Caddy = harness.Gateway(t, "upstream a "+r.up.URL+" {\nmodels "+harness.Model+"\n}\nupstream b "+other.URL+
		" {\nmodels other\n}\nweb_search searxng "+r.engine.URL)
	r.up.Queue(harness.Reply{Reasoning: "My own thoughts.", Calls: []harness.Call{searchCall("tides")}}, answer)
	c := conversation{client: clients["Codex"]}
	c.next(t, r, nil)
	harness.Lacks(t, "the reply", c.last.Body, "Facts on tides")

	r.Restart(t)
	c.next(t, r, harness.M{"model": "other"})
	harness.Equal(t, "results", toolResults(other.Last(t)), toolResults(r.up.Last(t)))
	harness.Lacks(t, "the other upstream's request", other.Last(t).Body, "My own thoughts.")
}

func TestResultsSurviveWhenTheToolIsNoLongerDeclared(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("tides"), answer)
	c := conversation{client: clients["Codex"]}
	c.next(t, r, nil)
	c.next(t, r, harness.M{"tools": []any{}})
	harness.Contains(t, "the prompt", strings.Join(r.up.Last(t).Transcript(), "\n"), "Facts on tides")
}

func TestStoreRestoresResultsForAClientThatDropsSealedState(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("tides"), answer)
	c := conversation{client: client{store: true, replay: withoutReasoning}}
	c.next(t, r, nil)
	searched := r.up.Last(t)
	c.next(t, r, nil)
	harness.Equal(t, "results", toolResults(r.up.Last(t)), toolResults(searched))
}

func TestReplayFallsBackToQueryAndURLs(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("tides"), answer)
	first := r.Stream(t, ask(harness.M{"store": false}))
	id := first.Item(t, "web_search_call").ID
	for name, test := range map[string]struct {
		user  string
		items []any
	}{
		"no sealed state":             {harness.FirstUser, withoutReasoning(first)},
		"another user's sealed state": {harness.SecondUser, asIs(first)},
	} {
		r.As(test.user).Create(t, ask(harness.M{"store": false, "input": harness.Input("When?", test.items, "Sure?")}))
		prompt := r.up.Last(t)
		harness.Equal(t, name, roles(prompt), "user assistant tool assistant user")
		harness.Contains(t, name, prompt.Messages[1].String(), id, "web_search", `"tides"`)
		harness.Contains(t, name, prompt.Messages[2].String(), id, "https://example.com/tides")
		harness.Lacks(t, name, prompt.Body, "Facts on", "About tides")
	}
}

func TestReplayedSearchIsNeverAnError(t *testing.T) {
	r := newRig(t)
	for members, want := range map[string]string{
		`"id":"ws_1"`:                           "ws_1",
		`"status":"completed","action":null`:    "tool",
		`"id":"ws_1","status":"searching"`:      "ws_1",
		`"id":"ws_1","action":{"type":"other"}`: "ws_1",
		`"id":"ws_1","action":{"type":"search","queries":["tides"],"sources":null}`:              "tides",
		`"id":"ws_1","action":{"type":"search","sources":[{"type":"api","name":"feed"},7]}`:      "ws_1",
		`"id":"ws_1","action":{"type":"open_page","url":null}`:                                   "ws_1",
		`"id":"ws_1","action":{"type":"open_page","url":"https://example.com/p"}`:                "https://example.com/p",
		`"id":"ws_1","action":{"type":"find_in_page","url":"https://example.com/p","pattern":1}`: "https://example.com/p",
		`"id":"ws_1","status":"failed","action":{"type":"search","query":"tides","sources":[]}`:  "failed",
	} {
		item := harness.JSON(`{"type":"web_search_call",` + members + `}`)
		for _, input := range [][]any{harness.Input("When?", item, "Sure?"), harness.Input("When?", item, item)} {
			r.Create(t, ask(harness.M{"input": input}))
			harness.Contains(t, members, strings.Join(r.up.Last(t).Transcript(), "\n"), want)
		}
	}
	harness.Equal(t, "queries", len(r.engine.Queries()), 0)
}

// Codex keeps the finished items of a failed response and sends them again.
func TestResultsSurviveTheFailureOfTheNextRound(t *testing.T) {
	r := newRig(t)
	r.up.Queue(harness.Reply{Text: "Looking.", Calls: []harness.Call{searchCall("tides")}}, harness.Failure(http.StatusBadRequest, "no"))
	failed := r.Stream(t, ask(harness.M{"store": false}))
	harness.Equal(t, "status", failed.Status, "failed")
	attempt := r.up.Last(t)

	r.Stream(t, ask(harness.M{"store": false, "input": harness.Input("When is high tide?", asCodex(failed))}))
	wantPrefix(t, r.up.Last(t), attempt)
	harness.Equal(t, "roles", roles(r.up.Last(t)), "user assistant tool")
}

func TestIncompleteSearchingCanBeContinued(t *testing.T) {
	r := newRig(t, "limits {\nmax_searches 1\n}")
	for name, client := range clients {
		c := conversation{client: client}
		r.up.Always(searching("again"))
		c.next(t, r, nil)
		harness.Equal(t, name, c.last.Status, "incomplete")
		lastRound := r.up.Last(t)

		r.up.Always(answer)
		c.next(t, r, nil)
		wantPrefix(t, r.up.Last(t), lastRound)
	}
}

func TestSignatureOfASearchCallReturnsInEveryLaterRequest(t *testing.T) {
	r := newRig(t, "model "+harness.Model+" {\ndialect gemini\n}")
	const call = `{"tool_calls":[{"index":0,"id":"c1","type":"function","function":{"name":"web_search","arguments":"{\"query\":\"a\"}"},
		"extra_content":{"google":{"thought_signature":"c2lnbmVk"}}}]}`
	for name, client := range clients {
		r.up.Queue(harness.Reply{Chunks: []string{harness.Chunk(call, "tool_calls"), "[DONE]"}}, answer)
		c := conversation{client: client}
		for range 2 {
			c.next(t, r, nil)
			harness.Contains(t, name, r.up.Last(t).Messages[1].Raw, "c2lnbmVk")
		}
	}
}
