package upstreams

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func refusal(status int, body string) harness.Reply { return harness.Reply{Status: status, Body: body} }

func rateLimit(retryAfter string) harness.Reply {
	reply := harness.Failure(http.StatusTooManyRequests, "slow down")
	reply.Header = http.Header{"Retry-After": {retryAfter}}
	return reply
}

// errorsInsideA200 all say "engine died".
var errorsInsideA200 = map[string]string{
	"an error member":  `data: {"error":{"message":"engine died","code":500}}`,
	"an error line":    `error: {"code":500,"message":"engine died"}`,
	"an error object":  `data: {"object":"error","message":"engine died","code":500}`,
	"an error_type":    `data: {"error_type":"internal","error_message":"engine died"}`,
	"a base_resp code": `data: {"choices":null,"base_resp":{"status_code":1013,"status_msg":"engine died"}}`,
	"no success":       `data: {"success":false,"error":"engine died"}`,
}

func TestErrorInsideA200(t *testing.T) {
	t.Parallel()
	gw, up := serve(t, "")

	for name, event := range errorsInsideA200 {
		t.Run(name+" as the first event is an HTTP error", func(t *testing.T) {
			up.Always(rawStream(": wait\n\n" + event + "\n\n"))
			got := gw.Send(t, true, M{"input": "Hi"})
			got.WantError(t, http.StatusBadGateway, "", "")
			harness.Contains(t, "message", got.Error.Message, "engine died")
		})
		t.Run(name+" after output is one failed event", func(t *testing.T) {
			up.Always(rawStream("data: " + textChunk("Hi") + "\n\n" + event + "\n\ndata: [DONE]\n\n"))
			got := gw.Stream(t, M{"input": "Hi"})
			harness.Equal(t, "failed events", len(got.EventsOf("failed")), 1)
			harness.Contains(t, "message", got.Error.Message, "engine died")
		})
	}
	t.Run("a base_resp code of zero is no error", func(t *testing.T) {
		up.Always(stream(`{"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}],"error":null,"base_resp":{"status_code":0,"status_msg":""}}`))
		harness.Equal(t, "status", gw.Stream(t, M{"input": "Hi"}).Status, "completed")
	})
}

func TestErrorInsideA200FailsOver(t *testing.T) {
	t.Parallel()
	first, fallback := harness.NewUpstream(t), harness.NewUpstream(t)
	gw := harness.Gateway(t, "upstream first "+first.URL+"\nupstream fallback "+fallback.URL+"\nmodel test-model {\nto first\nto fallback\n}")
	first.Always(stream(harness.Chunk(`{"role":"assistant","content":""}`, ""), `{"error":{"message":"engine died"}}`))

	harness.Equal(t, "text", gw.Stream(t, M{"input": "Hi"}).Text(), "ok")
}

func TestModelThatOneUpstreamLacksIsSoughtOnTheNext(t *testing.T) {
	t.Parallel()
	first, fallback := harness.NewUpstream(t), harness.NewUpstream(t)
	gw := harness.Gateway(t, "upstream first "+first.URL+"\nupstream fallback "+fallback.URL+"\nmodel test-model {\nto first withdrawn\nto fallback\n}")
	first.Always(harness.Failure(404, "model 'withdrawn' not found"))

	harness.Equal(t, "text", gw.Stream(t, M{"input": "Hi"}).Text(), "ok")
}

func TestErrorsOfAnyShapeBecomeOneEnvelope(t *testing.T) {
	t.Parallel()
	const key = "vendor-Qx81vTTm4Hd7Lc52"
	gw, up := serve(t, "api_key "+key)

	for _, tt := range []struct {
		name   string
		reply  harness.Reply
		status int
	}{
		{"an array", refusal(400, `[{"error":{"code":400,"message":"its words"}}]`), 400},
		{"a top-level message", refusal(400, `{"object":"error","message":"its words","code":3230}`), 400},
		{"a message that is an object", refusal(422, `{"message":{"detail":[{"msg":"its words"}]}}`), 400},
		{"an error that is a string", refusal(400, `{"error":"its words"}`), 400},
		{"a web page", refusal(504, `<html><title>its words</title></html>`), 502},
		{"status 500, whose body clients hide", harness.Failure(500, "its words"), 502},
		{"a key in the text", harness.Failure(400, "its words: "+key+" or vend****Lc52"), 400},
	} {
		t.Run(tt.name, func(t *testing.T) {
			harness.BothModes(t, func(t *testing.T, streamed bool) {
				up.Always(tt.reply)
				got := gw.Send(t, streamed, M{"input": "Hi"})

				got.WantError(t, tt.status, "", "")
				harness.Contains(t, "message", got.Error.Message, "its words")
				harness.Lacks(t, "the reply", got.Body, "Lc52", "<title>")
			})
		})
	}
	gw.Stop(t)
	harness.Lacks(t, "the log", gw.Log(), "its words", "Lc52")
}

func TestShortRateLimitIsWaitedOut(t *testing.T) {
	t.Parallel()
	gw, up := serve(t, "")

	for name, reply := range map[string]harness.Reply{
		"stated in the header":      rateLimit("1"),
		"stated in a field":         refusal(429, `[{"error":{"message":"Check your quota and billing.","details":[{"retryDelay":"0.1s"}]}}]`),
		"stated in prose":           harness.Failure(429, "Please try again in 100ms."),
		"relayed by a proxy as 500": harness.Failure(500, "upstream returned status 429: try again in 0.1s"),
		"inside a 200":              stream(`{"error":{"code":429,"message":"Retry in 0.1s"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			before := up.Count()
			up.Queue(reply)
			harness.Equal(t, "text", gw.Stream(t, M{"input": "Hi"}).Text(), "ok")
			harness.Equal(t, "requests", up.Count()-before, 2)
		})
	}
}

func TestRateLimitThatKeepsComingIsReported(t *testing.T) {
	t.Parallel()
	gw, up := serve(t, "")
	up.Always(rateLimit("6"))

	gw.Send(t, true, M{"input": "Hi"}).WantError(t, 429, "rate_limit_exceeded", "")

	harness.Equal(t, "requests, with ten seconds to wait in all", up.Count(), 2)
}

func TestLongRateLimitIsReportedWithItsWait(t *testing.T) {
	t.Parallel()
	gw, up := serve(t, "")
	dated := rateLimit("Mon, 02 Jan 2006 15:14:05 GMT")
	dated.Header.Set("Date", "Mon, 02 Jan 2006 15:04:05 GMT")

	for model, reply := range map[string]harness.Reply{
		"seconds": rateLimit("600"),
		"date":    dated,
		"prose":   harness.Failure(429, "Limit reached. Retry after 10 minutes."),
	} {
		t.Run(model, func(t *testing.T) {
			up.Queue(reply)
			got := gw.Send(t, true, M{"model": model, "input": "Hi"})

			got.WantError(t, 429, "rate_limit_exceeded", "")
			if wait, _ := strconv.Atoi(got.Header.Get("Retry-After")); wait < 400 || wait > 600 {
				t.Errorf("Retry-After is %q, want what is left of 600", got.Header.Get("Retry-After"))
			}
			harness.Contains(t, "message", got.Error.Message, "try again in "+got.Header.Get("Retry-After")+"s")
		})
	}
	t.Run("after output", func(t *testing.T) {
		up.Queue(stream(textChunk("Hi"), `{"error":{"code":429,"message":"Retry after 5 seconds"}}`))
		got := gw.Stream(t, M{"input": "Hi"})
		harness.Equal(t, "code", got.Error.Code, "rate_limit_exceeded")
		harness.Contains(t, "message", got.Error.Message, "try again in 5s")
	})
	t.Run("the digits alone are no rate limit", func(t *testing.T) {
		up.Always(harness.Failure(500, "worker 429 crashed"))
		gw.Send(t, true, M{"model": "digits", "input": "Hi"}).WantError(t, 502, "", "")
	})
}

func TestEmptyBalanceIsNotRetried(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]harness.Reply{
		"under 429":    harness.Failure(429, "insufficient balance (1008)"),
		"under 400":    harness.Failure(400, "Your credit balance is too low."),
		"inside a 200": {Body: `{"base_resp":{"status_code":1008,"status_msg":"pay up"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			gw, up := serve(t, "api_key only-key")
			up.Always(reply)

			got := gw.Send(t, true, M{"input": "Hi"})

			harness.Equal(t, "code", got.Error.Code, "insufficient_quota")
			harness.Equal(t, "x-should-retry", got.Header.Get("X-Should-Retry"), "false")
			harness.Equal(t, "requests", up.Count(), 1)
		})
	}
}

func TestOverflowIsReportedAsClientsExpect(t *testing.T) {
	t.Parallel()
	up, fallback := harness.NewUpstream(t), harness.NewUpstream(t)
	gw := harness.Gateway(t, `upstream first `+up.URL+` {
			dialect {
				overflow_patterns "KV pool spent"
			}
		}
		upstream fallback `+fallback.URL+`
		model test-model {
			to first
			to fallback
		}
		model sized {
			to first
			context_window 9000
		}`)

	for _, tt := range []struct {
		name, model string
		reply       harness.Reply
		window      string
	}{
		{"under 400", harness.Model, harness.Failure(400, "prompt is too long: 5000 tokens > 4096 maximum"), "4096"},
		{"under 413", harness.Model, harness.Failure(413, "Prompt exceeds max length"), ""},
		{"under 500", harness.Model, refusal(500, `{"error":{"type":"exceed_context_size_error","n_ctx":512}}`), "512"},
		{"inside a 200", harness.Model, stream(`{"error":{"message":"Context size has been exceeded."}}`), ""},
		{"as a finish reason", harness.Model, stream(harness.Chunk(`{}`, "model_context_window_exceeded"), "[DONE]"), ""},
		{"in the operator's phrase", harness.Model, harness.Failure(500, "kv pool spent"), ""},
		{"with the configured window", "sized", harness.Failure(400, "Prompt too long"), "9000"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			harness.BothModes(t, func(t *testing.T, streamed bool) {
				up.Queue(tt.reply)
				got := gw.Send(t, streamed, M{"model": tt.model, "input": "Hi"})

				got.WantError(t, 400, "context_length_exceeded", "")
				harness.Contains(t, "message", got.Error.Message, "maximum context length")
				harness.Equal(t, "window", got.Header.Get("X-Grok-Context-Window"), tt.window)
			})
		})
	}
	t.Run("after output", func(t *testing.T) {
		up.Queue(stream(textChunk("Hi"), `{"error":{"message":"Context size has been exceeded."}}`))
		got := gw.Stream(t, M{"input": "Hi"})
		harness.Equal(t, "status and code", []string{got.Status, got.Error.Code}, []string{"failed", "context_length_exceeded"})
		harness.Contains(t, "message", got.Error.Message, "maximum context length")
	})
	harness.Equal(t, "requests to the fallback", fallback.Count(), 0)
}
