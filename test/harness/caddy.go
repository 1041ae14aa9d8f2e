package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The users that [Site] admits. A new [Caddy] sends requests as the first.
const (
	FirstUser  = "first"
	SecondUser = "second"
)

// Key is the API key of one of [Site]'s users.
func Key(user string) string { return "sk-client-" + user + "-0123456789" }

// Site wraps the body of a responses_gateway block in a site that admits
// [FirstUser] and [SecondUser].
func Site(body string) string {
	return fmt.Sprintf("http:// {\nresponses_auth {\n%s %s\n%s %s\n}\nresponses_gateway {\n%s\n}\n}\n",
		FirstUser, Key(FirstUser), SecondUser, Key(SecondUser), body)
}

// Option changes how Caddy is started.
type Option func(*Caddy)

// Env adds NAME=value pairs to Caddy's otherwise empty environment.
func Env(pairs ...string) Option {
	return func(c *Caddy) { c.env = append(c.env, pairs...) }
}

// Global adds lines, such as "debug", to the Caddyfile's global options.
func Global(lines ...string) Option {
	return func(c *Caddy) { c.global = append(c.global, lines...) }
}

// Panicking is for a test that makes the gateway panic on purpose.
func Panicking(c *Caddy) { c.panics = true }

// Caddy is a server in a child process, and a client of it.
type Caddy struct {
	Client
	// Dir is the working directory and home. It holds the storage and
	// survives a restart.
	Dir string

	env, global []string
	sites       string
	panics      bool
	socket      *os.File
	admin       *http.Client
	log         journal[LogEntry]
	process     *os.Process
	exited      chan struct{}
}

// Gateway starts Caddy with the given body of a responses_gateway block.
func Gateway(t testing.TB, body string, options ...Option) *Caddy {
	t.Helper()
	return Start(t, Site(body), options...)
}

// Start runs Caddy with a Caddyfile that has no global options. All its sites
// share one loopback port, so they are written "http://", or "http://name" and
// reached with a Host header. The test fails if Caddy panics or races.
//
// The test process owns the listening socket, so no other process can take the
// port. While Caddy is down, connections wait instead of being refused.
func Start(t testing.TB, sites string, options ...Option) *Caddy {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()

	c := &Caddy{Client: NewClient("http://" + listener.Addr().String()).As(FirstUser), sites: sites}
	c.socket, err = listener.File()
	must(t, err)
	// The name of t.TempDir can be too long for the admin socket.
	c.Dir, err = os.MkdirTemp("", "caddy")
	must(t, err)
	c.admin = &http.Client{Timeout: Patience, Transport: &http.Transport{DialContext: c.dialAdmin, DisableKeepAlives: true}}
	for _, option := range options {
		option(c)
	}
	t.Cleanup(func() { c.finish(t) })
	c.run(t)
	return c
}

func (c *Caddy) run(t testing.TB) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(c.Dir, "Caddyfile"), []byte(c.caddyfile(c.sites)), 0o600))
	cmd := command(context.Background(), t, c.Dir, "run", "--config", "Caddyfile")
	cmd.Env = append(cmd.Env, c.env...)
	cmd.ExtraFiles = []*os.File{c.socket}
	output, err := cmd.StderrPipe()
	must(t, err)
	cmd.Stdout = cmd.Stderr
	must(t, cmd.Start())

	serving, exited := make(chan struct{}), make(chan struct{})
	c.process, c.exited = cmd.Process, exited
	go func() {
		c.capture(output, serving)
		_ = cmd.Wait()
		close(exited)
	}()
	select {
	case <-serving:
	case <-exited:
		t.Fatal("Caddy did not start")
	}
}

func (c *Caddy) caddyfile(sites string) string {
	return fmt.Sprintf("{\nadmin unix/%s\nauto_https off\ndefault_bind fd/3 {\nprotocols h1\n}\n%s\n}\n%s",
		c.AdminSocket(), strings.Join(c.global, "\n"), sites)
}

func (c *Caddy) finish(t testing.TB) {
	c.Kill(t)
	log := c.Log()
	if !c.panics {
		Lacks(t, "Caddy's log", log, crashMarks...)
	}
	if t.Failed() {
		t.Logf("the end of Caddy's log:\n%s", log[max(0, len(log)-4000):])
	}
	must(t, errors.Join(c.socket.Close(), os.RemoveAll(c.Dir)))
}

// Reload loads new sites, even if they are unchanged. See [Site].
func (c *Caddy) Reload(t testing.TB, sites string) {
	t.Helper()
	must(t, c.TryReload(t, sites))
}

// TryReload is [Caddy.Reload] for a configuration that Caddy may refuse.
func (c *Caddy) TryReload(t testing.TB, sites string) error {
	t.Helper()
	err := c.Change(t, http.MethodPost, "/load", c.caddyfile(sites))
	if err == nil {
		c.sites = sites
	}
	return err
}

// Change alters the configuration through the admin API, and returns Caddy's
// refusal or waits for the change to hold.
func (c *Caddy) Change(t testing.TB, method, path, body string) error {
	t.Helper()
	old := c.acceptLoops(t)
	// The status is 200 whenever warnings precede the error.
	for decoder := json.NewDecoder(strings.NewReader(c.Admin(t, method, path, body))); decoder.More(); {
		var value json.RawMessage
		must(t, decoder.Decode(&value))
		var failure struct{ Error string }
		if json.Unmarshal(value, &failure) == nil && failure.Error != "" {
			return errors.New(failure.Error)
		}
	}
	// Caddy answers before the old servers stop accepting, and until they do, a
	// new connection may be dropped or served by the old configuration.
	Eventually(t, "the old servers have stopped accepting", func() bool {
		return !slices.ContainsFunc(c.acceptLoops(t), func(id string) bool { return slices.Contains(old, id) })
	})
	return nil
}

// acceptLoops returns the ids of the goroutines that accept HTTP connections.
func (c *Caddy) acceptLoops(t testing.TB) (ids []string) {
	t.Helper()
	for stack := range strings.SplitSeq(c.Admin(t, http.MethodGet, "/debug/pprof/goroutine?debug=2", ""), "\n\n") {
		if strings.Contains(stack, "\nnet/http.(*Server).Serve(") {
			ids = append(ids, strings.Fields(stack)[1])
		}
	}
	return ids
}

// Admin calls the admin API and returns the reply. A body is JSON or a Caddyfile.
func (c *Caddy) Admin(t testing.TB, method, path, body string) string {
	t.Helper()
	contentType := "text/caddyfile"
	if json.Valid([]byte(body)) {
		contentType = "application/json"
	}
	req, err := http.NewRequestWithContext(t.Context(), method, "http://127.0.0.1"+path, strings.NewReader(body))
	must(t, err)
	req.Header = http.Header{"Content-Type": {contentType}, "Cache-Control": {"must-revalidate"}}
	resp, err := c.admin.Do(req)
	if err != nil {
		// Each load replaces the admin server, and the old one may drop a last connection unread.
		req.Body = io.NopCloser(strings.NewReader(body))
		resp, err = c.admin.Do(req)
	}
	must(t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	must(t, err)
	return string(bytes.TrimSpace(reply))
}

// AdminSocket is the path of the admin API's Unix socket.
func (c *Caddy) AdminSocket() string { return filepath.Join(c.Dir, "admin.sock") }

func (c *Caddy) dialAdmin(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", c.AdminSocket())
}

// PID is the id of the running process.
func (c *Caddy) PID() int { return c.process.Pid }

// Signal sends a signal and returns at once. See [Caddy.Wait].
func (c *Caddy) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	if err := c.process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		must(t, err)
	}
}

// Wait returns once the process has exited and its log is complete.
func (c *Caddy) Wait(t testing.TB) {
	t.Helper()
	Receive(t, "Caddy to exit", c.exited)
}

// Stop shuts Caddy down gracefully, if it is running.
func (c *Caddy) Stop(t testing.TB) {
	t.Helper()
	c.Signal(t, os.Interrupt)
	c.Wait(t)
}

// Kill ends Caddy with no chance to clean up.
func (c *Caddy) Kill(t testing.TB) {
	t.Helper()
	if c.process != nil {
		c.Signal(t, os.Kill)
		c.Wait(t)
	}
}

// Restart stops Caddy, if it is running, and starts it with the same port,
// storage and latest configuration.
func (c *Caddy) Restart(t testing.TB) {
	t.Helper()
	c.Stop(t)
	c.run(t)
}
