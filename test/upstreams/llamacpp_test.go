package upstreams

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/tinymodel"
)

func TestRealLlamaServerTakesItsDialect(t *testing.T) {
	t.Parallel()
	programs.RequireOffline(t)
	const key = "llama-secret-0123"
	address := programs.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	server := programs.Command(t, "llama-server", "-m", tinymodel.Write(t), "--jinja", "--offline",
		"--host", host, "--port", port, "--ctx-size", "1024", "--parallel", "1", "--threads", "1", "--ignore-eos", "--api-key", key)
	programs.Serve(t, server, func() bool {
		return programs.Listening(address)() &&
			harness.NewClient("http://"+address).Unchecked().Do(t, http.MethodGet, "/health", nil).HTTPStatus == http.StatusOK
	})
	gw := harness.Gateway(t, "upstream http://"+address+"/v1 {\ndialect llamacpp\napi_key wrong-key "+key+"\n}")

	t.Run("each effort is accepted, once the wrong key is passed over", func(t *testing.T) {
		for _, level := range []string{"none", "minimal", "xhigh"} {
			got := gw.Stream(t, M{"input": "Hi", "max_output_tokens": 16, "reasoning": M{"effort": level}})
			harness.Equal(t, level+": output tokens", got.Usage.OutputTokens, 16)
		}
	})
	t.Run("logprobs come back", func(t *testing.T) {
		harness.BothModes(t, func(t *testing.T, streamed bool) {
			got := gw.Send(t, streamed, M{"input": "Hi", "max_output_tokens": 64, "top_logprobs": 2, "include": []string{"message.output_text.logprobs"}}).OK(t)

			var entries []struct {
				Top []struct{ Token string } `json:"top_logprobs"`
			}
			if err := json.Unmarshal(got.Item(t, "message").Content[0].Logprobs, &entries); err != nil || len(entries) == 0 || len(entries[0].Top) != 2 {
				t.Errorf("got %+v, %v", entries, err)
			}
		})
	})
	t.Run("an overflow states the window", func(t *testing.T) {
		harness.BothModes(t, func(t *testing.T, streamed bool) {
			got := gw.Send(t, streamed, M{"input": strings.Repeat("x", 2000)})

			got.WantError(t, 400, "context_length_exceeded", "")
			harness.Equal(t, "window", got.Header.Get("X-Grok-Context-Window"), "1024")
		})
	})
}
