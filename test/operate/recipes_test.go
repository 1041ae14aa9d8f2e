package operate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/operate/manual"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

const upstreamKey = "sk-upstream-0123456789"

// runRecipe starts the Caddyfile of a section of the deployment page, with each
// address in it replaced by the one that follows it in pairs.
func runRecipe(t *testing.T, section string, pairs ...string) *Caddy {
	t.Helper()
	caddyfile := manual.Read("docs/deployment.md").Section(section).Blocks("caddyfile")[0]
	pairs = append(pairs, "llm.example.com", "http://")
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(caddyfile, pairs[i]) {
			t.Fatalf("the recipe no longer has %s", pairs[i])
		}
	}
	return Start(t, strings.NewReplacer(pairs...).Replace(caddyfile), Env("GATEWAY_KEY="+Key(FirstUser), "UPSTREAM_API_KEY="+upstreamKey))
}

func hostOf(address string) string {
	parsed, _ := url.Parse(address)
	return parsed.Host
}

func TestThePublicSiteRecipe(t *testing.T) {
	t.Parallel()
	hosted, local := NewUpstream(t), NewUpstream(t)
	app := Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the other site") }))
	gw := runRecipe(t, "A public site beside others", "{\n\tgrace_period 5m\n}", "", "\nexample.com", "\nhttp://example.com",
		"/etc/caddy/team.key", tempFile(t, "key", Key(FirstUser)+"\n"), "/etc/caddy/site.key", tempFile(t, "key", Key(SecondUser)),
		"/etc/caddy/deepseek.key", tempFile(t, "key", upstreamKey),
		"https://api.deepseek.com", hosted.URL, "127.0.0.1:11434", hostOf(local.URL), "127.0.0.1:3000", hostOf(app))
	gw.Stream(t, hello)
	Equal(t, "the key sent upstream", hosted.Last(t).Key(), upstreamKey)

	site := gw.With("Host", "example.com")
	Equal(t, "the home page", site.With("Authorization", "").Unchecked().Do(t, http.MethodGet, "/", nil).Body, "the other site")
	site.URL += "/llm"
	site.Send(t, false, hello).WantError(t, http.StatusUnauthorized, "invalid_api_key", "")
	site.As(SecondUser).Stream(t, hello)
	Equal(t, "upstream calls", []int{hosted.Count(), local.Count()}, []int{1, 1})
}

func TestTheForwardAuthRecipe(t *testing.T) {
	t.Parallel()
	service := Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); token {
		case Key(FirstUser):
			w.Header().Set("Remote-User", FirstUser)
		case Key(SecondUser):
			w.Header().Set("Remote-User", SecondUser)
		case Key("nameless"):
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	up := NewUpstream(t)
	gw := runRecipe(t, "forward_auth", "127.0.0.1:9091", hostOf(service), "127.0.0.1:8000", hostOf(up.URL))

	more := M{"input": "More", "previous_response_id": gw.Stream(t, hello).ID}
	gw.Create(t, more)
	Equal(t, "identity", gw.Summaries(t, 1)[0].Fields["identity"], FirstUser)
	Equal(t, "the key sent upstream", up.Last(t).Key(), "")

	claimant := gw.With("Remote-User", FirstUser)
	claimant.As(SecondUser).Send(t, false, more).WantError(t, http.StatusNotFound, "response_not_found", "")
	claimant.As("nameless").Send(t, false, more).WantError(t, http.StatusUnauthorized, "missing_identity", "")
	Equal(t, "a stranger's status", claimant.As("stranger").Unchecked().Send(t, false, more).HTTPStatus, http.StatusUnauthorized)
	Equal(t, "upstream calls", up.Count(), 2)

	gw.As("stranger").With("X-Api-Key", Key(FirstUser)).Unchecked().Do(t, http.MethodGet, "/v1/models", nil)
	gw.AwaitLog(t, func(entry LogEntry) bool { return strings.Contains(entry.Line, "/v1/models") })
	Lacks(t, "the log", gw.Log(), Key(FirstUser))
}

func TestTheChatRouteRecipe(t *testing.T) {
	t.Parallel()
	const chat = `{"model":"m","messages":[{"role":"user","content":"Hi"}]}`
	up := NewUpstream(t)
	gw := runRecipe(t, "A chat route", "127.0.0.1:8000", hostOf(up.URL))

	for _, client := range []Client{gw.Client, gw.With("Authorization", "").With("X-Api-Key", Key(FirstUser))} {
		Contains(t, "the reply", client.Unchecked().Do(t, http.MethodPost, "/v1/chat/completions", chat).OK(t).Body, `"chat.completion"`)
		Equal(t, "the body sent upstream", up.Last(t).Body, chat)
		Equal(t, "the key sent upstream", up.Last(t).Key(), upstreamKey)
		Lacks(t, "the headers sent upstream", fmt.Sprint(up.Last(t).Header), Key(FirstUser))
	}
	Equal(t, "a response", gw.Stream(t, hello).Text(), "ok")

	gw.As("stranger").Do(t, http.MethodPost, "/v1/chat/completions", chat).WantError(t, http.StatusUnauthorized, "invalid_api_key", "")
	gw.Do(t, http.MethodPost, "/v1/embeddings", chat).WantError(t, http.StatusNotFound, "unknown_url", "")
	Equal(t, "upstream calls", up.Count(), 3)
}

func TestTheStickyReplicasRecipe(t *testing.T) {
	t.Parallel()
	replica := func(name string) *httptest.Server {
		up := NewUpstream(t)
		up.Always(Reply{Text: name})
		server := httptest.NewServer(up.Mux)
		t.Cleanup(server.Close)
		return server
	}
	one, two := replica("one"), replica("two")
	gw := runRecipe(t, "Sticky vLLM replicas",
		"127.0.0.1:9000", programs.FreeAddress(t), "gpu1.internal:8000", hostOf(one.URL), "gpu2.internal:8000", hostOf(two.URL))

	// All of 32 fall to one replica once in two billion runs.
	started := map[string]*Result{}
	for i := range 32 {
		opening, key := fmt.Sprint("Question ", i), fmt.Sprint("session-", i)
		first := gw.Stream(t, M{"instructions": "Be brief.", "input": opening})
		started[first.Text()] = first
		continued := gw.Create(t, M{"previous_response_id": first.ID, "input": "More"})
		replayed := gw.Create(t, M{"instructions": "Be brief.", "store": false, "input": Input(opening, first, "More")})
		Equal(t, "the replica of later turns", []string{continued.Text(), replayed.Text()}, []string{first.Text(), first.Text()})
		Equal(t, "the replica of a cache key",
			gw.Create(t, M{"prompt_cache_key": key, "input": "Before compaction"}).Text(),
			gw.Create(t, M{"prompt_cache_key": key, "input": "After it"}).Text())
	}
	if len(started) != 2 {
		t.Fatal("one replica got every conversation")
	}

	one.Close()
	for _, first := range started {
		Equal(t, "the replica that is left", gw.Create(t, M{"previous_response_id": first.ID, "input": "More"}).Text(), "two")
	}
}
