package harness

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard" // the child is a standard Caddy

	_ "github.com/caddyresponsesgateway/caddy-responses-gateway" // with the module under test
)

// ChildVariable is the environment variable that makes [CaddyIfChild] run Caddy.
const ChildVariable = "RESPONSES_GATEWAY_TEST_CHILD"

// Main is a test package's TestMain.
func Main(m *testing.M) {
	CaddyIfChild()
	os.Exit(m.Run())
}

// CaddyIfChild runs Caddy and exits, if [ChildVariable] is set. The
// test binary stands in for Caddy so that tests need no second build and the
// race detector covers the server too.
func CaddyIfChild() {
	if os.Getenv(ChildVariable) == "" {
		return
	}
	go func() {
		// The parent holds standard input open, so this ends only if it died.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	caddycmd.Main()
	os.Exit(0)
}

// Command prepares "caddy args..." in a private home, with an environment that
// holds nothing of the caller's. The process is killed when the test ends.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return command(t.Context(), t, t.TempDir(), args...)
}

// Validate runs "caddy validate" on a Caddyfile, taken as it is, and returns
// what it printed and whether it accepted the file.
func Validate(t testing.TB, caddyfile string, env ...string) (output string, ok bool) {
	t.Helper()
	cmd := Command(t, "validate", "--config", "Caddyfile")
	cmd.Env = append(cmd.Env, env...)
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "Caddyfile"), []byte(caddyfile), 0o600))
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	Lacks(t, "Caddy's output", string(printed), crashMarks...)
	return string(printed), err == nil
}

func command(ctx context.Context, t testing.TB, home string, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir = home
	cmd.Env = []string{
		ChildVariable + "=1",
		"HOME=" + home,
		"XDG_DATA_HOME=" + filepath.Join(home, "data"),
		"XDG_CONFIG_HOME=" + filepath.Join(home, "config"),
		"GORACE=atexit_sleep_ms=0",
	}
	_, err = cmd.StdinPipe()
	must(t, err)
	return cmd
}
