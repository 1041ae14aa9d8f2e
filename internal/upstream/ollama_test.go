package upstream

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// The real Ollama is in test/upstreams. These are the servers that it cannot play.
func TestOllamaCheckStandsAsideWhereItCannotTell(t *testing.T) {
	const (
		list   = "GET /base/api/ps"
		render = "POST /base/v1/chat/completions"
		loaded = `{"models":[{"name":"m:latest","context_length":64,"details":{"format":"gguf"}}]}`
	)
	for _, tt := range []struct {
		name, model      string
		listed, rendered string
		window           int64
		requests         []string
	}{
		{"another server", "m", "", "", 0, []string{list}},
		{"another server that answers any path", "m", `{"status":"ok"}`, "", 0, []string{list}},
		{"a cloud model", "m:120b-cloud", loaded, "", 0, nil},
		{"a version that cannot render", "m", loaded, `{"choices":[]}`, 64, []string{list, render, list}},
		{"a render that fails", "m", loaded, "", 64, []string{list, render, list}},
		{"an engine that cuts nothing", "m", strings.Replace(loaded, "gguf", "safetensors", 1), "", 0, []string{list, render, list}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var requests []string
			send := func(_ context.Context, method, to string, _ []byte) (*http.Response, error) {
				request := method + " " + strings.TrimPrefix(to, "http://ollama.invalid")
				requests = append(requests, request)
				body, status := map[string]string{list: tt.listed, render: tt.rendered}[request], http.StatusOK
				if body == "" {
					status = http.StatusNotFound
				}
				return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
			}
			chatURL := &url.URL{Scheme: "http", Host: "ollama.invalid", Path: "/base/v1/chat/completions"}
			body, _ := json.Marshal(map[string]any{"model": tt.model, "messages": []json.RawMessage{textMessage("user", "Hi")}})

			window, fault := checkOllama(t.Context(), send, chatURL, tt.model, body)

			if fault != nil || window != tt.window || !slices.Equal(requests, tt.requests) {
				t.Errorf("got fault %v and window %d after %q", fault, window, requests)
			}
		})
	}
}

func TestOllamaOverranOnlyPastTheWindow(t *testing.T) {
	for _, tt := range []struct {
		window, prompt, completion int64
		overran                    bool
	}{{64, 60, 5, false}, {64, 60, 6, true}, {0, 60, 600, false}} {
		if got := ollamaOverran(tt.window, tt.prompt, tt.completion); (got != nil) != tt.overran {
			t.Errorf("%+v: got %v", tt, got)
		}
	}
}
