package api

import (
	"net/http"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestModelNamesChooseTheirUpstream(t *testing.T) {
	t.Parallel()
	local, cloud, hidden := NewUpstream(t), NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, block("upstream local "+local.URL, "models llama* qwen/*", "api_key local-key", "header_up X-Project local")+
		block("upstream cloud "+cloud.URL, "models large", "api_key cloud-key")+
		block("upstream hidden "+hidden.URL, "api_key hidden-key")+
		block("model fast", "to hidden actual-name")+
		block("model llama-special", "to cloud"))

	for _, test := range []struct {
		model, upstream, sent string
		server                *Upstream
	}{
		{"llama3:8b", "local", "llama3:8b", local},
		{"llama/with/slashes", "local", "llama/with/slashes", local},
		{"qwen/coder", "local", "qwen/coder", local},
		{"large", "cloud", "large", cloud},
		{"fast", "hidden", "actual-name", hidden},
		{"llama-special", "cloud", "llama-special", cloud},
	} {
		t.Run(test.model, func(t *testing.T) {
			got := gw.Stream(t, M{"model": test.model, "input": "Hi"})
			sent := test.server.Last(t)
			Equal(t, "upstream header", got.Header.Get("X-Gateway-Upstream"), test.upstream)
			Equal(t, "model in the reply", got.Model, test.model)
			Equal(t, "model sent", sent.Model, test.sent)
			Equal(t, "key", sent.Key(), test.upstream+"-key")
			Equal(t, "has the local header", sent.Header.Get("X-Project") != "", test.server == local)
		})
	}
	for _, model := range []string{"larger", "actual-name"} {
		send := func() *Result { return gw.Send(t, true, M{"model": model, "input": "Hi"}) }
		wantRefusal(t, hidden, send, http.StatusNotFound, "model_not_found", "model")
	}
}

func TestEarlyFaultMovesToTheFallback(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]Reply{
		"a broken connection":      {Cut: true},
		"a 500":                    Failure(http.StatusInternalServerError, "Oops."),
		"a 503":                    {Status: http.StatusServiceUnavailable, Body: "<html>Down</html>"},
		"a rate limit":             rateLimited("3000"),
		"a refused key":            Failure(http.StatusUnauthorized, "Bad key."),
		"an empty account":         Failure(http.StatusPaymentRequired, "Top up."),
		"an error event":           {Chunks: []string{`{"error":{"message":"Overloaded.","code":503}}`}},
		"a break before any token": {Chunks: []string{Chunk(M{"role": "assistant", "content": ""}, "")}, Cut: true, After: 1},
	} {
		t.Run(name, func(t *testing.T) {
			BothModes(t, func(t *testing.T, stream bool) {
				first, second := NewUpstream(t), NewUpstream(t)
				gw := Gateway(t, fallbacks(first, second))
				first.Always(fault)

				got := gw.Send(t, stream, hello).OK(t)
				Equal(t, "status", got.Status, "completed")
				Equal(t, "items", len(got.Output), 1)
				Equal(t, "calls", []int{first.Count(), second.Count()}, []int{1, 1})
				if fault.After == 0 {
					Equal(t, "upstream header", got.Header.Get("X-Gateway-Upstream"), "second")
				}
			})
		})
	}
}

func TestUnreachableUpstreamGivesWayToTheFallback(t *testing.T) {
	t.Parallel()
	gw := Gateway(t, fallbacks(&Upstream{URL: Refusing(t)}, NewUpstream(t)))
	Equal(t, "upstream", gw.Stream(t, hello).Header.Get("X-Gateway-Upstream"), "second")
}

func TestSilentUpstreamGivesWayToTheFallback(t *testing.T) {
	t.Parallel()
	first, second := NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, block("upstream first "+first.URL, "idle_timeout 200ms")+"upstream second "+second.URL+"\n"+block("model "+Model, "to first", "to second"))
	first.Always(Reply{Gate: make(chan struct{})})

	Equal(t, "upstream", gw.Stream(t, hello).Header.Get("X-Gateway-Upstream"), "second")
}

func TestFallbacksAreTriedInOrderWithTheirOwnModelAndKey(t *testing.T) {
	t.Parallel()
	first, second, third := NewUpstream(t), NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, block("upstream first "+first.URL, "api_key first-key")+"upstream second "+second.URL+"\nupstream third "+third.URL+"\n"+
		block("model "+Model, "to first one", "to second two", "to third three"))
	first.Always(Failure(http.StatusBadGateway, "Down."))

	gw.Create(t, hello)
	Equal(t, "models", []string{first.Last(t).Model, second.Last(t).Model}, []string{"one", "two"})
	Equal(t, "the fallback's key", second.Last(t).Key(), "")
	Equal(t, "calls to the last resort", third.Count(), 0)
}

func TestRequestsOwnFaultIsNotRetried(t *testing.T) {
	t.Parallel()
	first, second := NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, fallbacks(first, second))

	BothModes(t, func(t *testing.T, stream bool) {
		first.Queue(Failure(http.StatusBadRequest, "The image is too wide."), Failure(http.StatusBadRequest, "Over the maximum context length."))
		got := gw.Send(t, stream, hello)
		got.WantError(t, http.StatusBadRequest, "", "")
		Contains(t, "message", got.Error.Message, "The image is too wide.")
		gw.Send(t, stream, hello).WantError(t, http.StatusBadRequest, "context_length_exceeded", "")
	})
	Equal(t, "calls", []int{first.Count(), second.Count()}, []int{4, 0})
}

func TestNothingIsReplayedOnceOutputWasSent(t *testing.T) {
	t.Parallel()
	first, second := NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, fallbacks(first, second))
	gate := make(chan struct{})
	first.Queue(Reply{Text: "one two", Gate: gate, Cut: true, After: 1})

	live := gw.Open(t, hello)
	live.Until(t, "output_text.delta")
	close(gate)
	Equal(t, "status", live.Finish(t).Status, "failed")
	Equal(t, "calls", []int{first.Count(), second.Count()}, []int{1, 0})
}

func TestPlainRequestMovesOnEvenFromHalfAReply(t *testing.T) {
	t.Parallel()
	first, second := NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, fallbacks(first, second))
	first.Always(Reply{Chunks: []string{Chunk(M{"reasoning_content": "LOST"}, ""), Chunk(M{"content": "LOST"}, "")}, Cut: true, After: 2})

	got := gw.Create(t, M{"input": "Hi", "reasoning": M{"summary": "auto"}})
	Equal(t, "items", len(got.Output), 1)
	Equal(t, "answer", got.Text(), "ok")
	gw.Create(t, next(got, "More"))
	Lacks(t, "context", second.Last(t).Body, "LOST")
}

func TestFailedUpstreamIsSkippedOnlyWhileAnotherWorks(t *testing.T) {
	t.Parallel()
	first, second := NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, fallbacks(first, second)+block("model alone", "to first "+Model))
	down := Failure(http.StatusInternalServerError, "Down.")

	first.Queue(down)
	gw.Create(t, hello)
	gw.Create(t, hello)
	Equal(t, "calls", []int{first.Count(), second.Count()}, []int{1, 2})

	second.Queue(down)
	Equal(t, "last resort", gw.Create(t, hello).Header.Get("X-Gateway-Upstream"), "first")

	first.Queue(down)
	gw.Send(t, true, M{"model": "alone", "input": "Hi"}).WantError(t, http.StatusBadGateway, "", "")
	gw.Create(t, M{"model": "alone", "input": "Hi"})
}

func TestRedirectDoesNotCarryTheKeyElsewhere(t *testing.T) {
	t.Parallel()
	up, elsewhere := NewUpstream(t), NewUpstream(t)
	gw := Gateway(t, block("upstream "+up.URL, "api_key secret"))
	up.Always(Reply{Status: http.StatusTemporaryRedirect, Header: http.Header{"Location": {elsewhere.URL + "/chat/completions"}}})

	gw.Send(t, false, hello).WantError(t, http.StatusBadGateway, "", "")
	Equal(t, "calls elsewhere", elsewhere.Count(), 0)
}
