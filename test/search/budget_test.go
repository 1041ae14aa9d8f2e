package search_test

import (
	"slices"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestOneBudgetCoversAllRounds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		config  string
		request harness.M
		allowed int
	}{
		"default":                     {"", ask(), 5},
		"max_searches":                {"limits {\nmax_searches 4\n}", ask(), 4},
		"max_uses":                    {"", declaring(`{"type":"web_search","max_uses":3}`), 3},
		"max_uses above max_searches": {"", declaring(`{"type":"web_search","max_uses":50}`), 5},
		"max_tool_calls":              {"", ask(harness.M{"max_tool_calls": 3}), 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.config)
			queries := []string{"a", "b", "c", "d", "e", "f"}
			r.up.Queue(searching(queries[:2]...), searching(queries[2:]...), answer)
			got := r.Stream(t, test.request)

			var want []string
			for i, query := range queries {
				status := "completed"
				if i >= test.allowed {
					status = "failed"
				}
				want = append(want, query+": "+status)
			}
			harness.Equal(t, "searches", searches(got), want)
			harness.Equal(t, "queries", sorted(r.engine.Queries()), queries[:test.allowed])
			harness.Contains(t, "the last result", r.up.Last(t).LastText(), "max_uses_exceeded")
			harness.Equal(t, "status and text", got.Status+" "+got.Text(), "completed "+answer.Text)
		})
	}
}

func TestModelThatWillNotStopSearchingEndsIncomplete(t *testing.T) {
	r := newRig(t)
	r.up.Always(searching("again"))
	harness.BothModes(t, func(t *testing.T, stream bool) {
		before := r.up.Count()
		got := r.Send(t, stream, declaring(`{"type":"web_search","max_uses":2}`)).OK(t)
		rounds := r.up.Count() - before

		harness.Equal(t, "status", got.Status+" "+got.IncompleteDetails.Reason, "incomplete max_tool_calls")
		if rounds < 4 || rounds > 6 {
			t.Fatalf("%d rounds: want two searches, a refusal, and a short chance to answer", rounds)
		}
		want := append(slices.Repeat([]string{"again: completed"}, 2), slices.Repeat([]string{"again: failed"}, rounds-2)...)
		harness.Equal(t, "an item for every call", searches(got), want)
	})
}

func TestModelThatOnlySendsBadArgumentsEndsIncomplete(t *testing.T) {
	r := newRig(t)
	r.up.Always(harness.Calling("web_search", "{}"))
	harness.Equal(t, "status", r.Stream(t, ask()).Status, "incomplete")
}

func TestNextRequestHasAFreshBudget(t *testing.T) {
	r := newRig(t, "limits {\nmax_searches 1\n}")
	r.up.Queue(searching("a"), answer, searching("b"), answer)
	first := r.Create(t, ask())
	second := r.Create(t, ask(harness.M{"previous_response_id": first.ID}))
	harness.Equal(t, "searches", searches(second), []string{"b: completed"})
}

func TestOutputTokenLimitCoversAllRounds(t *testing.T) {
	r := newRig(t)
	first := searching("tides")
	first.Usage = harness.Tokens(10, 30)
	r.up.Queue(first, answer)
	r.Create(t, ask(harness.M{"max_output_tokens": 100}))
	fields := r.up.Last(t).Fields
	harness.Equal(t, "the second round's limit", string(fields["max_tokens"])+string(fields["max_completion_tokens"]), "70")
}

func TestParallelToolCallsOffKeepsTheFirstSearch(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("a", "b"), answer)
	harness.Equal(t, "searches", searches(r.Stream(t, ask(harness.M{"parallel_tool_calls": false}))), []string{"a: completed"})
}
