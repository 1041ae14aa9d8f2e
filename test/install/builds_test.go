package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/operate/manual"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

// builtVariable names the folder of the builds, once they are made.
const builtVariable = "RESPONSES_GATEWAY_TEST_BUILT"

// TestMain builds first, since that may need the module proxy. The tests then run
// with only loopback, where the documented ports are free.
func TestMain(m *testing.M) {
	if os.Getenv("TEST_BUILDS") != "true" || os.Getenv(builtVariable) != "" {
		os.Exit(programs.RunOffline(m))
	}
	status, err := buildAndTest(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

// Each build is a script that runs in an empty folder of that name, and leaves
// caddy and Caddyfile.example there.
type build struct{ name, script string }

func builds() []build {
	return []build{
		{"archive", fmt.Sprintf(`
			DIST=../dist VERSION=test bash "$CHECKOUT/scripts/release" %s/%s
			(cd ../dist && sha256sum --check ./*_checksums.txt)
			tar -xzf ../dist/*.tar.gz --strip-components=1`, runtime.GOOS, runtime.GOARCH)},
		{"xcaddy-from-a-checkout", `
			(cd "$CHECKOUT" && ` + documented("README.md", "go tool xcaddy") + `)
			mv "$CHECKOUT/caddy" .
			cp "$CHECKOUT/Caddyfile.example" .`},
		// With only the file protocol, git cannot go to the host in the module's path.
		{"xcaddy-from-a-git-url", `
			PATH=$(dirname "$(go -C "$CHECKOUT" tool -n xcaddy)"):$PATH
			export GIT_ALLOW_PROTOCOL=file
			REPOSITORY=file://$CHECKOUT REVISION=$(git -C "$CHECKOUT" rev-parse HEAD)
			` + documented("docs/deployment.md", "$REPOSITORY") + `
			cp "$CHECKOUT/Caddyfile.example" .`},
	}
}

// snapshot commits the files of $SOURCE, edits included, to a new repository. Its
// dates are fixed, so that the same files are the same version in the module cache.
const snapshot = `
	git -C "$SOURCE" ls-files -z --cached --others --exclude-standard | tar -C "$SOURCE" --null --ignore-failed-read -T - -c | tar -x
	export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.com,DATE=2026-01-01T00:00:00Z}
	export GIT_CONFIG_GLOBAL=/dev/null
	git init --quiet --initial-branch main
	git add --all
	git commit --quiet --message Snapshot`

func buildAndTest(m *testing.M) (status int, err error) {
	built, err := os.MkdirTemp("", "install")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(built)
	for _, b := range append([]build{{"checkout", snapshot}}, builds()...) {
		cmd := exec.Command("bash", "-euo", "pipefail", "-c", fmt.Sprintf("mkdir %s; cd %[1]s\n%s", b.name, b.script))
		cmd.Dir, cmd.Env = built, append(os.Environ(), "SOURCE="+manual.Root, "CHECKOUT="+filepath.Join(built, "checkout"))
		if output, err := cmd.CombinedOutput(); err != nil {
			return 1, fmt.Errorf("%s: %w\n%s", b.name, err, output)
		}
	}
	if err := os.Setenv(builtVariable, built); err != nil {
		return 1, err
	}
	return programs.RunOffline(m), nil
}

// documented returns the shell block of a page that holds some text.
func documented(page, text string) string {
	blocks := manual.Read(page).Blocks("sh")
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, text) })
	if i < 0 {
		panic(page + " has no command with " + text)
	}
	return strings.TrimSpace(blocks[i])
}

// builtFolder returns the folder of a build, or of the checkout.
func builtFolder(t *testing.T, name string) string {
	t.Helper()
	// go test caches a result until something that a test has read changes.
	if os.Getenv("TEST_BUILDS") != "true" {
		t.Skip("this test builds Caddy: set TEST_BUILDS=true")
	}
	for _, input := range []string{".", "scripts", "cmd/caddy", "docs"} {
		_, err := os.ReadDir(filepath.Join(manual.Root, input))
		must(t, err)
	}
	programs.RequireOffline(t)
	return filepath.Join(os.Getenv(builtVariable), name)
}
