package operate

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

func TestMain(m *testing.M) {
	CaddyIfChild()
	os.Exit(programs.RunOffline(m))
}

const (
	hello     = `{"input":"Hello"}`
	searching = `{"input":"Hello","tools":[{"type":"web_search"}]}`
)

func searchFor(query string) Reply { return Calling("web_search", string(JSON(M{"query": query}))) }

// listModels has an upstream list these names.
func listModels(up *Upstream, names ...string) {
	var models []M
	for _, name := range names {
		models = append(models, M{"id": name})
	}
	up.Mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(JSON(M{"data": models})) })
}

// runCaddy runs a subcommand to its end, and returns what it printed and its exit status.
func runCaddy(t *testing.T, env []string, args ...string) (output string, status int) {
	t.Helper()
	cmd := Command(t, args...)
	cmd.Env = append(cmd.Env, env...)
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	Lacks(t, "the output", string(printed), "panic: ", "DATA RACE")
	return string(printed), cmd.ProcessState.ExitCode()
}

// tempFile writes a file in a new folder, and returns its path.
func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
