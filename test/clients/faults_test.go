package clients

import (
	"net/http"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func fails(status int, message string) move {
	return func(*testing.T, *harness.Request) harness.Reply { return harness.Failure(status, message) }
}

// overflows is a server whose context is smaller than the agent believes.
var overflows = fails(http.StatusBadRequest,
	"This model's maximum context length is 32000 tokens. However, your messages resulted in 40000 tokens.")

func TestCodexCompactsAfterAnOverflow(t *testing.T) {
	w := newWorld(t, "my-model")
	configureCodex(w, w.setup("Codex"))
	w.model.plays(codexRuns("echo sum=$((6 * 7))"), overflows, says(codexSummary), says("Going on."))

	harness.Contains(t, "Codex's report", w.start(codex(w, "Do the sum.")).failure(), "context window")
	harness.Equal(t, "the resumed answer", w.run(codex(w, "resume", "--last", "Go on.")), "Going on.")
	compacted := prompt(w.model.seen()[3])
	harness.Contains(t, "the compacted prompt", compacted, codexSummary)
	harness.Lacks(t, "the compacted prompt", compacted, "sum=42")
}

func TestGrokCompactsAfterAnOverflow(t *testing.T) {
	w := newWorld(t, "my-model")
	configureGrok(w, w.setup("Grok Build"))
	// Grok Build compacts only if its own estimate agrees, so the history must be long.
	w.model.plays(
		grokRuns("echo sum=$((6 * 7))").after(strings.Repeat("Considering-the-sum-at-length. ", 3600)),
		grokRuns("true").with(func(reply *harness.Reply) { reply.Usage = harness.Tokens(40000, 20) }),
		overflows,
		says("Going on."),
	)

	harness.Contains(t, "the answer", w.run(grok(w, "Do the sum.")), "Going on.")
	compacted := prompt(w.model.seen()[3])
	harness.Contains(t, "the compacted prompt", compacted, strings.TrimSpace(grokSummary))
	harness.Lacks(t, "the compacted prompt", compacted, "sum=42")
}

// A retry would come after the script's end, which fails the test.
func TestGrokDoesNotRetryARevokedUpstreamKey(t *testing.T) {
	w := newWorld(t, "my-model")
	configureGrok(w, w.setup("Grok Build"))
	w.model.plays(fails(http.StatusUnauthorized, "Incorrect API key provided."))

	harness.Contains(t, "Grok Build's report", w.start(grok(w, "Say hello.")).failure(), "upstream")
}

func TestAgentRecoversFromABrokenStream(t *testing.T) {
	broken := says("This will never be finished.").with(func(reply *harness.Reply) { reply.Cut, reply.After = true, 5 })
	withEachAgent(t, func(t *testing.T, w *world, agent agent) {
		w.model.plays(searches("brest tides"), broken, says("Finished."))

		harness.Contains(t, "the answer", w.run(agent.asks(w, "How large are the tides?")), "Finished.")
		seen := w.model.seen()
		wantStablePrefix(t, seen[0], seen[2])
	})
}

// Both agents replay a call whose arguments are not JSON, which a strict
// upstream would refuse for the rest of the conversation.
func TestAgentRecoversFromMalformedArguments(t *testing.T) {
	withEachAgent(t, func(t *testing.T, w *world, agent agent) {
		w.model.plays(
			agent.runs("true").with(func(reply *harness.Reply) { reply.Calls[0].Arguments = `{"cmd": "echo` }),
			agent.runs("echo sum=$((6 * 7))"),
			says("It is 42."),
		)

		harness.Equal(t, "the answer", w.run(agent.asks(w, "Do the sum.")), "It is 42.")
		seen := w.model.seen()
		harness.Contains(t, "the tool results", toolResults(seen[2]), "sum=42")
		wantStablePrefix(t, seen...)
	})
}
