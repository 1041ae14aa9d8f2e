package websocket

import (
	"encoding/json"
	"net/http"
	"strconv"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

func TestBadFrameGetsOneErrorAndCostsNothing(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)
	first := s.Create(t, unstored)

	for _, bad := range []struct{ frame, code, param string }{
		{``, "invalid_json", ""},
		{`{"type":"response.create","model":`, "invalid_json", ""},
		{"{\"input\":\"\xff\"}", "invalid_json", ""},
		{`[]`, "", ""},
		{`{"model":"m","input":"Hi"}`, "missing_required_parameter", "type"},
		{`{"type":7,"model":"m"}`, "", "type"},
		{`{"type":"response.cancel"}`, "unsupported_event_type", "type"},
		{`{"type":"response.steer","previous_response_id":"` + first.ID + `","input":"Stop"}`, "unsupported_event_type", "type"},
		{`{"type":"response.create","input":"Hi"}`, "missing_required_parameter", "model"},
		{`{"model":"m","input":[{"role":"nobody","content":"Hi"}],"type":"response.create"}`, "", "input[0].role"},
		{`{"type":"response.create","model":"m","input":"Hi","background":true}`, "unsupported_parameter", "background"},
	} {
		s.SendRaw(t, bad.frame)
		got := s.Finish(t)
		got.WantError(t, http.StatusBadRequest, bad.code, bad.param)
		Equal(t, "error type", got.Error.Type, "invalid_request_error")
	}

	Equal(t, "upstream calls", up.Count(), 1)
	s.Create(t, next(first, "Still there?"))
}

func TestSteeringIsRefusedByNameAfterTheTurn(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)
	gate := startTurn(t, s, up, hello)

	s.SendRaw(t, M{"type": "response.steer", "input": "Shorter"})
	finishTurn(t, s, gate)
	Contains(t, "message", s.Finish(t).Error.Message, "response.steer", "not supported")
}

func TestInterruptIsRefusedWithoutAnErrorEnvelope(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)
	gate := startTurn(t, s, up, unstored)

	s.SendRaw(t, M{"type": "response.interrupt", "response_id": "resp_1", "mode": "discard_partial_items"})
	finished := finishTurn(t, s, gate)

	var refusal struct {
		Type       string `json:"type"`
		ResponseID string `json:"response_id"`
		Error      Error  `json:"error"`
	}
	if err := json.Unmarshal(s.Frame(t), &refusal); err != nil {
		t.Fatal(err)
	}
	Equal(t, "refusal", []string{refusal.Type, refusal.ResponseID, refusal.Error.Code},
		[]string{"response.interrupt.failed", "resp_1", "unsupported_event_type"})
	s.Create(t, next(finished, "Go on"))
}

func TestEnvelopeSaysWhatAnHTTPErrorDoes(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)

	for _, reply := range []Reply{
		Failure(http.StatusBadRequest, "This model's maximum context length is 8192 tokens."),
		Failure(http.StatusInternalServerError, "Down."),
	} {
		up.Queue(reply, reply)
		want, got := gw.Send(t, true, hello), s.Turn(t, hello)
		Equal(t, "status", got.HTTPStatus, want.HTTPStatus)
		Equal(t, "error", got.Error, want.Error)
	}
	s.Create(t, hello)
}

func TestRateLimitSaysWhenToRetry(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	limited := Failure(http.StatusTooManyRequests, "Slow down.")
	limited.Header = http.Header{"Retry-After": {"3000"}}
	up.Queue(limited)

	got := wsclient.Dial(t, gw.Client).Turn(t, hello)
	got.WantError(t, http.StatusTooManyRequests, "rate_limit_exceeded", "")
	if seconds, err := strconv.Atoi(got.Header.Get("Retry-After")); err != nil || seconds < 2000 || seconds > 3000 {
		t.Errorf("want a retry-after of about 3000 seconds: %s", got.Body)
	}
}

func TestGetWithoutAnUpgradeIsExplained(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	got := gw.Do(t, http.MethodGet, "/v1/responses", nil)
	got.WantError(t, http.StatusMethodNotAllowed, "method_not_allowed", "")
	Contains(t, "message", got.Error.Message, "WebSocket")
}
