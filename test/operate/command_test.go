package operate

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

// startCommand runs caddy responses-gateway on a free port, and returns a
// client and what it printed, up to its curl line.
func startCommand(t *testing.T, env []string, args ...string) (_ Client, printed string) {
	t.Helper()
	cmd := Command(t, append([]string{"responses-gateway", "--listen", "0"}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	output, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed += lines.Text() + "\n"
		if match := regexp.MustCompile(`curl (http://[^/]+)`).FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, output) //nolint:errcheck // only keeps the log from filling the pipe
			return NewClient(match[1]), printed
		}
	}
	t.Fatalf("no curl line:\n%s", printed)
	return Client{}, ""
}

func TestTheCommandsCurlLineWorksForAnyModelName(t *testing.T) {
	t.Parallel()
	const model = `it's "$HOME" \ ` + "`here`"
	up := ableUpstream(t, model)
	_, printed := startCommand(t, []string{"UPSTREAM_API_KEY=" + upstreamKey}, "--upstream", up.URL+"/")
	programs.Find(t, "curl")
	reply, err := programs.Command(t, "sh", "-c", printed[strings.LastIndex(printed, "curl "):]).Output()
	must(t, err)
	Contains(t, "the reply", string(reply), `"status":"completed"`, "1 2 3")
	Equal(t, "the model and the key", []string{up.Last(t).Model, up.Last(t).Key()}, []string{model, upstreamKey})
	Lacks(t, "the output", printed, upstreamKey)
}

func TestTheCommandServesOnlyThisMachineWithOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw, printed := startCommand(t, []string{"OPENAI_API_KEY=sk-for-another-service"}, "--upstream", up.URL)
	Contains(t, "the output", printed, "lists no models")
	gw.As(FirstUser).Create(t, hello)
	Equal(t, "the key sent upstream", up.Last(t).Key(), "")
	gw.With("Host", "rebound.test").Send(t, false, hello).WantError(t, http.StatusUnauthorized, "missing_identity", "")
}

func TestTheCommandSearches(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"", "searxng=", "SearXNG="} {
		up, search := NewUpstream(t), NewSearXNG(t)
		search.Handle(func(r *http.Request) (int, []Hit) {
			Equal(t, "the search key", r.Header.Get("Authorization"), "Bearer search-key")
			return http.StatusOK, []Hit{{URL: "https://example.com/", Title: "Tides", Content: "High at noon."}}
		})
		gw, _ := startCommand(t, []string{"SEARCH_API_KEY=search-key"}, "--upstream", up.URL, "--search", form+search.URL+"?language=auto")
		up.Queue(searchFor("tides"))
		gw.Stream(t, searching)
		Contains(t, "the model's last message", up.Last(t).LastText(), "High at noon.")
	}
}

func TestTheCommandRefusesBadArguments(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	for want, args := range map[string][]string{
		"only a loopback address": {"--listen", "0.0.0.0:0"},
		"already in use":          {"--listen", hostOf(up.URL)},
		"base URL must be like":   {"--upstream", "localhost:8000"},
		"web_search.bing":         {"--search", "bing"},
		"api_key is required":     {"--search", "brave=" + up.URL},
		"unknown command":         {up.URL},
	} {
		output, status := runCaddy(t, nil, append([]string{"responses-gateway", "--listen", "0", "--upstream", up.URL}, args...)...)
		Equal(t, "exit status", status, 1)
		Contains(t, "the error", output, want)
	}
}
