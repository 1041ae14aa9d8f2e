package upstreams

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/tinymodel"
)

const ollamaWindow = 512

// The tiny model takes about a token for each character.
var (
	overWindow = strings.Repeat("x", 2*ollamaWindow)
	halfWindow = strings.Repeat("x", ollamaWindow/2)
)

// startOllama serves a model for each Modelfile, given without its FROM line,
// and returns the base URL.
func startOllama(t *testing.T, modelfiles map[string]string) string {
	t.Helper()
	programs.RequireOffline(t)
	address, weights := programs.FreeAddress(t), tinymodel.Write(t)
	env := []string{"OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1", fmt.Sprint("OLLAMA_CONTEXT_LENGTH=", ollamaWindow)}

	server := programs.Command(t, "ollama", "serve")
	server.Env = append(server.Env, env...)
	programs.Serve(t, server, programs.Listening(address))

	for name, modelfile := range modelfiles {
		path := filepath.Join(t.TempDir(), "Modelfile")
		if err := os.WriteFile(path, []byte("FROM "+weights+"\nPARAMETER num_thread 1\n"+modelfile), 0o600); err != nil {
			t.Fatal(err)
		}
		create := programs.Command(t, "ollama", "create", name, "-f", path)
		create.Env = append(create.Env, env...)
		if printed, err := create.CombinedOutput(); err != nil {
			t.Fatalf("creating %s: %v\n%s", name, err, printed)
		}
	}
	return "http://" + address + "/v1"
}

func TestRealOllamaNeverCutsAPromptSilently(t *testing.T) {
	t.Parallel()
	const template = `TEMPLATE """{{ range .Tools }}{{ . }}{{ end }}{{ range .Messages }}<{{ .Role }}>{{ .Content }}` +
		`{{ range .ToolCalls }}{"name":"{{ .Function.Name }}","arguments":{{ .Function.Arguments }}}{{ end }}{{ end }}<assistant>"""` + "\n"
	// Each has its own window, or Ollama would list them all under the name that it loaded first.
	url := startOllama(t, map[string]string{
		"tiny":  template,
		"roomy": template + "PARAMETER num_ctx 2048",
		"forgetful": `TEMPLATE """{{ range $i, $m := .Messages }}{{ if eq (len (slice $.Messages $i)) 1 }}{{ $m.Content }}{{ end }}{{ end }}"""` +
			"\nPARAMETER num_ctx 1024",
	})
	gw := harness.Gateway(t, "upstream only "+url+" {\ndialect ollama\n}\nmodel unchecked {\nto only tiny\ndialect {\ntruncation_check off\n}\n}")
	ask := func(model string, pieces ...any) M {
		return M{"model": model, "store": false, "max_output_tokens": 16, "input": harness.Input(pieces...)}
	}
	reply := message("assistant", "ok")
	longTool := []M{with(harness.Function("ls"), "description", overWindow)}

	for name, body := range map[string]M{
		"one long message":        ask("tiny", overWindow),
		"a long history":          ask("tiny", halfWindow, reply, halfWindow, reply, "Hi"),
		"long instructions":       with(ask("tiny", "Hi"), "instructions", overWindow),
		"instructions alone":      ask("tiny", message("developer", overWindow)),
		"a long tool declaration": with(ask("tiny", "Hi"), "tools", longTool),
		"a long tool result":      ask("TINY:latest", "Go", call("a", "ls", "{}"), output("a", overWindow)),
	} {
		t.Run(name+" is refused", func(t *testing.T) {
			harness.BothModes(t, func(t *testing.T, streamed bool) {
				got := gw.Send(t, streamed, body)

				got.WantError(t, 400, "context_length_exceeded", "")
				harness.Contains(t, "message", got.Error.Message, "maximum context length", "OLLAMA_CONTEXT_LENGTH")
				harness.Equal(t, "window", got.Header.Get("X-Grok-Context-Window"), fmt.Sprint(ollamaWindow))
			})
		})
	}

	for name, tt := range map[string]struct {
		body      M
		minTokens int
	}{
		"a prompt that nearly fills the window": {ask("tiny", strings.Repeat("x", ollamaWindow-48)), ollamaWindow - 48},
		"a history with instructions and calls": {ask("tiny", message("developer", "Be brief."), halfWindow, call("a", "ls", "{}"), output("a", "1")), len(halfWindow)},
		"a model with a window of its own":      {ask("roomy", overWindow), len(overWindow)},
		"a template that shows no history":      {ask("forgetful", "Hi", reply, halfWindow), len(halfWindow)},
	} {
		t.Run(name+" is answered in full", func(t *testing.T) {
			got := gw.Stream(t, tt.body)
			if got.Status == "failed" || got.Usage.InputTokens < tt.minTokens {
				t.Errorf("status %s with %d input tokens: %s", got.Status, got.Usage.InputTokens, got.Error.Message)
			}
		})
	}

	t.Run("an answer that outgrows the window fails", func(t *testing.T) {
		// The model stops at random, and about one answer in five is long enough.
		body := with(with(ask("tiny", strings.Repeat("x", ollamaWindow-48)), "max_output_tokens", 200), "temperature", 2)
		for range 200 {
			got := gw.Stream(t, body)
			if got.Status == "failed" {
				harness.Equal(t, "code", got.Error.Code, "context_length_exceeded")
				harness.Contains(t, "message", got.Error.Message, "outgrew", "OLLAMA_CONTEXT_LENGTH")
				return
			}
			if got.Usage.TotalTokens > ollamaWindow+1 {
				t.Fatalf("%d tokens passed in a window of %d", got.Usage.TotalTokens, ollamaWindow)
			}
		}
		t.Error("no answer outgrew the window")
	})
	t.Run("a smaller window that another client left behind raises no alarm", func(t *testing.T) {
		harness.NewClient(strings.TrimSuffix(url, "/v1")).Unchecked().
			Do(t, http.MethodPost, "/api/generate", M{"model": "roomy", "options": M{"num_ctx": ollamaWindow / 2}}).OK(t)
		harness.Equal(t, "error", gw.Stream(t, ask("roomy", overWindow)).Error.Message, "")
	})
	t.Run("without the check Ollama answers what is left", func(t *testing.T) {
		got := gw.Create(t, ask("unchecked", overWindow, reply, "Hi"))
		if got.Usage.InputTokens >= len(halfWindow) {
			t.Errorf("Ollama read %d tokens, so it may have stopped dropping messages", got.Usage.InputTokens)
		}
	})
	t.Run("a missing model is reported as such", func(t *testing.T) {
		gw.Send(t, true, ask("absent", "Hi")).WantError(t, 404, "model_not_found", "")
	})
}
