package api

import (
	"net/http"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestUnansweredPathNamesTheRightURL(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	for _, path := range []string{"/", "/responses", "/v1/v1/responses", "/v1/chat/completions"} {
		got := wantRefusal(t, up, func() *Result { return gw.Do(t, http.MethodPost, path, hello) }, http.StatusNotFound, "", "")
		Contains(t, "advice for "+path, got.Error.Message, "/v1/responses")
	}
}

func TestWrongMethodIsAnErrorBody(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	got := wantRefusal(t, up, func() *Result { return gw.Do(t, http.MethodPut, "/v1/responses", hello) }, http.StatusMethodNotAllowed, "", "")
	Contains(t, "Allow", got.Header.Get("Allow"), http.MethodPost)
}

func TestUntidyRequestsWorkLikeCleanOnes(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	const body = `{"model":"m","input":"Hello"}`

	for _, path := range []string{"/v1/responses/", "/v1//responses", "/v1/responses?api-version=preview"} {
		Equal(t, path, gw.Do(t, http.MethodPost, path, body).Text(), "ok")
	}
	for _, contentType := range []string{"application/json; charset=utf-8", "application/x-www-form-urlencoded", ""} {
		Equal(t, contentType, gw.With("Content-Type", contentType).Do(t, http.MethodPost, "/v1/responses", body).Text(), "ok")
	}
	Equal(t, "byte order mark and CRLF", gw.Do(t, http.MethodPost, "/v1/responses", "\ufeff"+body+"\r\n").Text(), "ok")
}

func TestOtherHandlersAndSitesAreUntouched(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw := Start(t, block("http://",
		"respond fallback",
		"header X-Site mine",
		block("responses_gateway", "upstream "+up.URL, "allow_anonymous any"),
	)+block("http://other.test", "respond other 418"))

	got := gw.Stream(t, hello)
	Equal(t, "answer", got.Text(), "ok")
	Equal(t, "the site's header", got.Header.Get("X-Site"), "mine")
	for _, path := range []string{"/", "/health", "/v1/chat/completions", "/v1/responses-archive"} {
		Equal(t, path, gw.Do(t, http.MethodPost, path, hello).Body, "fallback")
	}
	other := gw.With("Host", "other.test").Do(t, http.MethodPost, "/v1/responses", hello)
	Equal(t, "other site", other.HTTPStatus, http.StatusTeapot)
}

func TestLaterHandlersEmptyReplyStands(t *testing.T) {
	t.Parallel()
	gw := Start(t, block("http://",
		block("responses_gateway", "upstream "+NewUpstream(t).URL),
		"respond /empty 200",
		"respond /gone 410"))

	Equal(t, "empty 200", gw.Do(t, http.MethodGet, "/empty", nil).HTTPStatus, http.StatusOK)
	Equal(t, "empty 410", gw.Do(t, http.MethodGet, "/gone", nil).HTTPStatus, http.StatusGone)
}

func TestGatewayWorksUnderAStrippedPrefix(t *testing.T) {
	t.Parallel()
	gw := Start(t, block("http://", block("handle_path /llm/*", block("responses_gateway", "upstream "+NewUpstream(t).URL, "allow_anonymous any"))))
	Equal(t, "answer", NewClient(gw.URL+"/llm").Create(t, hello).Text(), "ok")
}

func TestEncodeDoesNotHoldBackAStream(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw := Start(t, block("http://", "encode gzip", block("responses_gateway", "upstream "+up.URL, "allow_anonymous any")))
	gate := make(chan struct{})
	up.Queue(Reply{Text: "one two", Gate: gate, After: 1})

	live := gw.With("Accept-Encoding", "gzip").Open(t, hello)
	Equal(t, "encoding", live.Header.Get("Content-Encoding"), "")
	live.Until(t, "output_text.delta")
	close(gate)
	Equal(t, "answer", live.Finish(t).Text(), "one two")
}
