package operate

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/caddymodule"
	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/operate/manual"
)

var (
	envPlaceholder  = regexp.MustCompile(`\{(?:env\.|\$)(\w+)\}`)
	filePlaceholder = regexp.MustCompile(`\{file\.[^}]+\}`)
)

// validate loads a Caddyfile, with a made-up secret for each that it names.
func validate(t *testing.T, caddyfile string) (output string, ok bool) {
	t.Helper()
	var env []string
	for _, match := range envPlaceholder.FindAllStringSubmatch(caddyfile, -1) {
		env = append(env, match[1]+"=the-secret-in-"+match[1])
	}
	caddyfile = filePlaceholder.ReplaceAllStringFunc(caddyfile, func(name string) string {
		return "{file." + tempFile(t, "secret", "the-secret-in-"+name) + "}"
	})
	return Validate(t, caddyfile, env...)
}

func TestEveryCaddyfileInTheManualLoads(t *testing.T) {
	t.Parallel()
	caddyfiles := map[string]string{"Caddyfile.example": manual.Read("Caddyfile.example").Text}
	for _, page := range manual.Pages() {
		blocks := page.Blocks("caddyfile")
		Equal(t, "the blocks found in "+page.Path, len(blocks), strings.Count(strings.ToLower(page.Text), "```caddyfile"))
		for i, block := range blocks {
			caddyfiles[fmt.Sprintf("%s block %d", page.Path, i+1)] = block
		}
	}
	for name, caddyfile := range caddyfiles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, ok := validate(t, caddyfile)
			if !ok {
				t.Errorf("%s\n%s", caddyfile, output)
			}
			Lacks(t, "Caddy's warnings", output, "not formatted")
		})
	}
}

var (
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	codeSpan   = regexp.MustCompile("`[^`\n]*`")
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlugs = regexp.MustCompile(`[^\w -]`)
)

// anchors returns the names that GitHub gives a page's headings.
func anchors(page manual.Page) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(page.Prose(), -1) {
		names = append(names, strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksInTheManualResolve(t *testing.T) {
	t.Parallel()
	linked := map[string]bool{"README.md": true, "CHANGELOG.md": true}
	for _, page := range manual.Pages() {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(page.Prose(), ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := page.Path
			file, anchor, hasAnchor := strings.Cut(match[1], "#")
			if file != "" {
				target = path.Join(path.Dir(page.Path), file)
				linked[target] = true
			}
			if _, err := os.Stat(filepath.Join(manual.Root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.Path, match[1])
			} else if hasAnchor && !slices.Contains(anchors(manual.Read(target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page.Path, match[1])
			}
		}
	}
	for _, page := range manual.Pages() {
		if !linked[page.Path] {
			t.Errorf("nothing links to %s", page.Path)
		}
	}
}

func TestTheManualsJSONIsItsCaddyfile(t *testing.T) {
	t.Parallel()
	page := manual.Read("docs/configuration.md")
	adapted, err := Command(t, "adapt", "--config", tempFile(t, "Caddyfile", page.Blocks("caddyfile")[0])).Output()
	must(t, err)
	type routes[Handlers any] struct{ Routes []struct{ Handle Handlers } }
	var config struct {
		Apps struct {
			HTTP struct {
				Servers map[string]routes[[]routes[json.RawMessage]]
			}
		}
	}
	must(t, json.Unmarshal(adapted, &config))
	EqualJSON(t, "the handlers", config.Apps.HTTP.Servers["srv0"].Routes[0].Handle[0].Routes[0].Handle, page.Blocks("json")[0])
}

func TestTheManualNamesEveryOption(t *testing.T) {
	t.Parallel()
	text := manual.Read("docs/configuration.md").Prose()
	for _, config := range []any{
		caddymodule.Auth{}, caddymodule.Handler{}, caddymodule.Upstream{}, caddymodule.Model{}, caddymodule.ModelTarget{}, caddymodule.Limits{},
	} {
		for field := range reflect.TypeOf(config).Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && !strings.Contains(text, "`"+name+"`") {
				t.Errorf("docs/configuration.md lacks %s, of %T", name, config)
			}
		}
	}
}
