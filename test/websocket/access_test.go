package websocket

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coder/websocket"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

func wantRefused(t *testing.T, client Client, status int, code string) {
	t.Helper()
	s, refusal := wsclient.TryDial(t, client)
	if s != nil {
		t.Fatalf("a socket opened with the headers %v", client.Header)
	}
	refusal.WantError(t, status, code, "")
}

func TestUpgradeNeedsAKey(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	keyless := gw.With("Authorization", "")

	wantRefused(t, keyless, http.StatusUnauthorized, "missing_api_key")
	wantRefused(t, gw.As("nobody"), http.StatusUnauthorized, "invalid_api_key")
	wsclient.Dial(t, keyless.With("X-Api-Key", Key(FirstUser))).Create(t, hello)
	wsclient.Dial(t, gw.With("Origin", "https://app.example")).Create(t, hello)
}

func TestUpgradeIsClosedByDefault(t *testing.T) {
	t.Parallel()
	gw := Start(t, block("http://", block("responses_gateway", "upstream "+NewUpstream(t).URL)))
	wantRefused(t, gw.Client, http.StatusUnauthorized, "missing_identity")
}

func TestAnonymousSocketMustBePlainlyLocal(t *testing.T) {
	t.Parallel()
	gw := Start(t, block("http://", block("responses_gateway", "upstream "+NewUpstream(t).URL, "allow_anonymous local")))

	wsclient.Dial(t, gw.With("Origin", gw.URL)).Create(t, hello)
	for _, header := range [][2]string{
		{"Origin", "https://app.example"}, {"Origin", "null"}, {"Host", "app.example"}, {"X-Forwarded-For", "192.0.2.1"},
	} {
		wantRefused(t, gw.With(header[0], header[1]), http.StatusUnauthorized, "missing_identity")
	}
}

func TestAnotherOriginCannotUseABrowsersIdentity(t *testing.T) {
	t.Parallel()
	gw := Start(t, block("http://", block("responses_gateway", "upstream "+NewUpstream(t).URL, "identity {http.request.cookie.user}")))
	browser := gw.With("Authorization", "").With("Cookie", "user=first")

	wsclient.Dial(t, browser.With("Origin", gw.URL)).Create(t, hello)
	wantRefused(t, browser.With("Origin", "https://app.example"), http.StatusForbidden, "cross_origin")
}

func TestOthersResponsesLookUnknown(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	stored := wsclient.Dial(t, gw.Client).Create(t, hello)

	for _, other := range []Client{gw.As(SecondUser), gw.With("X-Agent-Proxy-Session-Id", "another")} {
		wantForgotten(t, wsclient.Dial(t, other), stored)
		other.Do(t, http.MethodGet, "/v1/responses/"+stored.ID, nil).WantError(t, http.StatusNotFound, "response_not_found", "")
	}
	gw.Do(t, http.MethodGet, "/v1/responses/"+stored.ID, nil).OK(t)
}

func TestEmptiedKeyFileClosesAnOpenSocket(t *testing.T) {
	t.Parallel()
	up, keyFile := NewUpstream(t), filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte(Key(FirstUser)), 0o600); err != nil {
		t.Fatal(err)
	}
	gw := Start(t, block("http://", block("responses_auth", "first {file."+keyFile+"}"), block("responses_gateway", "upstream "+up.URL)))
	s := wsclient.Dial(t, gw.Client)
	s.Create(t, hello)

	if err := os.Truncate(keyFile, 0); err != nil {
		t.Fatal(err)
	}
	Eventually(t, "HTTP refuses the key", func() bool { return gw.Send(t, false, "{}").HTTPStatus == http.StatusUnauthorized })

	s.Turn(t, hello).WantError(t, http.StatusUnauthorized, "invalid_api_key", "")
	s.WantClose(t, websocket.StatusPolicyViolation)
	Equal(t, "upstream calls", up.Count(), 1)
}
