package api

import (
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestUpstreamIsHeldToTheToolChoice(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	named := M{"type": "function", "name": "read"}
	allowed := func(mode string) M { return M{"type": "allowed_tools", "mode": mode, "tools": []M{named}} }
	calling := func(names ...string) (reply Reply) {
		for _, name := range names {
			reply.Calls = append(reply.Calls, Call{ID: "call_" + name, Name: name})
		}
		return reply
	}
	prose := Reply{Text: "I would rather talk."}

	for _, test := range []struct {
		name   string
		choice any
		reply  Reply
		breach bool
	}{
		{"none, obeyed", "none", prose, false},
		{"none, with a call", "none", calling("erase"), true},
		{"required, obeyed", "required", calling("read"), false},
		{"required, with prose", "required", prose, true},
		{"named, obeyed", named, calling("read"), false},
		{"named, with prose", named, prose, true},
		{"named, with another call", named, calling("erase"), true},
		{"named, with another call too", named, calling("read", "erase"), true},
		{"allowed, obeyed", allowed("auto"), calling("read"), false},
		{"allowed, with prose", allowed("auto"), prose, false},
		{"allowed, with another call", allowed("auto"), calling("erase"), true},
		{"allowed and required, with prose", allowed("required"), prose, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			up.Always(test.reply)
			BothModes(t, func(t *testing.T, stream bool) {
				got := gw.Send(t, stream, M{"input": "Hi", "tools": []M{Function("read"), Function("erase")}, "tool_choice": test.choice})
				Lacks(t, "reply", got.Body, "call_erase")
				if test.breach {
					wantUpstreamFault(t, got)
					return
				}
				Equal(t, "status", got.Status, "completed")
				Equal(t, "calls", len(got.Items("function_call")), len(test.reply.Calls))
			})
		})
	}
}

func TestCutOffBeforeARequiredCallIsNoBreach(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	up.Always(Reply{Reasoning: "Which tool", Finish: "length"})

	BothModes(t, func(t *testing.T, stream bool) {
		got := gw.Send(t, stream, M{"input": "Hi", "tools": []M{Function("f")}, "tool_choice": "required"})
		Equal(t, "status", got.Status, "incomplete")
	})
}

func TestFirstCallStandsWhenParallelCallsAreOff(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)

	BothModes(t, func(t *testing.T, stream bool) {
		up.Queue(Reply{Calls: []Call{{ID: "call_one", Name: "f", Arguments: `{"n":1}`}, {ID: "call_two", Name: "f", Arguments: `{"n":2}`}}})
		got := gw.Send(t, stream, M{"input": "Hi", "tools": []M{Function("f")}, "parallel_tool_calls": false}).OK(t)
		Equal(t, "status", got.Status, "completed")
		Lacks(t, "reply", got.Body, "call_two")

		gw.Create(t, next(got, FunctionOutput("call_one", "done")))
		Equal(t, "context", up.Last(t).Transcript(), []string{"user: Hi", `assistant: [call_one f {"n":1}]`, "tool call_one: done"})
	})
}
