package install

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/operate/manual"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

// The addresses that the README and Caddyfile.example use.
const (
	gatewayAddress = "127.0.0.1:8080"
	ollamaAddress  = "127.0.0.1:11434"
	searxngAddress = "127.0.0.1:8888"
)

// standIns puts a scripted model and search service at the documented addresses.
func standIns(t *testing.T) *Upstream {
	t.Helper()
	programs.RequireOffline(t)
	up := NewUpstream(t)
	up.Mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(JSON(`{"data":[{"id":"listed"}]}`)) })
	for address, target := range map[string]string{ollamaAddress: strings.TrimSuffix(up.URL, "/v1"), searxngAddress: NewSearXNG(t).URL} {
		to, err := url.Parse(target)
		must(t, err)
		listener, err := net.Listen("tcp", address)
		must(t, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: relayTo(to)}}
		server.Start()
		t.Cleanup(server.Close)
	}
	return up
}

// relayTo reads each body first. A server closes it when the reply begins, and
// the proxy takes that for a fault if it has not yet seen the body's end.
func relayTo(target *url.URL) http.HandlerFunc {
	proxy := httputil.NewSingleHostReverseProxy(target)
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}
}

// mainJob holds a conversation in which the model searches, calls a tool and answers.
func mainJob(t *testing.T, gw Client, up *Upstream) {
	t.Helper()
	tools := []M{{"type": "web_search"}, Function("save_note")}
	up.Queue(Calling("web_search", `{"query":"tides"}`), Calling("save_note", `{"text":"noon"}`), Reply{Text: "Saved."})
	first := gw.Stream(t, M{"model": "coder", "input": "Note the next high tide.", "tools": tools})
	Equal(t, "the search", first.Item(t, "web_search_call").Status, "completed")

	output := FunctionOutput(first.Item(t, "function_call").CallID, "written")
	second := gw.Create(t, M{"model": "coder", "previous_response_id": first.ID, "input": Input(output), "tools": tools})
	Equal(t, "the answer", second.Text(), "Saved.")
	Contains(t, "the last prompt", up.Last(t).Body, "Note the next high tide.", "Facts on tides", "written")
}

func shell(t *testing.T, folder, script string, env ...string) *exec.Cmd {
	cmd := programs.Command(t, "bash", "-ec", script)
	cmd.Dir, cmd.Env = folder, append(cmd.Env, env...)
	return cmd
}

func TestEachBuildRunsTheExample(t *testing.T) {
	commands := regexp.MustCompile(`(?m)^#\t(\./caddy .*)$`).FindAllStringSubmatch(manual.Read("Caddyfile.example").Text, -1)
	check, run, key := commands[0][1], commands[1][1], "GATEWAY_KEY="+Key(FirstUser)
	for _, b := range builds() {
		t.Run(b.name, func(t *testing.T) {
			folder, up := builtFolder(t, b.name), standIns(t)
			programs.Serve(t, shell(t, folder, "exec "+run, key), programs.Listening(gatewayAddress))
			gw := NewClient("http://" + gatewayAddress)
			gw.Send(t, false, `{"input":"Hi"}`).WantError(t, http.StatusUnauthorized, "missing_api_key", "")
			mainJob(t, gw.As(FirstUser), up)

			for _, command := range []string{check, "./caddy responses-gateway check --url http://" + gatewayAddress} {
				report, err := shell(t, folder, command, key).CombinedOutput()
				if err != nil || !strings.Contains(string(report), "model coder") {
					t.Errorf("%s: %v\n%s", command, err, report)
				}
			}
		})
	}
}

func TestTheREADMEsFirstCommand(t *testing.T) {
	command := documented("README.md", "go run")
	withoutFlags, _, _ := strings.Cut(command, " --")
	for name, command := range map[string]string{
		"as written":                command,
		"with defaults, and search": withoutFlags + " --search http://" + searxngAddress,
	} {
		t.Run(name, func(t *testing.T) {
			checkout, up := builtFolder(t, "checkout"), standIns(t)
			printed, curlLine := filepath.Join(t.TempDir(), "printed"), ""
			server := shell(t, checkout, "exec "+command+" >"+printed, append(goEnvironment(t), "UPSTREAM_API_KEY=sk-upstream")...)
			programs.Serve(t, server, func() bool {
				text, _ := os.ReadFile(printed)
				curlLine = regexp.MustCompile(`curl .*\n`).FindString(string(text))
				return curlLine != ""
			})

			reply, err := shell(t, checkout, curlLine).Output()
			must(t, err)
			Contains(t, "curl's output", string(reply), `"status":"completed"`, `"text":"ok"`)
			Equal(t, "the model and the key", []string{up.Last(t).Model, up.Last(t).Key()}, []string{"listed", "sk-upstream"})
			if strings.Contains(command, "--search") {
				mainJob(t, NewClient("http://"+gatewayAddress), up)
			}
		})
	}
}

// goEnvironment lets a command with an empty home use this Go and its caches.
func goEnvironment(t *testing.T) (env []string) {
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS"} {
		value, err := exec.Command("go", "env", name).Output()
		must(t, err)
		env = append(env, name+"="+strings.TrimSpace(string(value)))
	}
	return env
}

func TestTheREADMEHasNoUntestedCommand(t *testing.T) {
	// The last is the one that runs this test.
	tested := []string{documented("README.md", "go run"), documented("README.md", "go tool xcaddy"), "go test ./..."}
	for _, block := range manual.Read("README.md").Blocks("sh") {
		Contains(t, "the tested commands", strings.Join(tested, "\n"), strings.TrimSpace(block))
	}
}

func TestAllBuildsUseTheCaddyOfGoMod(t *testing.T) {
	want := regexp.MustCompile(`caddyserver/caddy/v2 v(\S+)`).FindStringSubmatch(manual.Read("go.mod").Text)[1]
	for _, file := range []string{"README.md", "docs/deployment.md", "Dockerfile"} {
		matches := regexp.MustCompile(`(?:xcaddy build v|CADDY_VERSION=)(\S+)`).FindAllStringSubmatch(manual.Read(file).Text, -1)
		if matches == nil {
			t.Errorf("%s names no version of Caddy", file)
		}
		for _, match := range matches {
			Equal(t, "Caddy's version in "+file, match[1], want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
