package websocket

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/coder/websocket"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

func TestEachTurnIsLoggedAndCounted(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw := Gateway(t, "name main\nupstream local "+up.URL, Global("metrics"))
	wantMetric := func(pattern string) {
		t.Helper()
		if metrics := gw.Admin(t, http.MethodGet, "/metrics", ""); !regexp.MustCompile(`(?m)^caddy_responses_gateway_` + pattern + `$`).MatchString(metrics) {
			t.Errorf("no metric matches %s", pattern)
		}
	}
	s := wsclient.Dial(t, gw.Client)

	first := s.Create(t, hello)
	gate := startTurn(t, s, up, M{"input": "Hello", "tools": []M{{"type": "x_search"}}})
	wantMetric(`open_streams{gateway="main"} 1`)
	second := finishTurn(t, s, gate)
	refused := s.Turn(t, `{"input":7}`)

	summaries := gw.Summaries(t, 3)
	Contains(t, "first summary", summaries[0].Line, first.ID, `"identity":"first"`, `"upstream":"local"`, `"input_tokens":10`)
	Contains(t, "second summary", summaries[1].Line, second.ID, `"status":"completed"`, "x_search")
	Contains(t, "third summary", summaries[2].Line, refused.Header.Get("X-Request-Id"), `"status":"refused"`)
	requestIDs := map[any]bool{}
	for _, summary := range summaries {
		requestIDs[summary.Fields["request_id"]] = true
	}
	Equal(t, "request ids", len(requestIDs), 3)

	wantMetric(`open_streams{gateway="main"} 0`)
	wantMetric(`responses_total{.*status="completed".*} 2`)
	wantMetric(`responses_total{.*status="refused".*} 1`)
	wantMetric(`tokens_total{.*kind="output".*} 10`)
	wantMetric(`first_token_seconds_count{.*} 2`)
}

func TestNoFrameOrKeyReachesLogsOrMetrics(t *testing.T) {
	t.Parallel()
	const private = "PRIVATE"
	up := NewUpstream(t)
	up.Always(Reply{Text: private})
	gw := Start(t, block("http://",
		"log", "encode gzip", block("responses_auth", "team "+private), block("responses_gateway", "upstream "+up.URL),
	), Global("debug", "metrics"))

	for name, key := range map[string]string{"Authorization": "Bearer " + private, "X-Api-Key": private} {
		s := wsclient.Dial(t, gw.With("Authorization", "").With("Accept-Encoding", "gzip").With(name, key))
		s.Create(t, M{"input": private})
		for _, bad := range []any{private, M{"type": private}, M{"type": "response.create", "model": Model, "previous_response_id": private}} {
			s.SendRaw(t, bad)
			s.Finish(t).WantError(t, http.StatusBadRequest, "", "")
		}
		if err := s.Close(websocket.StatusInternalError, private); err != nil {
			t.Error(err)
		}
		gw.AwaitLog(t, func(entry LogEntry) bool {
			return entry.Fields["status"] == 101.0 && regexp.MustCompile(`"`+name+`":\["REDACTED"\]`).MatchString(entry.Line)
		})
	}

	Lacks(t, "metrics", gw.Admin(t, http.MethodGet, "/metrics", ""), private)
	gw.Stop(t)
	Lacks(t, "log", gw.Log(), private)
}
