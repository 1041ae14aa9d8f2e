package clients

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// grokQuiet turns off telemetry, update checks and the requests that only
// decorate the interface. It ends in the features table.
const grokQuiet = `
[cli]
auto_update = false
[features]
telemetry = false
turn_summary = false
title_refresh = false
`

func configureGrok(w *world, config string) {
	writeFile(w.t, filepath.Join(w.home, ".grok", "config.toml"), config+grokQuiet+"remote_fetch = false\n")
	// It compacts in one pass or two, so the summary is no part of a script.
	w.model.upstream.When("concise summary of the conversation", harness.Reply{Text: grokSummary})
}

func grok(w *world, prompt string, flags ...string) *exec.Cmd {
	return w.command("grok", append(flags, "--always-approve", "-p", prompt)...)
}

func grokRuns(command string) move {
	return calls("run_terminal_command", harness.M{"command": command, "description": "Run it"})
}

// grokSummary is long enough for Grok Build to accept.
var grokSummary = strings.Repeat("The log now has the time of the tide. ", 30)

func TestGrokEditsCallsMCPCompactsAndResumes(t *testing.T) {
	w := newWorld(t, "my-model")
	configureGrok(w, w.setup("Grok Build")+w.mcpServer())
	log := filepath.Join(w.project, "log.txt")
	writeFile(t, log, "tide: unknown\n")

	w.model.plays(
		grokRuns("cat log.txt"),
		calls("search_tool", harness.M{"query": "high tide"}),
		calls("use_tool", harness.M{"tool_name": "harbor__high_tide", "tool_input": harness.M{"port": "Brest"}}),
		calls("search_replace", harness.M{"file_path": "log.txt", "old_string": "unknown", "new_string": "06:41"}).fillingTheContext(),
		says("The log is up to date."),
		says("You are welcome."),
	)
	harness.Equal(t, "the answer", w.run(grok(w, "Update the log.")), "The log is up to date.")
	harness.Equal(t, "the resumed answer", w.run(grok(w, "Thanks.", "--continue")), "You are welcome.")

	seen := w.model.seen()
	harness.Equal(t, "the edited file", readFile(t, log), "tide: 06:41\n")
	harness.Contains(t, "the tool results", toolResults(seen[3]), "tide: unknown", tideAnswer)
	wantStablePrefix(t, seen[:4]...)
	harness.Contains(t, "the compacted prompt", prompt(seen[4]), strings.TrimSpace(grokSummary))
	harness.Lacks(t, "the compacted prompt", prompt(seen[4]), tideAnswer)
	wantStablePrefix(t, seen[4:]...)
}

// Grok Build replays a response out of order, with its texts merged and with
// only the URLs of a search. The model must see none of that.
func TestGrokKeepsSearchResultsAcrossTurns(t *testing.T) {
	w := newWorld(t, "my-model")
	configureGrok(w, w.setup("Grok Build"))

	w.model.plays(
		searches("brest tides").after("Let me look."),
		searches("brest tidal range").after("Once more.\n"),
		grokRuns("echo $((6 * 7))").after("Now the sum."),
		searches("brest harbor").and(grokRuns("echo $((8 * 9))")),
		searches("brest tide tables"),
		says("See [the tables]("+sourceURL+")."),
		says("It was 7.3 m."),
	)
	harness.Contains(t, "the answer", w.run(grok(w, "How large are the tides?")), "See [the tables]("+sourceURL+").")
	w.gateway.Restart(t)
	harness.Equal(t, "the resumed answer", w.run(grok(w, "Say it again.", "--continue")), "It was 7.3 m.")

	seen := w.model.seen()
	harness.Equal(t, "the queries", w.search.Queries(), []string{"brest tides", "brest tidal range", "brest harbor", "brest tide tables"})
	harness.Contains(t, "the tool results", toolResults(seen[6]), "42", "72")
	harness.Equal(t, "results with their text", strings.Count(toolResults(seen[6]), sourceText), 4)
	harness.Equal(t, "copies of the first text", strings.Count(prompt(seen[6]), "Let me look."), 1)
	wantStablePrefix(t, seen...)
}

func TestGrokListsTheSourcesOfItsOwnSearchTool(t *testing.T) {
	w := newWorld(t, "my-model")
	configureGrok(w, strings.Replace(w.setup("Grok Build"), "supports_backend_search = true", "supports_backend_search = false", 1))

	const finding = "It is [7.3 m](" + sourceURL + "), says [nobody](https://invented.example/)."
	w.model.plays(
		searches("tidal range at Brest"), // Grok Build's function, which makes a request of its own
		searches("brest tides"),          // the gateway's, in that request
		says(finding),
		says("Done."),
	)
	updates := w.run(grok(w, "How large are the tides?", "--output-format", "streaming-json"))

	var sources []string
	for line := range strings.Lines(updates) {
		var update struct{ RawOutput struct{ Citations []string } }
		if err := json.Unmarshal([]byte(line), &update); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		sources = append(sources, update.RawOutput.Citations...)
	}
	harness.Equal(t, "the sources", sources, []string{sourceURL})
	harness.Equal(t, "the queries", w.search.Queries(), []string{"brest tides"})
	harness.Contains(t, "the tool results", toolResults(w.model.seen()[3]), finding)
}

func TestGrokDiscoversModels(t *testing.T) {
	w := newWorld(t, "my-model")
	writeFile(t, filepath.Join(w.home, ".grok", "config.toml"), w.setup("Model discovery")+grokQuiet)
	run := func(cmd *exec.Cmd) string {
		cmd.Env = append(cmd.Env, "XAI_API_KEY="+harness.Key(harness.FirstUser))
		return w.run(cmd)
	}
	harness.Contains(t, "the model list", run(w.command("grok", "models")), "* my-model")

	// Only the list tells it to use the Responses API and the hosted search.
	w.model.plays(searches("brest tides"), says("Found it."))
	harness.Equal(t, "the answer", run(grok(w, "How large are the tides?")), "Found it.")
	harness.Contains(t, "the tool results", toolResults(w.model.seen()[1]), sourceText)
}
