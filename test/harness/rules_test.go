package harness

import (
	"net/http"
	"strings"
	"testing"
)

func TestRulesRefuseWhatVendorsRefuse(t *testing.T) {
	const sound = `{"model":"m","messages":[{"role":"system","content":"s"},{"role":"user","content":"u"},` +
		`{"role":"assistant","content":null,"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"}}]},` +
		`{"role":"tool","tool_call_id":"a","content":"r"},{"role":"user","content":"v"}],` +
		`"tools":[{"type":"function","function":{"name":"g","parameters":{"type":"object"}}}],"tool_choice":"auto"}`
	check := func(rules Rules, body string) error {
		request := &Request{Body: body, Header: http.Header{"Content-Type": {"application/json"}}}
		must(t, request.decode())
		return rules.Check(request)
	}
	must(t, check(Rules{}, sound))
	if check(Rules{Mistral: true}, sound) == nil {
		t.Error("Mistral's rules accept a short call id and a user message after a result")
	}

	for _, test := range []struct{ old, replacement, want string }{
		{`"system"`, `"developer"`, "unknown role"},
		{`"user","content":"v"`, `"system","content":"v"`, "system follows tool"},
		{`"user","content":"u"`, `"assistant","content":"u"`, "assistant follows assistant"},
		{`"model":"m"`, `"model":"m","store":false`, "unknown field store"},
		{`"model":"m"`, `"model":"m","top_p":null`, "top_p is null"},
		{`"content":"u"`, `"content":""`, "is empty"},
		{`"content":"u"`, `"content":[{"type":"text","text":"u"}]`, "must be a string"},
		{`"content":"r"`, `"content":[{"type":"image_url","image_url":{"url":"x"}}]`, "only a user message"},
		{`"tool_call_id":"a"`, `"tool_call_id":"b"`, "answers no open call"},
		{`"role":"tool","tool_call_id":"a"`, `"role":"user"`, "must come first"},
		{`"arguments":"{}"`, `"arguments":"{"`, "not a JSON object"},
		{`"name":"g"`, `"name":"a.b"`, "is invalid"},
		{`{"type":"object"}`, `{}`, "not an object schema"},
		{`"auto"`, `{"type":"function","function":{"name":"f"}}`, "names no declared function"},
		{`"tool_choice"`, `"tools":[],"tool_choice"`, "need a tool"},
	} {
		err := check(Rules{}, strings.Replace(sound, test.old, test.replacement, 1))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %s: got %v, want an error with %q", test.replacement, err, test.want)
		}
	}
}
