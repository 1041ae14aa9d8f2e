// Package clients runs real clients against the gateway, each set up as
// docs/clients.md says, in a network that has only loopback.
package clients

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

func TestMain(m *testing.M) {
	harness.CaddyIfChild()
	os.Exit(programs.RunOffline(m))
}

// What the search service finds, and what the MCP server answers. Neither is in
// any prompt, so the model sees them only if the gateway carries them there.
const (
	sourceURL  = "https://tides.example/brest"
	sourceText = "The spring range reaches 7.3 m — “exceptional” for May."
	tideAnswer = "High tide at Brest is at 06:41."
)

// A world is the manual's gateway, with a scripted model and search service
// behind it and a user's folders in front.
type world struct {
	t         *testing.T
	gateway   *harness.Caddy
	model     *model
	search    *harness.SearXNG
	modelName string
	home      string
	project   string
}

func newWorld(t *testing.T, modelName string) *world {
	t.Helper()
	t.Parallel()
	programs.RequireOffline(t)
	w := &world{t: t, model: newModel(t), search: harness.NewSearXNG(t), modelName: modelName, home: t.TempDir(), project: t.TempDir()}
	w.search.Always(harness.Hit{Title: "Tides of Brest", URL: sourceURL, Content: sourceText})
	w.gateway = harness.Start(t, w.site(), harness.Env("GATEWAY_KEY="+harness.Key(harness.FirstUser)))
	return w
}

// site is the manual's Caddyfile, aimed at the model and the search service.
func (w *world) site() string {
	return strings.NewReplacer(
		manualGateway, "http://",
		manualUpstream, w.model.upstream.URL,
		manualSearch, w.search.URL,
		"my-model", w.modelName,
	).Replace(manualBlock(w.t, "The gateway"))
}

// setup is the manual's setup for a client, aimed at this gateway.
func (w *world) setup(heading string) string {
	return strings.NewReplacer(manualGateway, w.gateway.URL, "my-model", w.modelName).Replace(manualBlock(w.t, heading))
}

// script puts a program where it can import the pinned npm packages.
func (w *world) script(name, source string) string {
	folder := w.t.TempDir()
	if err := os.Symlink(programs.NodeModules(w.t), filepath.Join(folder, "node_modules")); err != nil {
		w.t.Fatal(err)
	}
	writeFile(w.t, filepath.Join(folder, name), source)
	return filepath.Join(folder, name)
}

// mcpServer is the table that gives Codex or Grok Build an MCP server.
func (w *world) mcpServer() string {
	server := w.script("server.mjs", readFile(w.t, "testdata/mcp-server.mjs"))
	return "[mcp_servers.harbor]\ncommand = 'node'\nargs = ['" + server + "']\nstartup_timeout_sec = 120\n"
}

// command prepares a client to run in the project, with the user's home and key.
func (w *world) command(name string, args ...string) *exec.Cmd {
	w.t.Helper()
	cmd := programs.Command(w.t, name, args...)
	cmd.Dir = w.project
	// Codex refuses a home inside the temporary folder, so that gets its own.
	cmd.Env = append(cmd.Env, "HOME="+w.home, "TMPDIR="+w.t.TempDir(), "GATEWAY_KEY="+harness.Key(harness.FirstUser))
	return cmd
}

// A process is a client that has been started.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

func (w *world) start(cmd *exec.Cmd) *process {
	w.t.Helper()
	p := &process{t: w.t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	if err := cmd.Start(); err != nil {
		w.t.Fatal(err)
	}
	return p
}

// wait returns how the client ended. One that hangs is killed.
func (p *process) wait() error {
	watchdog := time.AfterFunc(harness.Patience, func() { _ = p.cmd.Cancel() })
	defer watchdog.Stop()
	return p.cmd.Wait()
}

// output waits for the client to succeed, and returns what it printed.
func (p *process) output() string {
	p.t.Helper()
	if err := p.wait(); err != nil {
		p.t.Fatalf("%s: %v\n%s\n%s", p.cmd, err, &p.stdout, &p.stderr)
	}
	return strings.TrimSpace(p.stdout.String())
}

// failure waits for the client to give up, and returns its report.
func (p *process) failure() string {
	p.t.Helper()
	if p.wait() == nil {
		p.t.Errorf("%s reported no failure:\n%s", p.cmd, &p.stdout)
	}
	return p.stderr.String()
}

func (w *world) run(cmd *exec.Cmd) string {
	w.t.Helper()
	return w.start(cmd).output()
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
