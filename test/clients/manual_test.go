package clients

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// The addresses that the manual uses.
const (
	manualGateway  = "http://localhost:8080"
	manualUpstream = "http://localhost:8000/v1"
	manualSearch   = "http://localhost:8888"
)

func manual(t *testing.T) string { return readFile(t, "../../docs/clients.md") }

// manualBlock returns the first code block under a heading of the manual.
func manualBlock(t *testing.T, heading string) string {
	t.Helper()
	block := regexp.MustCompile("(?ms)^#+ " + regexp.QuoteMeta(heading) + "\n.*?^```\\w+\n(.*?)^```")
	match := block.FindStringSubmatch(manual(t))
	if match == nil {
		t.Fatalf("the manual has no code block under %q", heading)
	}
	return match[1]
}

// manualSetting returns a line of configuration that the manual must mention.
func manualSetting(t *testing.T, setting string) string {
	t.Helper()
	harness.Contains(t, "the manual", manual(t), "`"+setting+"`")
	return setting + "\n"
}

func TestManualNamesThePinnedVersions(t *testing.T) {
	var npm struct{ Dependencies map[string]string }
	if err := json.Unmarshal([]byte(readFile(t, "../../.ci/package.json")), &npm); err != nil {
		t.Fatal(err)
	}
	versions := regexp.MustCompile(`openai=(\S+)`).FindStringSubmatch(readFile(t, "../../.ci/tools.yml"))[1:]
	for name, version := range npm.Dependencies {
		if name != "zod" && name != "@modelcontextprotocol/sdk" { // These two are no clients.
			versions = append(versions, version)
		}
	}
	for _, version := range versions {
		harness.Contains(t, "the manual", manual(t), " "+version+" ")
	}
}
