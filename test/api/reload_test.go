package api

import (
	"net/http"
	"os"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// failsLate passes the adapter and the gateway's Provision, and then fails.
func failsLate(body string) string {
	return block("http://", block("route", block("responses_gateway", body), "@bad path_regexp (", "respond @bad never"))
}

func mustNotLoad(t *testing.T, gw *Caddy, sites string) {
	t.Helper()
	if gw.TryReload(t, sites) == nil {
		t.Fatalf("Caddy loaded:\n%s", sites)
	}
}

func TestReloadsLoseNoStreamOrStoredResponse(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	stored := gw.Create(t, hello)
	gate := make(chan struct{})
	up.Queue(Reply{Text: "before after", Gate: gate, After: 1})
	live := gw.Open(t, next(stored, "Go on"))
	live.Until(t, "output_text.delta")

	replacement := NewUpstream(t)
	for range 2 {
		mustNotLoad(t, gw, Site("unheard_of"))
		mustNotLoad(t, gw, Site(block("upstream "+up.URL, "api_key {env.UNSET}")))
		mustNotLoad(t, gw, failsLate("upstream "+up.URL))
		gw.Reload(t, Site("upstream "+replacement.URL))
	}
	close(gate)

	gw.Create(t, next(live.Finish(t), "And then"))
	Equal(t, "context", replacement.Last(t).Transcript(),
		[]string{"user: Hello", "assistant: ok", "user: Go on", "assistant: before after", "user: And then"})
}

func TestStreamOutlivesTheGatewayThatBeganIt(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	gate := make(chan struct{})
	up.Queue(Reply{Text: "before after", Gate: gate, After: 1})
	live := gw.Open(t, hello)

	gw.Reload(t, block("http://", "respond gone"))
	close(gate)
	got := live.Finish(t)
	Equal(t, "status", got.Status, "completed")
	Equal(t, "answer", got.Text(), "before after")
}

func TestReloadsKeepAKeyCooling(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	body := block("upstream "+up.URL, "api_key one two")
	gw := Gateway(t, body)
	up.Queue(rateLimited("3000"))
	gw.Create(t, hello)

	mustNotLoad(t, gw, failsLate(body))
	gw.Reload(t, Site(body))
	up.Queue(rateLimited("3000"))
	gw.Send(t, false, hello).WantError(t, http.StatusTooManyRequests, "", "")
	Equal(t, "keys", keysUsed(up), []string{"one", "two", "two"})
}

func TestStoreLimitsChangeOnlyWithAGoodReload(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	tiny := "upstream " + up.URL + "\n" + block("store memory", "max_entries 1")
	first := gw.Create(t, hello)

	mustNotLoad(t, gw, failsLate(tiny))
	second := gw.Create(t, hello)
	gw.Create(t, next(first, "Still there?"))

	gw.Reload(t, Site(tiny))
	gw.Create(t, hello)
	wantNotFound(t, gw.Client, up, second)
}

func TestReloadRevokesAClientKey(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	gw.As(SecondUser).Create(t, hello)

	gw.Reload(t, block("http://", block("responses_auth", FirstUser+" "+Key(FirstUser)), block("responses_gateway", "upstream "+up.URL)))
	gw.Create(t, hello)
	gw.As(SecondUser).Send(t, false, hello).WantError(t, http.StatusUnauthorized, "invalid_api_key", "")
}

func TestShutdownLetsAStreamFinish(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	gate := make(chan struct{})
	up.Queue(Reply{Text: "before after", Gate: gate, After: 1})
	live := gw.Open(t, hello)

	gw.Signal(t, os.Interrupt)
	gw.AwaitLog(t, func(entry LogEntry) bool {
		return entry.Logger == "http" && strings.Contains(entry.Message, "shutting down")
	})
	close(gate)
	Equal(t, "status", live.Finish(t).Status, "completed")
	gw.Wait(t)
}
