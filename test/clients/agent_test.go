package clients

import (
	"bytes"
	"image"
	"image/png"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// An agent is what Codex and Grok Build have in common.
type agent struct {
	name      string
	configure func(w *world, config string)
	asks      func(w *world, prompt string) *exec.Cmd
	runs      func(command string) move
	views     func(path string) move
}

var codingAgents = []agent{
	{
		name:      "Codex",
		configure: configureCodex,
		asks:      func(w *world, prompt string) *exec.Cmd { return codex(w, prompt) },
		runs:      codexRuns,
		views:     func(path string) move { return calls("view_image", harness.M{"path": path}) },
	},
	{
		name:      "Grok Build",
		configure: configureGrok,
		asks:      func(w *world, prompt string) *exec.Cmd { return grok(w, prompt) },
		runs:      grokRuns,
		views:     func(path string) move { return calls("read_file", harness.M{"target_file": path}) },
	},
}

func withEachAgent(t *testing.T, test func(*testing.T, *world, agent)) {
	t.Parallel()
	for _, agent := range codingAgents {
		t.Run(agent.name, func(t *testing.T) {
			w := newWorld(t, "my-model")
			agent.configure(w, w.setup(agent.name))
			test(t, w, agent)
		})
	}
}

// A chat upstream takes no image in a tool message, nor anything between the
// results of one reply's calls.
func TestAgentShowsTheModelAnImage(t *testing.T) {
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))); err != nil {
		t.Fatal(err)
	}
	withEachAgent(t, func(t *testing.T, w *world, agent agent) {
		writeFile(t, filepath.Join(w.project, "chart.png"), picture.String())
		w.model.plays(agent.views("chart.png").and(agent.runs("echo sum=$((6 * 7))")), agent.runs("true"), says("It is black."))

		harness.Equal(t, "the answer", w.run(agent.asks(w, "What is on the chart?")), "It is black.")
		seen := w.model.seen()
		harness.Contains(t, "the prompt", prompt(seen[1]), "<image_url>", "sum=42")
		wantStablePrefix(t, seen...)
	})
}
