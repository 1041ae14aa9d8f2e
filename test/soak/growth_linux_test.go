package soak

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// Each input here is within the default limits, and is shaped so that a cost
// which grew faster than its size would break a cap. It may be served or refused.
const growthCap = 1024 * mib

// series writes pattern n times, with its number in place of each #.
func series(pattern, separator string, n int) string {
	var text strings.Builder
	for i := range n {
		if i > 0 {
			text.WriteString(separator)
		}
		text.WriteString(strings.ReplaceAll(pattern, "#", strconv.Itoa(i)))
	}
	return text.String()
}

func list(pattern string, n int) string { return series(pattern, ",", n) }

func nest(opening, core, closing string, depth int) string {
	return strings.Repeat(opening, depth) + core + strings.Repeat(closing, depth)
}

// serveOrRefuse sends a request with these members and reads all of its reply.
func (c *capped) serveOrRefuse(t *testing.T, members string) (status int) {
	t.Helper()
	body := `{"model":"m",` + members + "}"
	reply, err := c.post(strings.NewReader(body), int64(len(body)), "")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(reply.Body, kib))
	rest, err := io.Copy(io.Discard, reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("sent %d KiB, got status %d and %d KiB", len(body)/kib, reply.StatusCode, rest/kib)
	if reply.StatusCode == http.StatusInternalServerError || strings.Contains(string(start), "invalid_json") {
		t.Errorf("the reply is %s", start)
	}
	c.checkAlive(t)
	return reply.StatusCode
}

func TestCostGrowsNoFasterThanTheRequest(t *testing.T) {
	const (
		many      = 90_000
		deep      = 4_900
		function  = `{"type":"function","name":"f#"}`
		namespace = `{"type":"namespace","name":"n","tools":[`
		call      = `{"type":"function_call","call_id":"c","name":"f","arguments":"{}"}`
		output    = `{"type":"function_call_output","call_id":"c","output":"a"}`
	)
	tools := func(tools string) string { return `"input":"hi","tools":[` + tools + "]" }
	allowing := func(declared, reference string) string {
		return tools(declared) + `,"tool_choice":{"type":"allowed_tools","tools":[` + list(reference, many) + "]}"
	}
	schema := func(schema string) string { return tools(`{"type":"function","name":"f","parameters":` + schema + "}") }
	input := func(items ...string) string { return `"input":[` + strings.Join(items, ",") + "]" }

	for name, members := range map[string]func() string{
		"many tools": func() string { return tools(list(function, many)) },
		"many tools in a long namespace": func() string {
			return tools(`{"type":"namespace","name":"` + letters(mib) + `","tools":[` + list(function, many) + "]}")
		},
		"many tools in deep namespaces": func() string { return tools(nest(namespace, list(`{"type":"mcp"}`, many), "]}", deep)) },
		"a long tool in deep tools": func() string {
			return tools(nest(`{"type":"custom","name":"c","tools":[`, `{"type":"custom","name":"c","description":"`+letters(8*mib)+`"}`, "]}", deep))
		},
		"many allowed namespaces": func() string { return allowing(namespace+list(function, many)+"]}", `{"type":"namespace","name":"n"}`) },
		"many allowed bare names": func() string { return allowing(namespace+list(function, many)+"]}", function) },
		"many allowed dropped tools": func() string {
			return allowing(list(`{"type":"mcp"}`, many)+`,{"type":"x_search"}`, `{"type":"x_search"}`)
		},
		"a deep schema": func() string { return schema(nest(`{"items":`, `{"$ref":"`+letters(3*mib)+`"}`, "}", deep)) },
		"a wide schema": func() string { return schema(`{"$ref":"a",` + list(`"a":0`, 8_000_000) + "}") },
		"many wide schemas": func() string {
			return tools(list(`{"type":"function","name":"f#","parameters":{"$ref":"a",`+list(`"a":0`, 600_000)+"}}", 6))
		},
		"wide metadata":          func() string { return `"input":"hi","metadata":{` + list(`"#":""`, 2_000_000) + "}" },
		"many calls with one id": func() string { return input(list(call, 19_000), list(output, 19_000)) },
		"many turns with one id": func() string { return input(list(call+","+output, 9_000)) },
		"many parts":             func() string { return input(list(`{"role":"assistant","content":"a"}`, 2*many)) },
		"many unreadable blobs":  func() string { return input(list(`{"type":"reasoning","encrypted_content":"AAAA"}`, 2*many), call) },
		"many sources": func() string {
			return input(`{"type":"web_search_call","action":{"sources":[` + list(`{"url":"a"}`, 5_000_000) + "]}}")
		},
		"many backslashes": func() string {
			return `"input":"` + strings.Repeat(`\\`, 4*mib) + strings.Repeat(`\\ud800\ud800`, mib) + `"`
		},
	} {
		t.Run(name, func(t *testing.T) {
			startCapped(t, growthCap, cannedUpstream(t, plainReply)+" {\ndialect kimi\n}").serveOrRefuse(t, members())
		})
	}
}

// A reference is some sixty bytes, and stands for an item of any size.
func TestCostGrowsNoFasterThanTheReferences(t *testing.T) {
	long := strings.Repeat(`line\\n`, 400_000)
	for name, message := range map[string]string{
		"message":     `{"content":"` + long + `"}`,
		"reasoning":   `{"reasoning_content":"` + long + `"}`,
		"call":        `{"tool_calls":[{"id":"c","function":{"name":"f","arguments":"{\"a\":\"` + long + `\"}"}}]}`,
		"custom call": `{"tool_calls":[{"id":"c","function":{"name":"c","arguments":"{\"input\":\"` + long + `\"}"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			gw := startCapped(t, growthCap, cannedUpstream(t, `{"choices":[{"message":`+message+`,"finish_reason":"stop"}]}`))
			stored := gw.Create(t, `{"model":"m","input":"hi","tools":[{"type":"custom","name":"c"}]}`).Output[0]
			status := gw.serveOrRefuse(t, `"input":[`+list(`{"id":"`+stored.ID+`"}`, 19_000)+"]")
			if status != http.StatusBadRequest && status != http.StatusRequestEntityTooLarge {
				t.Errorf("status %d for a prompt of 45 GB", status)
			}
		})
	}
}

func TestCostGrowsNoFasterThanTheReply(t *testing.T) {
	const many = 300_000
	deltas := func(delta string, n int) string { return series(`data: {"choices":[{"delta":`+delta+"}]}\n\n", "", n) }
	fragment := func(members string) string { return `{"tool_calls":[{` + members + `}]}` }
	arguments := func(name, opening string) string {
		return deltas(fragment(`"index":0,"id":"c","function":{"name":"`+name+`","arguments":"`+opening+`"}`), 1)
	}
	more := func(text string) string {
		return deltas(fragment(`"index":0,"function":{"arguments":"`+text+`"}`), many)
	}

	for name, events := range map[string]func() string{
		"tiny deltas":         func() string { return deltas(`{"content":"a"}`, many) },
		"blank deltas":        func() string { return deltas(`{"content":" "}`, many) },
		"almost closing tags": func() string { return deltas(`{"content":"<think>"}`, 1) + deltas(`{"content":"</thin"}`, many) },
		"alternating kinds":   func() string { return deltas(`{"reasoning":"a","content":"a"}`, many) },
		"tiny arguments":      func() string { return arguments("f", `{\"a\":\"`) + more("aaaaaaaa") },
		"blank arguments":     func() string { return arguments("f", "") + more("        ") },
		"tiny custom input":   func() string { return arguments("c", `{\"input\":\"`) + more("aaaaaaaa") },
		"a name on each delta": func() string {
			return deltas(fragment(`"index":0,"id":"c","function":{"name":"f","arguments":"{\"a\":\"aaaaa\""}`), 1) + deltas(fragment(`"index":0,"id":"c","function":{"name":"f","arguments":"{\"a\":0},"}`), many)
		},
		"many calls": func() string {
			return deltas(fragment(`"index":#,"id":"c#","function":{"name":"f","arguments":"{}"}`), many)
		},
		"many with one id": func() string {
			return deltas(fragment(`"index":0,"id":"c","function":{"name":"f","arguments":"{}"}`), many)
		},
		"many details":         func() string { return deltas(`{"reasoning_details":[{"index":0,"text":"a"}]}`, many) },
		"wide details":         func() string { return deltas(`{"reasoning_details":[{"index":0,"k#":0}]}`, many) },
		"many citations":       func() string { return deltas(`{"content":"[a](http://"}`, many) },
		"one event, many rows": func() string { return "data: {\"x\":[\n" + strings.Repeat("data: 0,\n", 4*many) + "data: 0]}\n\n" },
		"bare carriage returns": func() string {
			return ": " + letters(16*mib) + "\r" + strings.Repeat("\r", 32*mib) + deltas(`{"content":"a"}`, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			reply := events() + `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"
			gw := startCapped(t, growthCap, cannedUpstream(t, reply)+"\nweb_search searxng "+harness.NewSearXNG(t).URL)
			status := gw.serveOrRefuse(t, `"stream":true,"input":"hi","reasoning":{"summary":"auto"},"tools":[{"type":"custom","name":"c"},{"type":"web_search"}]`)
			harness.Equal(t, "status", status, http.StatusOK)
		})
	}
}

func TestCostGrowsNoFasterThanAConversationsReferences(t *testing.T) {
	gw := startCapped(t, growthCap, cannedUpstream(t, `{"choices":[{"message":{"content":"`+letters(2*mib)+`"},"finish_reason":"stop"}]}`))
	stored := gw.Create(t, `{"model":"m","input":"hi"}`).Output[0]
	result := gw.Do(t, http.MethodPost, "/v1/conversations", `{"items":[`+list(`{"id":"`+stored.ID+`"}`, 19_000)+"]}")
	if result.HTTPStatus != http.StatusBadRequest && result.HTTPStatus != http.StatusRequestEntityTooLarge {
		t.Errorf("status %d for a conversation of 40 GB", result.HTTPStatus)
	}
	gw.checkAlive(t)
}

// These members never reach the model, but are stored again with each reference.
func TestCostGrowsNoFasterThanReferencesToInput(t *testing.T) {
	long := letters(2 * mib)
	for name, item := range map[string]string{
		"citation": `{"role":"assistant","content":[{"type":"output_text","text":"a","annotations":[{"url":"` + long + `"}]}]}`,
		"phase":    `{"role":"assistant","content":"a","phase":"` + long + `"}`,
		"status":   `{"role":"assistant","content":"a","status":"` + long + `"}`,
		"action":   `{"type":"web_search_call","action":{"type":"` + long + `"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			gw := startCapped(t, growthCap, cannedUpstream(t, plainReply))
			stored := gw.Send(t, false, `{"model":"m","input":[`+item+`]}`)
			if stored.HTTPStatus == http.StatusBadRequest {
				return
			}
			var inputs struct{ Data []harness.Item }
			if err := json.Unmarshal([]byte(gw.Do(t, http.MethodGet, "/v1/responses/"+stored.OK(t).ID+"/input_items", nil).Body), &inputs); err != nil {
				t.Fatal(err)
			}
			gw.serveOrRefuse(t, `"input":[`+list(`{"id":"`+inputs.Data[0].ID+`"}`, 19_000)+"]")
		})
	}
}
