package compliance

import (
	"encoding/json"
	"net/http"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestMain(m *testing.M) { Main(m) }

func setup(t *testing.T) (*Caddy, *Upstream) {
	t.Helper()
	up := NewUpstream(t)
	return Gateway(t, "upstream "+up.URL), up
}

func message(role string, content any) M {
	return M{"type": "message", "role": role, "content": content}
}

func phased(phase, text string) M {
	return M{"type": "message", "role": "assistant", "phase": phase, "content": text}
}

// wantWholeResponse requires every member that the specification does, null or not.
func wantWholeResponse(t *testing.T, got *Result) {
	t.Helper()
	Equal(t, "status", got.Status, "completed")
	for _, name := range []string{
		"id", "object", "created_at", "completed_at", "status", "incomplete_details", "error", "model", "output", "usage",
		"previous_response_id", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_tool_calls",
		"text", "reasoning", "truncation", "max_output_tokens", "temperature", "top_p", "top_logprobs",
		"presence_penalty", "frequency_penalty", "store", "background", "service_tier", "metadata",
		"safety_identifier", "prompt_cache_key",
	} {
		if got.Fields[name] == nil {
			t.Errorf("the response lacks %s", name)
		}
	}
}

func TestEachKindOfInputIsAnswered(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	up.Always(Reply{Text: "At noon."})
	question := message("user", "When is high tide?")

	for name, test := range map[string]struct {
		input []M
		want  []string
	}{
		"one message":     {[]M{question}, []string{"user: When is high tide?"}},
		"a system prompt": {[]M{message("system", "Be brief."), question}, []string{"system: Be brief.", "user: When is high tide?"}},
		"a history": {
			[]M{message("user", "I am in Brest."), message("assistant", "Noted."), question},
			[]string{"user: I am in Brest.", "assistant: Noted.", "user: When is high tide?"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			BothModes(t, func(t *testing.T, stream bool) {
				got := gw.Send(t, stream, M{"input": test.input}).OK(t)
				wantWholeResponse(t, got)
				Equal(t, "answer", got.Text(), "At noon.")
				Equal(t, "prompt", up.Last(t).Transcript(), test.want)
			})
		})
	}
}

func TestAssistantPhasesAreAccepted(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)

	wantWholeResponse(t, gw.Create(t, M{"input": Input(phased("commentary", "Checking."), phased("final_answer", "At noon."), "Again?")}))
	Contains(t, "prompt", up.Last(t).Body, "Checking.", "At noon.", "Again?")
}

func TestImageReachesTheModel(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	const image = "data:image/png;base64,dGlkZQ=="

	parts := []M{{"type": "input_text", "text": "Read this chart."}, {"type": "input_image", "image_url": image}}
	wantWholeResponse(t, gw.Create(t, M{"input": Input(message("user", parts))}))
	Equal(t, "image", up.Last(t).Messages[0].Parts[1].ImageURL.URL, image)
}

func TestFunctionIsCalledAndEchoedInFull(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	up.Always(Calling("tide", `{"port":"Brest"}`))

	BothModes(t, func(t *testing.T, stream bool) {
		got := gw.Send(t, stream, M{"input": "When is high tide?", "tools": []M{{"type": "function", "name": "tide"}}}).OK(t)
		wantWholeResponse(t, got)
		call := got.Item(t, "function_call")
		Equal(t, "call", call.Name+string(call.Arguments), `tide{"port":"Brest"}`)
		Contains(t, "tools", string(got.Fields["tools"]), `"name":"tide"`, `"description":`, `"parameters":`, `"strict":`)
	})
}

// compact returns the window that replaces a short conversation.
func compact(t *testing.T, gw *Caddy, up *Upstream) Response {
	t.Helper()
	up.Queue(Reply{Text: "We sail at noon."})
	reply := gw.Unchecked().Do(t, http.MethodPost, "/v1/responses/compact", M{
		"model": Model, "prompt_cache_key": "voyage", "input": Input("When do we sail?", message("assistant", "With the tide.")),
	}).OK(t)
	var window Response
	if err := json.Unmarshal([]byte(reply.Body), &window); err != nil {
		t.Fatal(err)
	}
	return window
}

func TestCompactionReturnsAWindow(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)

	window := compact(t, gw, up)
	Equal(t, "object", window.Object, "response.compaction")
	Equal(t, "items", window.Types(), []string{"message", "compaction"})
	Equal(t, "tokens", window.Usage.TotalTokens, 15)
	if window.ID == "" || window.Fields["created_at"] == nil {
		t.Errorf("the window lacks an id or a time: %s", JSON(window.Fields))
	}
}

func TestCompactionNeedsAModel(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	gw.Do(t, http.MethodPost, "/v1/responses/compact", M{"input": Input("When do we sail?")}).
		WantError(t, http.StatusBadRequest, "missing_required_parameter", "model")
}
